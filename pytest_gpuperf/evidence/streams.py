"""What holds only for a load of streams: their length is part of the job, and a stall is gated."""

from collections.abc import Iterator
from statistics import median, median_low

from .. import policy
from ..judge.inputs import Finding, Series, Wants
from ..model import RECOUNTED, Comparison, Entry, Metric
from ..units import amount
from .evidence import Evidence


def checks(evidence: Evidence, old: Entry) -> Iterator[Series]:
    if old.of(policy.LONGEST_GAP) and evidence.new.of(policy.LONGEST_GAP):
        gap = Metric(policy.LONGEST_GAP, "the typical stream's longest gap", unit="s")
        gap.tolerance = max(policy.LONGEST_GAP_LIMIT, evidence.settings.tolerance)
        gap.floor = max(policy.LONGEST_GAP_FLOOR_S, evidence.settings.floor_s)
        yield evidence.series(gap)


def why_not_judged(evidence: Evidence, old: Entry, shown: Comparison | None) -> Finding | None:
    new, sides = evidence.new, evidence.sides
    has_lengths = old.of(policy.STREAM_LENGTH)
    counted_items = new.timer.endswith((".first_item", ".per_item")) and not has_lengths
    if counted_items and any(new.of(policy.UNEVEN_ITEMS)):
        return Finding("new", RECOUNTED, update_reason=RECOUNTED)
    olds, news = _values(evidence, old, policy.STREAM_LENGTH)
    if not (olds and news):
        return None
    if reason := _changed_length(olds, news):
        advice = "If its items hold several tokens, count them with tokens="
    else:
        reason, advice = _broken_off(median(olds), *_values(evidence, old, policy.SHORTEST)), ""
    if not reason:
        return None
    wants: Wants = {"process": policy.LENGTH_PAIRS - len(news)}
    if sides and not evidence.entry:
        wants = {"pair": policy.LENGTH_PAIRS - len(olds)}
    wants = {kind: count for kind, count in wants.items() if count > 0}
    return Finding("incomparable", reason, False, wants, advice, reason, shown)


def _values(evidence: Evidence, old: Entry, name: str) -> tuple[list[float], list[float]]:
    """One for each process of the old code, and of the new."""
    sides = evidence.sides
    olds = old.of(name) or (sides.old.of(name) if sides else [])
    return olds, [*evidence.new.of(name), *(sides.new.of(name) if sides else [])]


def _changed_length(olds: list[float], news: list[float]) -> str:
    """Sampled answers differ in length by themselves, which is no other job."""
    apart = max(min(olds) - max(news), min(news) - max(olds))
    spread = max(max(olds) - min(olds), max(news) - min(news))
    if apart <= max(policy.LENGTH_LIMIT * median(olds), policy.LENGTH_SPREADS * spread):
        return ""
    was, now = (amount(median(each), "") for each in (olds, news))
    return f"its streams changed in length from {was} to {now} tokens"


def _broken_off(mean: float, olds: list[float], news: list[float]) -> str:
    """From the length of each process's shortest stream."""
    was, now = min(olds, default=0), median_low(news or [mean])
    if was < policy.BROKEN_OFF * mean or now >= policy.BROKEN_OFF * was:
        return ""
    return f"a stream broke off after {now:.0f} tokens, where none had fewer than {was:.0f}"
