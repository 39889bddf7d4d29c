"""From the processes that ran a timer to the evidence that counts."""

from collections.abc import Callable, Sequence
from statistics import median, median_high

from .. import policy
from ..judge.evidence import Evidence, Sides, Terms
from ..model import (
    COLD_FIRST_CALL,
    COMPILES,
    COUNTS,
    MOST,
    PROBE,
    VALUE,
    Clock,
    Doubt,
    Entry,
    Measurement,
    Profile,
    Trial,
    busy,
)
from .case import Case, Profiled, Repeat, measurement_in

# Doubts that make a process no measurement of the code.
_DISTURBANCES = ("throttling", "tenant", "busy")
# Noise looks like these now and then, so they count only if several processes all have them.
_TRENDS = ("drift", "settling")


class Gathered:
    def __init__(self, case: Case, timer: str, terms: Terms) -> None:
        self._case, self._timer, self._terms = case, timer, terms
        self._tolerance = measurement_in(case.trial, timer).settings.tolerance
        own = Repeat(case.trial, in_order=True)
        repeats = [repeat for repeat in case.repeats if repeat.has(timer)]
        pairs = [repeat for repeat in repeats if timer in repeat.paired]
        self._pairs = [] if timer in case.no_pairs else self._in_order(pairs, self._ratio)
        if terms.mode == "against":  # the run's own pass took only a few samples
            alone = [repeat for repeat in repeats if repeat not in pairs]
            self._alone = [*(self._pairs or pairs), *alone] or [own]
        else:
            alone = [own, *(repeat for repeat in repeats if repeat.old is None)]
            self._alone = self._in_order(alone, lambda repeat: self._new(repeat).typical)
        self.depends_on_order = 0 < len(self._pairs) < len(pairs) or len(self._alone) < len(alone)

    def _new(self, repeat: Repeat) -> Measurement:
        return measurement_in(repeat.new, self._timer)

    def _old(self, repeat: Repeat) -> Measurement:
        return measurement_in(repeat.old or repeat.new, self._timer)

    def _ratio(self, repeat: Repeat) -> float:
        old, new = self._old(repeat), self._new(repeat)
        alone = new.typical / old.typical if old.typical else new.typical
        return median(_turn_ratios(old, new).get(new.clock) or [alone])

    def _in_order(self, repeats: list[Repeat], figure: Callable[[Repeat], float]) -> list[Repeat]:
        """Processes that skipped the tests before it count only if that makes no difference."""
        after, alone = ([r for r in repeats if r.in_order == kind] for kind in (True, False))
        if not after or not alone:
            return repeats
        low, high = sorted(median(map(figure, group)) for group in (after, alone))
        return repeats if high - low <= 2 * self._tolerance * abs(low) else after

    @property
    def first(self) -> Measurement:
        return self._new(self._alone[0])

    def evidence(self) -> Evidence:
        case, every = self._case, list(map(self._new, self._alone))
        disturbances = list(map(self._disturbance, every))
        sound = [found for found, doubt in zip(every, disturbances, strict=True) if not doubt]
        counted, old_profiled = sound or every, case.old_profiled.get(self._timer, [])
        unprofiled = (d for d in case.profiled + old_profiled if self._timer not in d.by_timer)
        cause = next((done.failure or "it did not run" for done in unprofiled), "")
        return Evidence(
            new=entry_of(case.trial, counted, self._profiles(case.profiled)),
            hardware=self.first.hardware,
            settings=measurement_in(case.trial, self._timer).settings,
            sides=self._sides(old_profiled),
            load=median_high(found.load_on_clock for found in counted),
            all_disturbed=not sound,
            left_out=list(filter(None, disturbances)),
            doubts=_lasting(counted)
            + [d for r in self._pairs for d in self._old(r).doubts if d.kind == "unseen"],
            variant=case.trial.variants.get(self._timer),
            is_unproven=case.trial.is_unproven and not case.passed_plainly,
            failure=case.failure,
            profile_failure=cause and f"it could not be profiled: {cause}",
            no_old=case.no_old.get(self._timer, "no baseline entry"),
            no_pairs=case.no_pairs.get(self._timer, ""),
        )

    def _disturbance(self, found: Measurement) -> Doubt | None:
        if self._terms.mode == "update" and found.load_on_clock >= policy.TOO_LOADED_TO_RECORD:
            return busy(found.load)
        return next((doubt for doubt in found.doubts if doubt.kind in _DISTURBANCES), None)

    def _profiles(self, profiled: Sequence[Profiled]) -> list[Profile]:
        return [done.by_timer[self._timer] for done in profiled if self._timer in done.by_timer]

    def _sides(self, old_profiled: Sequence[Profiled]) -> Sides | None:
        if not self._pairs or (old_trial := self._pairs[0].old) is None:
            return None
        olds, news = (list(map(side, self._pairs)) for side in (self._old, self._new))
        pairs = list(zip(olds, news, strict=True))
        return Sides(
            entry_of(old_trial, olds, self._profiles(old_profiled)),
            entry_of(self._pairs[0].new, news, self._profiles(self._case.profiled)),
            [_turn_ratios(old, new) for old, new in pairs],
            [_is_rough(old) or _is_rough(new) for old, new in pairs],
        )


def _is_rough(found: Measurement) -> bool:
    is_brief = (found.settings.calls or policy.FEW_TURNS) < policy.FEW_TURNS
    return is_brief or any(doubt.kind in _DISTURBANCES for doubt in found.doubts)


def _lasting(measurements: Sequence[Measurement]) -> list[Doubt]:
    doubts = [doubt for found in measurements for doubt in found.doubts]
    needed = max(len(measurements), policy.PROCESSES_THAT_SHOW_NOISE)
    return [d for d in doubts if d.kind not in _TRENDS or doubts.count(d) >= needed]


def _turn_ratios(old: Measurement, new: Measurement) -> dict[Clock, list[float]]:
    return {
        clock: [b / a for a, b in zip(turns, new.turns_s.get(clock, []), strict=False) if a and b]
        for clock, turns in old.turns_s.items()
    }


def entry_of(
    trial: Trial, measurements: Sequence[Measurement], profiles: Sequence[Profile]
) -> Entry:
    """One timer's measurements and profiles, each from another process, as one entry."""
    first, on_device = measurements[0], sum(m.clock == "device" for m in measurements)
    is_held_alike = all(m.held == first.held for m in measurements)
    of_a_kernel = first.figures if first.compiler else {}
    figures: dict[str, list[float | None]] = {
        VALUE: [m.value for m in measurements],
        "first_call": [None if m.is_reported else m.first_call_s for m in measurements],
        "memory": [m.peak_memory_bytes for m in measurements],
        COLD_FIRST_CALL: [profile.first_call_s for profile in profiles],
        **{name: [profile.totals.get(name) for profile in profiles] for name in COUNTS},
        COMPILES: [profile.totals.get(COMPILES) for profile in profiles],
        **{MOST + name: [profile.most.get(name) for profile in profiles] for name in COUNTS},
        **{PROBE + name: [m.probes_s.get(name) for m in measurements] for name in first.probes_s},
        **{name: [m.figures.get(name) for m in measurements] for name in of_a_kernel},
    }
    known = {name: [v for v in values if v is not None] for name, values in figures.items()}
    errors = [] if first.metric else trial.errors
    distributions = zip(*(m.distribution_s for m in measurements), strict=False)
    return Entry(
        id=trial.id,
        timer=first.timer,
        backend=first.backend,
        method=first.method,
        cache="cold" if first.settings.cache == "cold" else "warm",
        clock="device" if 2 * on_device > len(measurements) and is_held_alike else "host",
        inputs=trial.inputs,
        # Quality is there to be compared when the model changes.
        model=None if first.is_portable else trial.model,
        job=first.job | ({"parameters": trial.parameters} if trial.parameters else {}),
        dtype=None if first.metric else first.dtype or trial.dtype,
        error=max(errors, default=None),
        errors=errors,
        held=first.held,
        tick_s=first.tick_s,
        empty_lap_s=first.empty_lap_s if first.method == "events" else 0.0,
        overhead_s=median_high(m.overhead_s for m in measurements),
        seconds={
            clock: {name: [m.seconds[clock][name] for m in measurements] for name in statistics}
            for clock, statistics in first.seconds.items()
        },
        values={name: values for name, values in known.items() if values},
        metric=first.metric,
        compiler=first.compiler,
        distribution_s=list(map(median, distributions)),
        profile=profiles[0] if profiles else None,
    )
