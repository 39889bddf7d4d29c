"""What a failing test says: the figures, the causes, and the way forward."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from ..model import DEFAULT_TIMER, Result, Run
from .rows import Row
from .text import log_safe, printable

# `Failed` is what `pytest.fail` raises, and pytest-timeout too.
_FAILED_CHECK = re.compile(r"AssertionError|\bassert |\bFailed: (?!Timeout)")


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


class Advice(NamedTuple):
    words: str
    command: str = ""

    def __str__(self) -> str:
        return f"{self.words}: {self.command}" if self.command else self.words


@dataclass(frozen=True)
class Failure:
    """Of one test, however many of its results fail. It says nothing twice."""

    worst: Result
    # What is wrong: in a word or two, in a line, and in full with each finding's causes.
    kind: str
    brief: str
    findings: list[tuple[str, list[str]]]
    advice: list[Advice]

    @classmethod
    def of(cls, failing: Sequence[Result], every: Sequence[Result], context: Context) -> Self:
        """`every` has all the test's results, since an allowance must cover the unsettled too."""
        findings: dict[str, list[str]] = {}
        said: set[str] = set()
        for result in failing:
            first, *others = _findings(result, context)
            causes = [*others, *(c for c in result.causes if c not in result.reason)]
            causes += [note for note in result.notes if note not in result.reason]
            findings.setdefault(first, [cause for cause in causes if cause not in said])
            said.update(causes)
        unsettled = (r for r in every if r.worsening is not None and not r.fails)
        allowance = _allowance([r for r in (*failing, *unsettled) if not r.is_final] or failing)
        advice = dict.fromkeys(a for r in failing for a in _advice(r, allowance, context))
        worst = failing[0]
        kinds = {found.metric.kind for found in worst.regressions}
        more = len(findings) - 1 + max(len(kinds) - 1, 0)
        is_named = worst.timer != DEFAULT_TIMER and worst.verdict != "failed"
        brief = f"{worst.timer}: " * is_named + str(Row.of(worst))
        brief += f", and {more} more" * bool(more)
        return cls(worst, kind(worst), brief, list(findings.items()), list(advice))

    def __str__(self) -> str:
        lines = [
            line for text, causes in self.findings for line in (text, *(f"  {c}" for c in causes))
        ]
        return "\n".join(log_safe(printable(line)) for line in (*lines, *map(str, self.advice)))


def kind(result: Result) -> str:
    if result.verdict == "failed":
        return "wrong" if _FAILED_CHECK.search(result.reason) else "broken"
    if result.verdict != "regressed":
        return "another job" if result.verdict == "incomparable" else "unchecked"
    if result.is_slower:
        return "slower" if result.unit == "s" else "worse"
    is_precision = any(found.metric.kind == "precision" for found in result.regressions)
    return "less precise" if is_precision else "over a limit"


def _findings(result: Result, context: Context) -> list[str]:
    if result.verdict == "failed":
        return Row.of(result).why or ["it failed"]
    outcome = "not recorded" if context.mode == "update" else result.verdict
    timer = "" if result.timer == DEFAULT_TIMER else f" ({result.timer})"
    what = f"latency{timer} {outcome}" if result.is_timer else f"{result.timer} {outcome}"
    # The latency may hold while something else regresses, and a test's own limit comes first.
    if result.is_timer and outcome == "regressed" and (result.is_final or not result.is_slower):
        what = f"regressed{timer}"
    return f"{what}: {result.reason}".splitlines()


def _advice(result: Result, allowance: str, context: Context) -> Iterator[Advice]:
    allow = shlex.quote(f"--gpuperf-allow={allowance}")
    named = [f"--gpuperf-baseline={context.baseline}"] if context.baseline else []
    update = shlex.join(["pytest", "--gpuperf-update", *named, *context.options])
    unchecked = f"An unchecked {'latency' if result.is_timer else 'figure'} fails a strict run"
    if result.verdict == "failed" or (result.verdict, context.mode) == ("inconclusive", "update"):
        return
    if result.is_final and result.verdict == "regressed":
        yield Advice("The test sets this limit itself: change it there if that is intended.")
    elif context.mode == "compare":
        yield Advice("If this is intended, accept it", shlex.quote(f"--allow={allowance}"))
    elif result.verdict == "inconclusive":
        yield Advice(f"{unchecked}.")
    elif result.verdict == "new":
        yield Advice(f"{unchecked}. Record it", update)
    elif result.verdict == "reference":
        yield Advice(
            "Such a baseline cannot gate: it says nothing about this code on this hardware."
        )
        yield Advice("Pass --gpuperf-no-strict, or record one here", "pytest --gpuperf-update")
    elif context.mode == "against":
        yield Advice("If this is intended, accept it", allow)
    else:
        yield from _search(result, context)
        yield Advice("If this is intended, record it", update)
        yield Advice("or accept it for one run", allow)


def _allowance(results: Sequence[Result]) -> str:
    """One pattern for them all, with a ceiling that leaves room for the next run's noise."""
    pattern = str(results[0].key) if len(results) == 1 else results[0].id
    sizes = [size for result in results if (size := result.worsening) is not None]
    if len(sizes) < len(results):
        return pattern
    return f"{pattern}<={5 * math.ceil(25 * max(sizes) + 1)}%"


def _search(result: Result, context: Context) -> Iterator[Advice]:
    """Only commits can be searched, so there must have been some since the entry's."""
    if result.verdict == "regressed" and result.old_commit not in (None, context.commit):
        test = result.node_id if context.rootdir == "." else f"{context.rootdir}/{result.node_id}"
        tests = context.paths if result.depends_on_order else [test]
        words = ["gpuperf", "bisect", str(result.old_commit)[:12], "--", *tests, *context.options]
        yield Advice("Find the commit", shlex.join(words).removesuffix(" --"))
