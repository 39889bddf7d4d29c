"""One saved source judged against another, by the gate's rule but with no fresh process."""

from msgspec import structs

from ...evidence import saved
from ...judge import strict
from ...judge.inputs import GateOptions
from ...model import Run, changed_software
from ...reports.side_by_side import Counterparts
from .sources import Source


def judge(
    source: Source, base: Source, options: GateOptions, tolerance: float | None = None
) -> Run:
    """`tolerance` takes the place of the one that each result was measured with."""
    counterparts = Counterparts(base.run.results)
    results, software = [], changed_software(base.run.environment, source.run.environment)
    for result in source.run.results:
        old, foreign = counterparts.of(result), ""
        if old and (source.tool != base.tool or (result.entry and result.entry.imported)):
            foreign = "it was timed by another tool"
        elif old and old.backend != result.backend:
            foreign = f"it is compared with {old.backend}, another back end"
        judged = saved.judge(
            result,
            old.entry if old else None,
            (old or result).hardware,
            options,
            tolerance=tolerance,
            changed_software=software,
            foreign=foreign,
        )
        is_expected_failure = result.verdict == "failed" and result.allowed
        results.append(result if is_expected_failure else judged)
    measured = {key[:2] for result in results for key in (result.key, result.former_key)}
    missing = [result.key for result in base.run.results if result.key[:2] not in measured]
    problems = strict.problems(results, missing, options.allow, False) if options.strict else []
    if not source.run.complete:
        problems.append("the run was stopped before its end")
    return structs.replace(
        source.run,
        mode="compare",
        strict=options.strict,
        baseline=base.name,
        baseline_hardware=base.run.hardware,
        baseline_environment=base.run.environment,
        results=results,
        missing=missing,
        problems=problems,
        notes=[n for n in source.run.notes if source.is_baseline or n.startswith("warning:")],
    )
