"""From the processes that ran a timer to the evidence that counts."""

from collections.abc import Sequence
from statistics import median_high

from .. import policy
from ..evidence.entries import entry_of
from ..evidence.evidence import Evidence, PairConditions, Sides
from ..evidence.likeness import mismatch
from ..judge.inputs import Conditions
from ..model import Doubt, Measurement, busy
from ..timing.statistics import median_interval
from .case import Case, ProcessResult

# Noise looks like these now and then, so they count only if several processes all have them.
_TRENDS = ("drift", "settling")


def evidence_of(case: Case, timer: str, mode: str) -> Evidence:
    results = [result for result in case.results if timer in result.timers]
    pairs = [r for r in results if timer in r.paired and timer not in case.no_pairs]
    trials = [case.trial, *(result.new for result in results if result.old is None)]
    if mode == "against":  # the run's own pass took only a few samples
        trials = [r.new for r in results if r.is_full] or [r.new for r in results] or trials
    every = [trial.measurement_of(timer) for trial in trials]
    disturbances = [_disturbance(found, mode) for found in every]
    sound = [trial for trial, doubt in zip(trials, disturbances, strict=True) if not doubt]
    counted = [trial.measurement_of(timer) for trial in sound or trials]
    olds = [result.old for result in pairs if result.old]
    # A doubt about the code outlives the process that raised it.
    of_any = [*trials, *(result.new for result in results), *olds]
    lasting = [d for t in of_any for d in t.measurement_of(timer).doubts if d.is_about_the_code]
    sides, no_pairs = _sides(pairs, timer), case.no_pairs.get(timer, "")
    if sides and mode != "against" and (differences := mismatch(sides.old, sides.new)):
        sides, no_pairs = None, f"the recorded code does another job: {differences}"
    cause, old_profiles = case.no_profile.get(timer), case.old_profiles.get(timer)
    return Evidence(
        trial=case.trial,
        measurement=every[0],
        new=entry_of(sound or trials, timer, case.profiles.get(timer, [])),
        errors=[trial.errors for trial in sound or trials],
        hardware=every[0].hardware,
        settings=case.trial.measurement_of(timer).settings,
        conditions=Conditions(
            busy_share=median_high(found.load_on_clock for found in counted),
            left_out=list(filter(None, disturbances)),
            all_disturbed=not sound,
            doubts=_shared(counted) + lasting,
            failure=case.failure,
            profile_failure=f"it could not be profiled: {cause}" if cause else "",
            no_pairs=no_pairs,
            stand_in=case.stand_in.get(timer, ""),
        ),
        sides=sides,
        profiled_old=entry_of(olds or trials, timer, old_profiles) if old_profiles else None,
        beside_reference=_sides([r for r in case.beside_reference if timer in r.paired], timer),
        variant=case.trial.variants.get(timer),
        is_unproven=case.trial.is_unproven and not case.passed_plainly,
        unlike=case.unlike,
    )


def _disturbance(found: Measurement, mode: str) -> Doubt | None:
    if mode == "update" and found.load_on_clock >= policy.TOO_LOADED_TO_RECORD:
        return busy(found.load)
    return next((doubt for doubt in found.doubts if doubt.is_disturbance), None)


def _shared(measurements: Sequence[Measurement]) -> list[Doubt]:
    doubts = [doubt for found in measurements for doubt in found.doubts]
    needed = max(len(measurements), policy.PROCESSES_THAT_SHOW_NOISE)
    return [d for d in doubts if d.kind not in _TRENDS or doubts.count(d) >= needed]


def _sides(pairs: Sequence[ProcessResult], timer: str) -> Sides | None:
    if not pairs:
        return None
    conditions, olds = [], [result.old for result in pairs if result.old]
    for result, old_trial in zip(pairs, olds, strict=True):
        old, new = old_trial.measurement_of(timer), result.new.measurement_of(timer)
        ratios = {
            clock: [
                b / a for a, b in zip(turns, new.turns_s.get(clock, []), strict=False) if a and b
            ]
            for clock, turns in old.turns_s.items()
        }
        is_rough, errors = _is_rough(old) or _is_rough(new), (old_trial.errors, result.new.errors)
        took_turns = result.took_turns and not new.is_the_users
        intervals = {clock: median_interval(each) for clock, each in ratios.items() if each}
        how = PairConditions(result.is_full, is_rough, took_turns, ratios, intervals, errors)
        conditions.append(how)
    return Sides(entry_of(olds, timer), entry_of([r.new for r in pairs], timer), conditions)


def _is_rough(found: Measurement) -> bool:
    is_brief = (found.settings.calls or policy.FEW_TURNS) < policy.FEW_TURNS
    return is_brief or any(doubt.is_disturbance for doubt in found.doubts)
