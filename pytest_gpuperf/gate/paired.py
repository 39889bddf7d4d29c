"""Verdicts from two versions of the code that took turns on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from msgspec.structs import replace

from ..records import Clock, Entry, Result, Statistic
from ..units import count
from . import comparison
from .comparison import Delta
from .statistics import median_interval, summarize
from .verdicts import RETRIES, Judgement, showing

# The samples of one turn, by clock.
Block = dict[Clock, list[float]]
# The old code's turn and the new code's, taken back to back.
Round = tuple[Block, Block]

_MIN_ROUNDS, _MAX_ROUNDS = 20, 60
_TAIL_MULTIPLE = 6


@dataclass(frozen=True)
class Pair:
    """One timer, measured by one pair of processes."""

    old: Entry
    new: Entry
    rounds: Sequence[Round]
    disturbance: str = ""


def _ratios(rounds: Sequence[Round], clock: Clock) -> list[float]:
    return [
        median(new[clock]) / median(old[clock])
        for old, new in rounds
        if old.get(clock) and new.get(clock)
    ]


def enough_rounds(rounds: Sequence[Round], tolerance: float, elapsed_s: float) -> bool:
    """Stop once the ratio is clearly on one side of the limit; sooner for slow calls."""
    if len(rounds) >= _MAX_ROUNDS or (len(rounds) >= 8 and elapsed_s > 10):
        return True
    if len(rounds) < _MIN_ROUNDS:
        return False
    ratios = _ratios(rounds, "device") or _ratios(rounds, "host")
    low, high = median_interval(ratios)
    return high < 1 + tolerance / 2 or low > 1 + tolerance


def deltas(pair: Pair, tolerance: float, floor_s: float) -> list[Delta]:
    """The median of the paired ratios first, then the figures with wider limits."""
    clock = comparison.fair_clock(pair.old, pair.new)

    def pooled(side: int, clock: Clock, statistic: Statistic) -> float:
        samples = [s for turns in pair.rounds for s in turns[side].get(clock, [])]
        return summarize(samples)[statistic]

    typical_s, tail_s = pooled(0, clock, "median"), pooled(0, clock, "p90")
    paired_s = typical_s * median(_ratios(pair.rounds, clock))
    tail_limit = max(_TAIL_MULTIPLE * tolerance, floor_s / tail_s)
    found = [
        Delta(clock, "median", typical_s, paired_s, max(tolerance, floor_s / typical_s)),
        Delta(clock, "p90", tail_s, pooled(1, clock, "p90"), tail_limit),
    ]
    if clock == "device":
        old_s, new_s = (entry.seconds["host"]["min"][0] for entry in (pair.old, pair.new))
        found.append(
            Delta("host", "min", old_s, new_s, comparison.host_limit(old_s, tolerance, floor_s))
        )
    return found


def judge(result: Result, pairs: Sequence[Pair], lead: int) -> Judgement:
    """Pairs vote. A slowdown stands when `over the limit` leads by `lead` votes."""
    if reason := comparison.mismatch(pairs[0].old, pairs[0].new):
        return Judgement(replace(result, verdict="incomparable", reason=reason))
    sound = [pair for pair in pairs if not pair.disturbance]
    by_pair = [deltas(pair, result.tolerance, result.floor_s) for pair in sound or pairs]
    by_figure = [list(figure) for figure in zip(*by_pair, strict=False)]
    leads = [sum(1 if delta.slower else -1 for delta in figure) for figure in by_figure]
    most = max(leads)
    figure = by_figure[leads.index(most) if most > 0 else 0]
    delta = sorted(figure, key=lambda delta: delta.ratio)[(len(figure) - 1) // 2]
    result = showing(result, delta, verdict="pass", processes=len(pairs))

    if most >= lead and sound:
        votes = f"{sum(d.slower for d in figure)} of {count(len(figure), 'pair')} of processes"
        notes = result.notes + comparison.slower_layers(pairs[0].old, pairs[0].new)
        reason = f"{delta}, in {votes}"
        return Judgement(replace(result, verdict="regressed", reason=reason, notes=notes))
    disturbed = [pair.disturbance for pair in pairs if pair.disturbance]
    # One pair that lands just under the limit is weak evidence that all is well.
    close = len(pairs) == 1 and delta.ratio > 1 + delta.limit / 2
    can_lead = most + (2 * lead - len(by_pair)) >= lead
    if most >= 0 and can_lead:
        cause = disturbed[0] if disturbed else "not confirmed in fresh pairs"
        undecided = replace(result, verdict="inconclusive", reason=f"{delta}, but {cause}")
        return Judgement(undecided, wants_more=len(disturbed) <= RETRIES)
    if delta.slower:  # the votes ran out: the change, if any, is about as large as the limit
        return Judgement(replace(result, noisy=True))
    if all(d.faster for d in by_figure[0]):
        # A second pair keeps one process's luck from being announced as an improvement.
        return Judgement(replace(result, verdict="improved"), wants_more=len(pairs) == 1)
    return Judgement(result, wants_more=close)
