"""What a failing test says: the figures, and the way forward."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from ..records import DEFAULT_TIMER, Result
from .text import log_safe, printable


@dataclass(frozen=True)
class Context:
    mode: str
    baseline: str | None


def explain(result: Result, context: Context) -> str:
    timer = "" if result.timer == DEFAULT_TIMER else f" ({result.timer})"
    outcome = "not recorded" if context.mode == "update" else result.verdict
    notes = [note for note in result.notes if note not in result.reason]
    causes = [f"  {cause}" for cause in result.causes]
    reason = result.reason.splitlines() or [""]
    lines = [f"latency{timer} {outcome}: {reason[0]}", *reason[1:], *causes, *notes]
    return "\n".join(log_safe(printable(line)) for line in lines + advice(result, context))


def advice(result: Result, context: Context) -> list[str]:
    allow = shlex.quote(f"--gpuperf-allow={result.key}")
    name = f" {shlex.quote(f'--gpuperf-baseline={context.baseline}')}" if context.baseline else ""
    update = f"pytest --gpuperf-update{name}"
    if result.verdict == "failed":
        return []
    if result.binding and result.verdict == "regressed":
        return ["The test sets this limit itself: change it there if that is intended."]
    if result.verdict == "inconclusive":
        strict = "" if context.mode == "update" else "An unchecked latency fails a strict run. "
        return [f"{strict}Remove the cause and run again."]
    if result.verdict == "new":
        return [f"An unchecked latency fails a strict run. Record it: {update}"]
    if result.verdict == "reference":
        return [
            "Such a baseline cannot gate: it says nothing about this code on this hardware.",
            "Record one here with `pytest --gpuperf-update`, or pass --gpuperf-no-strict.",
        ]
    if context.mode == "against":
        return [f"If this is intended, accept it: {allow}"]
    return [f"If this is intended, record it: {update}", f"or accept it for one run: {allow}"]


def junit_properties(results: Sequence[Result]) -> list[tuple[str, object]]:
    fields = ("verdict", "clock", "statistic", "median_s", "baseline_s", "now_s", "ratio", "limit")
    return [
        (f"gpuperf.{result.timer}.{name}", f"{value:.4g}" if isinstance(value, float) else value)
        for result in results
        for name in fields
        if (value := getattr(result, name)) is not None
    ]
