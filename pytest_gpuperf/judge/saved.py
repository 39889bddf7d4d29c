"""A saved result beside an entry, for `gpuperf compare`, `accept` and an update."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..model import Entry, Hardware, Result
from ..settings import Settings
from . import strict
from .decision import decide
from .evidence import Evidence, Terms


def judge(
    result: Result,
    entry: Entry | None,
    entry_hardware: Hardware,
    terms: Terms,
    *,
    tolerance: float | None = None,
    changed_software: Sequence[str] = (),
    foreign: str = "",
) -> Result:
    """The gate's own verdict if it judged by this very entry, or else the figures' as they are."""
    if entry and result.old_entry == entry.digest and tolerance is None and not foreign:
        return strict.held_to(result, terms)
    first, new = result.measurement, result.measured
    if new is None:  # earlier formats kept nothing of what they did not trust
        verdict = result.verdict if result.verdict in ("failed", "regressed") else "inconclusive"
        return strict.held_to(replace(result, verdict=verdict), terms)
    evidence = Evidence(
        new=new,
        hardware=result.hardware,
        settings=Settings(
            tolerance=result.tolerance if tolerance is None else tolerance,
            floor_s=result.floor_s or 0.0,
            watch=first.settings.watch if first else (),
        ),
        entry=entry,
        entry_hardware=entry_hardware,
        changed_software=changed_software,
        load=first.load_on_clock if first else 0.0,
        doubts=first.doubts if first and not result.entry else (),
        foreign=foreign,
    )
    again = decide(evidence, terms, replace(result, notes=first.notes if first else [])).result
    if not result.entry:
        again = replace(again, entry=None, unrecorded=new)
    if result.binding:  # what it failed on its own terms, it still fails
        own = [found for found in result.comparisons if found.binding]
        is_worse = again.verdict == "regressed" and result.verdict == "inconclusive"
        again = replace(again, binding=True, comparisons=again.comparisons + own)
        again = again if is_worse else replace(again, verdict=result.verdict, reason=result.reason)
    return strict.held_to(again, terms)
