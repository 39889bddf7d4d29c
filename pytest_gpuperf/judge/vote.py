"""The vote of pairs on a change, and of single processes on a budget."""

from collections.abc import Sequence
from statistics import median

from msgspec.structs import replace

from .. import policy
from ..model import Comparison, Metric
from .inputs import Conditions, GateOptions, Judged, Pair, Series, Wants


def votes_for_red(metric: Metric, options: GateOptions) -> int:
    is_fine = metric.leads and 0 < metric.tolerance < policy.FINE_TOLERANCE
    is_large = options.suite_size >= policy.LARGE_SUITE
    return policy.RED_VOTES + is_large + is_fine * policy.NOISY_VOTES


def first_pairs(count: int) -> Wants:
    return {"full pair": 1, "pair": count}


class Votes:
    """A sequential test on signs. Quick pairs cannot overrule what full ones keep showing."""

    def __init__(
        self, votes: Sequence[tuple[int, bool]], needed: int, to_clear: int = policy.GREEN_VOTES
    ) -> None:
        """Each vote comes with whether it is a full pair's."""
        self.total = sum(vote for vote, _ in votes)
        self._of_full = sum(vote for vote, is_full in votes if is_full)
        self._needed, self._to_clear = needed, to_clear
        self.kinds_disagree = self._of_full * (self.total - self._of_full) < 0

    @property
    def outcome(self) -> bool | None:
        """None while neither bound is reached."""
        total, of_full = self.total, self._of_full
        if (total >= self._needed and of_full >= 0) or of_full > self._needed:
            return True
        if (total <= -self._to_clear and of_full <= 0) or of_full < -self._to_clear:
            return False
        return None

    @property
    def wants(self) -> Wants:
        """As many as would reach the bound that they lean to."""
        needs_full = self.kinds_disagree and (self._of_full > 0 or self.total > 0)
        lead = max(self._of_full, self.total) if needs_full else self.total
        missing = self._needed - lead if self.total > 0 or lead > 1 else 0
        return {"full pair" if needs_full else "pair": max(missing, policy.GREEN_VOTES)}


def _vote(metric: Metric, old: float, new: float, margin: float) -> int:
    """What is past the limit, but by no more than other jobs could make it, abstains."""
    return int(metric.is_worse(old, new, margin)) if metric.is_worse(old, new) else -1


def by_pairs(series: Series, options: GateOptions) -> Judged:
    metric, pairs = series.paired_metric or series.metric, series.pairs
    losses, gains = [], []
    for old, new, is_full, is_rough, _ in pairs:
        margin = policy.LOAD_MARGIN if is_rough else 1.0
        losses.append((_vote(metric, old, new, margin), is_full))
        gains.append((1 if series.is_lead and metric.is_better(old, new, margin) else -1, is_full))
    extra, has_room = _more_for_noise(metric, pairs), len(pairs) < policy.MOST_PAIRS
    needed = votes_for_red(metric, options) + extra
    # A few noisy pairs may clear a slowdown by luck, which all of them together seldom do.
    to_clear = policy.GREEN_VOTES + (extra if has_room and series.is_lead else 0)
    worse, better = Votes(losses, needed, to_clear), Votes(gains, needed)
    is_split = (better if better.outcome else worse).kinds_disagree and worse.outcome is not False
    found = _summary(metric, [pair for pair in pairs if pair.is_full or not is_split])
    # Noise only adds time, so among noisy pairs the best processes must show the loss too.
    bests = metric.best(found.old_values), metric.best(found.new_values)
    if worse.outcome and (not extra or metric.is_worse(*bests)):
        return Judged(replace(found, outcome="regressed"), needs_full_pairs=is_split)
    if better.outcome:
        return Judged(replace(found, outcome="improved"))
    if worse.outcome is not False:
        obstacle = f"its {len(pairs)} pairs of processes disagree"
        wants = worse.wants if has_room else {}
        return Judged(replace(found, outcome="inconclusive"), wants, obstacle)
    # A gain that the pairs cannot agree on is no reason to fail, and is dropped once it trails.
    may_gain = has_room and better.outcome is None and better.total > 0
    return Judged(found, better.wants if may_gain else {})


def _more_for_noise(metric: Metric, pairs: Sequence[Pair]) -> int:
    """Serial pairs vote wrongly more often, if one side's own values differ by the limit."""
    sides = ([p.old for p in pairs if p.is_serial], [p.new for p in pairs if p.is_serial])
    ranked = (metric.best_first(values) for values in sides if values)
    return policy.NOISY_VOTES * any(metric.is_worse(each[0], each[-1]) for each in ranked)


def _summary(metric: Metric, pairs: Sequence[Pair]) -> Comparison:
    olds, news = [pair.old for pair in pairs], [pair.new for pair in pairs]
    old, new, bounds = median(olds), median(news), None
    if min(olds + news) > 0:
        ratios = sorted(pair.new / pair.old for pair in pairs)
        wild = max(len(ratios) - 3, 0) // 4
        new, bounds = old * median(ratios), (ratios[wild], ratios[-1 - wild])
    return Comparison(metric, old, new, "pass", "pairs", bounds, olds, news)


def on_a_budget(
    series: Series, budget: float, conditions: Conditions, options: GateOptions
) -> Judged:
    metric, now = series.metric, list(series.alone)
    ranked = metric.best_first(now)
    middle = ranked[len(now) // 2]
    found = Comparison(metric, budget, middle, "pass", "entry", None, [], now, is_budget=True)
    margin = conditions.busy_margin if metric.depends_on_machine_speed else 1
    each = [(_vote(metric, budget, value, margin), False) for value in now]
    votes = Votes(each, votes_for_red(metric, options))
    is_over = votes.outcome if options.confirms and not metric.exact else votes.total > 0 or None
    if is_over is False or not metric.is_worse(budget, ranked[-1] if options.confirms else middle):
        return Judged(found)
    if is_over:
        return Judged(replace(found, outcome="regressed"))
    has_room = options.confirms and len(now) < policy.MOST_PAIRS
    wants: Wants = {"process": votes.wants["pair"]} if has_room else {}
    obstacle = f"its {len(now)} processes disagree"
    return Judged(replace(found, outcome="inconclusive"), wants, obstacle)
