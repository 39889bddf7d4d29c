"""What a failing test says: the figures, the causes, and the way forward."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ..model import DEFAULT_TIMER, Result, Run
from .text import log_safe, printable


@dataclass(frozen=True)
class Context:
    mode: str
    baseline: str | None
    commit: str | None = None
    options: Sequence[str] = ()
    # From where pytest was started: the rootdir, and the paths that it was given.
    rootdir: str = "."
    paths: Sequence[str] = ()

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(run.mode, run.baseline, run.commit, run.options)


def explain(result: Result, context: Context) -> str:
    causes = [f"  {cause}" for cause in result.causes if cause not in result.reason]
    lines = [*findings(result, context), *causes, *notes(result), *advice(result, context)]
    return "\n".join(log_safe(printable(line)) for line in lines)


def kind(result: Result) -> str:
    """What is wrong, in a word or two."""
    if result.verdict == "regressed":
        is_precision = any(found.metric.kind == "precision" for found in result.regressions)
        if result.is_slower and not result.is_timer:
            return "worse"
        return "slower" if result.is_slower else "less precise" if is_precision else "over a limit"
    return {"incomparable": "another job", "failed": "wrong"}.get(result.verdict, "unchecked")


def findings(result: Result, context: Context) -> list[str]:
    timer = "" if result.timer == DEFAULT_TIMER else f" ({result.timer})"
    outcome = "not recorded" if context.mode == "update" else result.verdict
    first, *others = result.reason.splitlines() or [""]
    if result.verdict == "failed" and context.mode != "update":
        return [f"failed: {first}", *others]
    if not result.is_timer:
        return [f"{result.timer} {outcome}: {first}", *others]
    # A watched figure or the precision can regress while the latency holds.
    if outcome == "regressed" and all(c.metric.kind != "latency" for c in result.regressions):
        return [f"regressed{timer}: {first}", *others]
    return [f"latency{timer} {outcome}: {first}", *others]


def notes(result: Result) -> list[str]:
    return [note for note in result.notes if note not in result.reason]


def advice(result: Result, context: Context) -> list[str]:
    allow = shlex.quote(f"--gpuperf-allow={_allowance(result)}")
    named = [f"--gpuperf-baseline={context.baseline}"] if context.baseline else []
    update = shlex.join(["pytest", "--gpuperf-update", *named, *context.options])
    unchecked = f"An unchecked {'latency' if result.is_timer else 'figure'} fails a strict run"
    if result.verdict == "failed":
        return []
    if result.is_final and result.verdict == "regressed":
        return ["The test sets this limit itself: change it there if that is intended."]
    if context.mode == "compare":
        return [f"If this is intended, accept it: {shlex.quote(f'--allow={_allowance(result)}')}"]
    if result.verdict == "inconclusive":
        return [] if context.mode == "update" else [f"{unchecked}."]
    if result.verdict == "new":
        return [f"{unchecked}. Record it: {update}"]
    if result.verdict == "reference":
        return [
            "Such a baseline cannot gate: it says nothing about this code on this hardware.",
            "Record one here with `pytest --gpuperf-update`, or pass --gpuperf-no-strict.",
        ]
    if context.mode == "against":
        return [f"If this is intended, accept it: {allow}"]
    accept = [f"If this is intended, record it: {update}", f"or accept it for one run: {allow}"]
    return _search(result, context) + accept


def _allowance(result: Result) -> str:
    """With a ceiling that leaves room for the next run's noise."""
    if (size := result.worsening) is None:
        return str(result.key)
    return f"{result.key}<={5 * math.ceil(25 * size + 1)}%"


def _search(result: Result, context: Context) -> list[str]:
    """Only commits can be searched, so there must have been some since the entry's."""
    if result.verdict != "regressed" or result.old_commit in (None, context.commit):
        return []
    good = str(result.old_commit)[:12]
    test = result.node_id if context.rootdir == "." else f"{context.rootdir}/{result.node_id}"
    tests = context.paths if result.depends_on_order else [test]
    command = shlex.join(["gpuperf", "bisect", good, "--", *tests, *context.options])
    return [f"Find the commit: {command.removesuffix(' --')}"]


def junit_properties(results: Sequence[Result]) -> list[tuple[str, object]]:
    fields = (
        "verdict",
        "clock",
        "statistic",
        "median_s",
        "baseline_s",
        "now_s",
        "baseline_value",
        "value",
        "unit",
        "ratio",
        "limit",
        "judged_by",
    )
    return [
        (f"gpuperf.{result.timer}.{name}", f"{value:.4g}" if isinstance(value, float) else value)
        for result in results
        for name in fields
        if (value := getattr(result, name)) is not None
    ]
