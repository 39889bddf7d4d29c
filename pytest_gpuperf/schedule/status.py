"""What there is to read while verdicts are pending."""

from collections import Counter
from collections.abc import Collection, Iterator

from ..judge.inputs import TIMING
from ..units import amount, change, count
from .case import Case
from .plan import Wave
from .suite import Suite

# In a larger wave, only what is past its limit gets a line.
_FEW_TESTS = 20


def label(wave: Wave, mode: str) -> str:
    """Such as `comparing 3 tests in 4 pairs`."""
    kinds = Counter(group.kind for group in wave.groups)
    tests = count(len(wave.cases), "test")
    if pairs := kinds["full pair"] + kinds["pair"]:
        how = ", one side after the other" if wave.first_side else ""
        return f"comparing {tests} in {count(pairs, 'pair')}{how}"
    if processes := kinds["process"]:
        activity = "recording" if mode == "update" else "confirming"
        return f"{activity} {tests} in {count(processes, 'more process', 'more processes')}"
    if kinds["variants"]:
        return f"timing the variants of {tests} in turns"
    return f"checking the first result of {tests}" if kinds["plain"] else f"profiling {tests}"


def provisional(suite: Suite, case: Case, timers: Collection[str], tests: int) -> Iterator[str]:
    """A line for each timer that has just had its first pair, and needs more."""
    firsts = {t for t in timers if sum(t in result.paired for result in case.results) == 1}
    for judgement in suite.judge(case) if firsts else ():
        new, decision = judgement.evidence.new, judgement.decision
        shown, wants = decision.shown, decision.wants
        if new.timer not in firsts or not shown or wants.keys().isdisjoint(TIMING):
            continue
        metric, is_over = shown.metric, shown.metric.is_worse(shown.old, shown.new)
        # Another figure may have failed it, whatever the pairs go on to say of this one.
        if is_over or (tests <= _FEW_TESTS and decision.verdict != "regressed"):
            figures = " -> ".join(amount(value, metric.unit) for value in (shown.old, shown.new))
            figures += f", {change(shown.ratio)}" if shown.ratio else ""
            left = wants.get("pair", 1) if is_over else 1
            ahead = f"{count(left, 'more pair')} would {'confirm' if is_over else 'clear'} it"
            yield f"{new.key}: {figures} (provisional; {ahead})"
