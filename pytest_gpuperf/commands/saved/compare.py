"""One saved source judged against another, by the gate's rule but with no fresh process."""

import dataclasses
import re
from functools import partial

from msgspec import structs

from ... import policy
from ...evidence import saved
from ...judge import strict
from ...judge.inputs import GateOptions
from ...model import Hardware, Result, Run, changed_software
from ...other_tools import llama_bench
from ...reports.side_by_side import Counterparts
from ...settings import in_ci
from .sources import Source

_WITHIN_NOISE = "it reads slower, but by no more than the earlier repetitions differ"
_TOO_FEW = "the files are too noisy, or hold too few repetitions, to tell. Run more of them"


def judge(
    source: Source,
    base: Source,
    options: GateOptions,
    tolerance: float | None = None,
    *,
    is_gate: bool = False,
) -> Run:
    """`tolerance` takes the place of the one that each result was measured with.

    A gate fails on what it could not check: in CI, as the plugin does, and on a tool's files unless
    they name two machines. Only a strict one also fails on what is new, or was deselected.
    """
    machines = {source.run.hardware, base.run.hardware} - {Hardware()}
    is_due = source.tool != base.tool or (bool(source.tool) and len(machines) < 2)
    must_check = options.strict or (is_gate and (in_ci() or is_due))
    counterparts = Counterparts(base.run.results)
    results, software = [], changed_software(base.run.environment, source.run.environment)
    for result in _with_former_names(source, base):
        old, foreign = counterparts.of(result), ""
        if old and (source.tool != base.tool or (result.entry and result.entry.imported)):
            foreign = "it was timed by another tool"
        elif old and old.backend != result.backend:
            foreign = f"it is compared with {old.backend}, another back end"
        with_tolerance = partial(
            saved.judge,
            result,
            old.entry if old else None,
            (old or result).hardware,
            dataclasses.replace(options, strict=must_check) if old else options,
            changed_software=software,
            foreign=foreign,
        )
        judged = with_tolerance(tolerance=tolerance)
        if source.tool and old and old.entry and judged.verdict in ("regressed", "inconclusive"):
            # Only the old side's noise counts, since a change may have made the code unsteady.
            noise = min(old.entry.noise.get("median", 0.0), policy.MOST_NOISE_OF_A_FILE)
            if (lenient := with_tolerance(tolerance=noise)).judged_by == "screen":
                judged = structs.replace(lenient, notes=[_WITHIN_NOISE])
        judged = _of_repetitions(judged) if source.tool else judged
        is_expected_failure = result.verdict == "failed" and result.allowed
        results.append(result if is_expected_failure else judged)
    measured = {key[:2] for result in results for key in (result.key, result.former_key)}
    missing = [result.key for result in base.run.results if result.key[:2] not in measured]
    deselected = set() if options.strict else {*source.run.unvisited} - {*source.run.missing}
    gone = [key for key in missing if key not in deselected]
    problems = []
    if must_check:
        problems += strict.problems(results, gone, options.allow, "--allow", against_ref=True)
    if not source.run.complete:
        problems.append("the run was stopped before its end")
    return structs.replace(
        source.run,
        mode="compare",
        strict=must_check,
        baseline=base.name,
        baseline_hardware=base.run.hardware,
        baseline_environment=base.run.environment,
        results=results,
        missing=missing,
        problems=problems,
        notes=[n for n in source.run.notes if source.is_baseline or n.startswith("warning:")],
    )


def _with_former_names(source: Source, base: Source) -> list[Result]:
    """llama-bench's rows are named by the settings that vary, so one more row renames others."""
    if source.tool != llama_bench.NAME:
        return source.run.results

    def row(result: Result) -> tuple[object, ...]:
        job = result.entry.job if result.entry else {}
        return re.sub(r" \w+=.*", "", result.id), result.hardware, frozenset(job.items())

    former = {row(result): result.id for result in base.run.results}
    return [structs.replace(r, former_id=former.get(row(r))) for r in source.run.results]


def _of_repetitions(result: Result) -> Result:
    """A tool's figures are repetitions in one process. One on each side gives no interval."""
    if not (shown := result.shown) or not shown.judged_by:
        return result
    olds, news = shown.old_values, shown.new_values
    low, high = min(news) / max(olds), max(news) / min(olds)
    shown = structs.replace(shown, interval=(low, high) if low < high else None)
    reasons = {"regressed": str(shown), "inconclusive": f"{shown}, but {_TOO_FEW}"}
    return structs.replace(
        result,
        ratio_interval=shown.interval,
        reason=reasons.get(result.verdict, result.reason),
        comparisons=[shown],
    )
