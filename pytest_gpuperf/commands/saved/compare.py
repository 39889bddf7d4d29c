"""One saved source judged against another, by the gate's rule but with no fresh process."""

from collections import defaultdict

from msgspec import structs

from ...gate import saved, strict
from ...gate.evidence import Terms
from ...records import Result, Run, changed_software
from .sources import Source


def judge(source: Source, base: Source, terms: Terms, tolerance: float | None = None) -> Run:
    """`tolerance` takes the place of the one that each result was measured with."""
    known: dict[tuple[str, str], dict[str, Result]] = defaultdict(dict)
    for result in base.run.results:
        if result.entry:
            known[result.key[:2]][result.backend] = result
    results, software = [], changed_software(base.run.environment, source.run.environment)
    for result in source.run.results:
        by_backend = known.get(result.key[:2]) or known.get(result.former_key[:2], {})
        old, foreign = by_backend.get(result.backend) or next(iter(by_backend.values()), None), ""
        if old and (source.tool != base.tool or (result.entry and result.entry.imported)):
            foreign = "it was timed by another tool"
        elif old and old.backend != result.backend:
            foreign = f"it is compared with {old.backend}, another back end"
        judged = saved.judge(
            result,
            old.entry if old else None,
            (old or result).hardware,
            terms,
            tolerance=tolerance,
            changed_software=software,
            foreign=foreign,
        )
        is_expected_failure = result.verdict == "failed" and result.allowed
        results.append(result if is_expected_failure else judged)
    measured = {key[:2] for result in results for key in (result.key, result.former_key)}
    missing = [result.key for result in base.run.results if result.key[:2] not in measured]
    problems = strict.problems(results, missing, terms.allow, False) if terms.strict else []
    if not source.run.complete:
        problems.append("the run was stopped before its end")
    return structs.replace(
        source.run,
        mode="compare",
        strict=terms.strict,
        baseline=base.name,
        baseline_hardware=base.run.hardware,
        baseline_environment=base.run.environment,
        results=results,
        missing=missing,
        problems=problems,
        notes=[note for note in source.run.notes if note.startswith("warning:")],
    )
