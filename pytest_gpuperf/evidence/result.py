"""A decision as a `Result`, with the plain figures that readers of a run file are promised."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from .. import policy
from ..causes import profiles, slowdown, tuning
from ..judge import strict
from ..judge.decision import Decision
from ..judge.inputs import GateOptions
from ..model import Comparison, Entry, Metric, Profile, Result
from ..units import seconds
from . import kernels, variants
from .evidence import Evidence

_MOST_FILES = 5
_MOVED = (
    "compared on the host clock: part of the work is, or was, off the device's. "
    "See where with --gpuperf-profile"
)
_OTHER_MODEL = (
    "the model or its options changed, and are judged like code. Check that you meant that"
)


def result_of(
    evidence: Evidence,
    decision: Decision,
    options: GateOptions,
    *,
    notes: Sequence[str] = (),
    old_commit: str | None = None,
    code: str | None = None,
    differences: Sequence[str] = (),
    is_xfail: bool = False,
) -> Result:
    trial, first, sides = evidence.trial, evidence.measurement, evidence.sides
    new = replace(evidence.new, profile=_shortened(evidence.new), code=code or evidence.new.code)
    shown = decision.shown
    usual = Metric.of_latency(new.clock, "min") if new.of(f"{new.clock}.min") else new.main_metric
    metric = shown.metric if shown else new.metric or usual
    alone = new.typical if new.metric else min(evidence.values(metric, new))
    now, is_time = shown.new if shown else alone, metric.unit == "s"
    is_paired = shown and shown.judged_by == "pairs"
    old, counted = (sides.old, sides.new) if sides and is_paired else (evidence.old, new)
    profiled_old = evidence.profiled_old or evidence.old
    causes = _causes(evidence, profiled_old, shown) if decision.verdict == "regressed" else []
    recording = evidence.entry.recording if evidence.entry else None
    shift = _shift(evidence, shown) if shown and is_paired else None
    result = replace(
        Result.of_entry(new, evidence.hardware),
        verdict=decision.verdict,
        clock=metric.clock or new.clock,
        first_call_s=first.first_call_s if first and not first.is_reported else None,
        statistic=metric.statistic,
        baseline_s=shown.old if shown and is_time else None,
        now_s=now if is_time else None,
        ratio=shown.ratio if shown else None,
        ratio_interval=shown.interval if shown else None,
        limit=shown.limit if shown else None,
        value=now,
        baseline_value=shown.old if shown else None,
        judged_by=shown.judged_by if shown else None,
        comparisons=list(decision.comparisons),
        shift=shift,
        probes_agree=shift is not None and _probes_agree(evidence, shift),
        error=new.error,
        params=trial.params,
        extra_info=trial.extra_info,
        # It holds an absolute path, so it is kept only while an entry goes by it.
        former_id=trial.former_id if evidence.entry and evidence.entry.id != new.id else "",
        reason=decision.reason,
        causes=[*causes, *_named_first(differences, causes)],
        profile=new.profile,
        old_profile=_shortened(profiled_old) if new.profile else None,
        old_commit=old_commit or (recording.commit if recording else None),
        old_entry=evidence.entry.digest if evidence.entry else None,
        update_reason=decision.update_reason,
        notes=list(dict.fromkeys([*notes, *decision.notes, *_notes(evidence, decision)])),
        is_final=decision.is_final,
        depends_on_order=decision.needs_full_pairs,
        tolerance=evidence.settings.tolerance,
        floor_s=evidence.settings.floor_s if is_time else None,
        processes=counted.processes,
        old_seconds=old.seconds if old else {},
        new_seconds=counted.seconds,
        old_distribution_s=old.distribution_s if old else [],
        path=trial.path,
        line=trial.line,
        variant=variants.with_its_speed_up(evidence),
        recompiled=kernels.recompiled(evidence),
        entry=new if decision.is_recordable else None,
        unrecorded=None if decision.is_recordable else new,
        measurement=first and replace(first, turns_s={}),
    )
    return strict.held_to(result, options, is_xfail=is_xfail)


def _shift(evidence: Evidence, shown: Comparison) -> float | None:
    """Today's fastest call over the entry's, if the recorded code moved as far as the new."""
    if not shown.metric.clock or shown.outcome != "pass" or evidence.conditions.stand_in:
        return None
    series = evidence.series(Metric.of_latency(shown.metric.clock, "min"))
    if not series.recorded:
        return None
    then, now = min(series.recorded), min(series.reproduced)
    has_moved = shown.metric.is_worse(then, now) or shown.metric.is_better(then, now)
    return now / then if has_moved else None


def _probes_agree(evidence: Evidence, shift: float) -> bool:
    """In every process, against every one that the entry recorded."""
    sides = ((then, now) if shift > 1 else (now, then) for then, now in evidence.probes())
    return any(max(quick) * policy.PROBE_NOISE < min(slow) for quick, slow in sides)


def _causes(evidence: Evidence, old: Entry | None, shown: Comparison | None) -> list[str]:
    if evidence.new.compiler:
        return kernels.causes(evidence)
    slower = shown if shown and shown.outcome == "regressed" else None
    ranks = slowdown.of_ranks(evidence.measurement.ranks_s if evidence.measurement else [])
    sides = evidence.sides
    tuned = tuning.differences(*((sides.old, sides.new) if sides else (evidence.old, evidence.new)))
    return ranks + slowdown.of(old, evidence.new, slower, evidence.changed_software) + tuned


def _named_first(differing: Sequence[str], causes: Sequence[str]) -> list[str]:
    """A file that holds one of the causes is the likeliest to matter."""
    ranked = sorted(differing, key=lambda name: name.rpartition("/")[2] not in " ".join(causes))
    more = f", and {len(ranked) - _MOST_FILES} more" if len(ranked) > _MOST_FILES else ""
    return [f"what differs: {', '.join(ranked[:_MOST_FILES])}{more}"] if ranked else []


def _notes(evidence: Evidence, decision: Decision) -> Iterator[str]:
    shown, compared = decision.shown, decision.comparisons
    old, new, failure = evidence.old, evidence.new, evidence.conditions.profile_failure
    if shown and shown.judged_by and shown.metric.clock not in (None, new.clock):
        device = next((found for found in compared if found.metric.clock == "device"), None)
        if device is None:
            yield _MOVED
        elif shown.outcome == "regressed":
            times = f"{seconds(device.old)} -> {seconds(device.new)}"
            yield f"the time was lost on the host, and the device's own reads {times}"
    if shown and shown.judged_by and old and old.model != new.model:
        yield _OTHER_MODEL
    if failure and not (new.profile or new.method == "reported"):
        yield f"{failure}. Make it pass under a profiler to see causes"


def _shortened(entry: Entry | None) -> Profile | None:
    return profiles.shortened(entry.profile) if entry and entry.profile else None
