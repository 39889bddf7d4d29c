"""A saved result beside an entry, for `gpuperf compare`, `accept` and an update."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..judge import strict
from ..judge.inputs import Conditions, Finding, GateOptions
from ..model import Entry, Hardware, Result, Trial
from ..settings import Settings
from .checks import decision_on
from .evidence import Evidence
from .result import result_of


def judge(
    result: Result,
    entry: Entry | None,
    entry_hardware: Hardware,
    options: GateOptions,
    *,
    tolerance: float | None = None,
    changed_software: Sequence[str] = (),
    foreign: str = "",
) -> Result:
    """The gate's own verdict if it judged by this very entry, or else the figures' as they are."""
    if entry and result.old_entry == entry.digest and tolerance is None and not foreign:
        return strict.held_to(result, options)
    first, new = result.measurement, result.measured
    if new is None:  # earlier formats kept nothing of what they did not trust
        verdict = result.verdict if result.verdict in ("failed", "regressed") else "inconclusive"
        return strict.held_to(replace(result, verdict=verdict), options)
    evidence = Evidence(
        trial=_trial_of(result),
        measurement=first,
        new=new,
        hardware=result.hardware,
        settings=Settings(
            tolerance=result.tolerance if tolerance is None else tolerance,
            floor_s=result.floor_s or 0.0,
            watch=first.settings.watch if first else (),
        ),
        conditions=Conditions(
            busy_share=first.load_on_clock if first else 0.0,
            doubts=first.doubts if first and not result.entry else (),
        ),
        entry=entry,
        entry_hardware=entry_hardware,
        changed_software=changed_software,
        foreign=foreign,
    )
    decision = decision_on(evidence, options, _still_failing(result))
    decision = replace(decision, is_recordable=decision.is_recordable and bool(result.entry))
    notes = first.notes if first else []
    return result_of(evidence, decision, options, notes=notes, old_commit=result.old_commit)


def _trial_of(result: Result) -> Trial:
    return Trial(
        id=result.id,
        former_id=result.former_id,
        path=result.path,
        line=result.line,
        params=result.params,
        extra_info=result.extra_info,
        variants={result.timer: result.variant} if result.variant else {},
    )


def _still_failing(result: Result) -> list[Finding]:
    """What it failed on its own terms does not depend on the entry."""
    if not result.is_final:
        return []
    missed = [found for found in result.comparisons if found.is_budget and found.outcome != "pass"]
    if missed and result.verdict != "failed":
        return [Finding(c.outcome, c.reason, is_final=True, comparison=c) for c in missed]
    return [Finding(result.verdict, result.reason, is_final=True)]
