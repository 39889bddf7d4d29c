"""One saved source judged against another, by the plugin's rule but with no fresh process."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ..gate import comparison, policy, verdicts
from ..records import Entry, Hardware, Result, Run
from .sources import Source


@dataclass(frozen=True)
class Terms:
    strict: bool = False
    allow: Sequence[str] = ()
    # In place of the tolerance that each result was measured with.
    tolerance: float | None = None


def rejudged(result: Result, base: Entry | None, recorded_on: Hardware) -> Result:
    """What failed on its own terms stays failed; any other verdict is reached anew."""
    if result.verdict == "failed" or result.binding:
        return result
    result = replace(result, baseline_s=None, ratio=None, limit=None, noisy=False)
    if base is None:
        return replace(result, verdict="new", reason="")
    if result.entry is None:
        causes = verdicts.doubts(result.measurement) if result.measurement else []
        return replace(result, verdict="inconclusive", reason=next(iter(causes), result.reason))
    return verdicts.compared(result, result.entry, base, recorded_on)


def judge(source: Source, base: Source, terms: Terms) -> Run:
    entries: dict[tuple[str, str], dict[str, Entry]] = defaultdict(dict)
    for known in base.run.results:
        if known.entry:
            entries[known.key[:2]][known.backend] = known.entry
    results = []
    for result in source.run.results:
        if terms.tolerance is not None:
            result = replace(result, tolerance=terms.tolerance)
        by_backend = entries.get(result.key[:2], {})
        entry = by_backend.get(result.backend) or next(iter(by_backend.values()), None)
        judged = _against(result, entry, base, other_tool=source.foreign != base.foreign)
        results.append(policy.enforce(judged, strict=terms.strict, allow=terms.allow))
    measured = {result.key[:2] for result in results}
    missing = [result.key for result in base.run.results if result.key[:2] not in measured]
    problems = policy.strict_problems(results, missing, terms.allow, False) if terms.strict else []
    problems += ["the run was stopped before its end"] * (not source.run.complete)
    return replace(
        source.run,
        mode="gate",
        strict=terms.strict,
        baseline=base.name,
        baseline_hardware=base.run.hardware,
        baseline_environment=base.run.environment,
        results=results,
        missing=missing,
        problems=problems,
        notes=[],
    )


def _against(result: Result, entry: Entry | None, base: Source, other_tool: bool) -> Result:
    now = result.entry
    if entry is None or now is None:
        return rejudged(result, entry, base.run.hardware)
    causes = {
        "it was timed by another tool": other_tool or now.imported,
        f"it is compared with {entry.backend}, another back end": entry.backend != now.backend,
    }
    cause = next((text for text, holds in causes.items() if holds), "")
    judged = rejudged(result, replace(entry, imported=True) if cause else entry, base.run.hardware)
    if judged.verdict != "reference":
        return judged
    # The verdict hides a change of inputs or method, which still matters to a reader.
    mismatch = (
        "" if other_tool or now.imported or entry.imported else comparison.mismatch(entry, now)
    )
    notes = judged.notes + [mismatch] * bool(mismatch)
    return replace(judged, reason=cause or judged.reason, notes=notes)
