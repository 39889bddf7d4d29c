"""Whether a test's speed depends on the tests that ran before it."""

from typing import Literal

from .deltas import deltas
from .evidence import Evidence


def is_slow_in_order(evidence: Evidence) -> bool:
    """Whether it was at least twice over its limit whenever the tests before it had run."""
    old = evidence.old
    if old is None or not any(evidence.in_order):
        return False
    processes = range(len(evidence.in_order))
    for process in filter(evidence.in_order.__getitem__, processes):
        one = evidence.only([other == process for other in processes])
        if not any(delta.ratio >= 1 + 2 * delta.limit for delta in deltas(one, one.old or old)):
            return False
    return True


def depends_on_order(evidence: Evidence) -> Literal["slower", "faster"] | None:
    """How it is after the tests before it, if that is clearly not how it is without them."""
    if evidence.old is None or all(evidence.in_order) or not any(evidence.in_order):
        return None
    ordered = evidence.only(evidence.in_order)
    alone = evidence.only([not in_order for in_order in evidence.in_order])
    after, without = (deltas(part, part.old or evidence.old) for part in (ordered, alone))
    if is_slow_in_order(evidence) and not any(delta.slower for delta in without):
        return "slower"
    if after and without and without[0].ratio > after[0].ratio * (1 + 2 * after[0].limit):
        return "faster"
    return None
