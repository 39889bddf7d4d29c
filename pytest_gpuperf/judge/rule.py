"""The one rule for every metric: the entry screens, valid pairs settle, and else the entry does."""

from collections.abc import Sequence

from msgspec.structs import replace

from .. import policy
from ..model import Comparison, Metric, Outcome
from ..units import amount
from . import entry, vote
from .inputs import Conditions, GateOptions, Judged, Series, Wants


def judge(series: Series, conditions: Conditions, options: GateOptions) -> Judged:
    metric = series.metric
    if series.budget is not None:
        return vote.on_a_budget(series, series.budget, conditions, options)
    if series.is_speed_up:
        judged = vote.by_pairs(series, options)
        more: Wants = {"variants": max(judged.wants.values())} if judged.wants else {}
        return Judged(replace(judged.comparison, is_budget=True), more, judged.obstacle)
    if metric.exact:
        return _by_one_reading(series, conditions, options)
    if series.pairs:
        paired = vote.by_pairs(series, options)
        return _if_valid(paired, series, conditions, options) if series.recorded else paired
    found = entry.screen(series, options)
    if found.outcome == "pass" and not _may_be_hidden(found, series, conditions):
        return Judged(found)
    unsure = replace(found, outcome="inconclusive")
    if _has_no_noise(series):
        if options.confirms and len(series.alone) == 1:  # it may have some now
            return Judged(unsure, {"process": 1})
        return Judged(_exactly(series, series.recorded, series.alone))
    if options.is_live and series.can_pair:
        is_far = metric.is_worse(found.old, found.new, policy.FAR)
        count = vote.votes_for_red(metric, options) if is_far else policy.GREEN_VOTES
        return Judged(unsure, vote.first_pairs(count))
    judged = entry.by_entry(series, conditions, options)
    return replace(judged, by_entry_since=conditions.no_pairs)


def _may_be_hidden(found: Comparison, series: Series, conditions: Conditions) -> bool:
    """By a faster machine. No such gain could take a result past a floor that is far above it."""
    metric = series.metric
    feels_it = metric.depends_on_machine_speed and (series.is_lead or series.paired_metric)
    if not (feels_it and conditions.machine_is_faster):
        return False
    gain = policy.UNEXPLAINED * max(max(then) / min(now) for then, now in conditions.probes)
    return metric.is_worse(found.old, found.new, 1 / gain)


def _has_no_noise(series: Series) -> bool:
    is_known = len(series.recorded) >= policy.PROCESSES_THAT_SHOW_NOISE
    is_alike = len({*series.recorded}) == len({*series.alone}) == 1
    return is_known and is_alike and not series.metric.depends_on_machine_speed


def _exactly(series: Series, olds: Sequence[float], news: Sequence[float]) -> Comparison:
    metric = series.metric
    old, new = metric.best_first(olds)[-1], metric.best(news)
    outcome: Outcome = "improved" if series.is_lead and metric.is_better(old, new) else "pass"
    outcome = "regressed" if metric.is_worse(old, new) else outcome
    bounds = (new / old, new / old) if min(old, new) > 0 and not metric.exact else None
    return Comparison(metric, old, new, outcome, "entry", bounds, list(olds), list(news))


def _by_one_reading(series: Series, conditions: Conditions, options: GateOptions) -> Judged:
    if conditions.stale:
        series = replace(series, is_lead=False)
    if series.pairs and (conditions.stale or not series.recorded):
        olds, news = [pair.old for pair in series.pairs], [pair.new for pair in series.pairs]
        return Judged(replace(_exactly(series, olds, news), judged_by="pairs"))
    found = _exactly(series, series.recorded, series.alone)
    if found.outcome == "pass" or not conditions.stale:
        return Judged(found)
    wants = vote.first_pairs(1) if options.confirms and series.can_pair else {}
    obstacle = f"{conditions.stale}. Record it anew"
    return Judged(replace(found, outcome="inconclusive"), wants, obstacle)


def _if_valid(
    paired: Judged, series: Series, conditions: Conditions, options: GateOptions
) -> Judged:
    """Two sides also agree when the old one has the slowdown too, or does less than it did."""
    metric, outcome = series.metric, paired.comparison.outcome
    if why := _why_no_old_side(series, conditions):
        judged = entry.by_entry(series, conditions, options, slack=policy.UNEXPLAINED)
        return replace(judged, by_entry_since=why)
    if outcome in ("regressed", "inconclusive"):
        return paired
    if conditions.stand_in or not metric.depends_on_machine_speed:
        olds = [pair.old for pair in series.sides if pair.is_full] or [series.sides[0].old]
        then, now = entry.typical(metric, series.recorded), metric.best(olds)
        if not metric.is_worse(then, now):
            return paired
        judged = entry.by_entry(series, conditions, options)
        if judged.comparison.outcome == "pass" and not judged.wants and outcome == "pass":
            return paired
        cause = conditions.stand_in or "no machine's speed explains such a figure"
        why = f"the old code too is off the entry ({_from_to(metric, then, now)}), and {cause}"
        return replace(judged, by_entry_since=why)
    then, now = metric.best(series.recorded), metric.best(series.reproduced)
    factor = policy.UNEXPLAINED * conditions.slowness * conditions.busy_margin
    if not (series.is_lead and _is_far_worse(metric, then, now, factor)):
        return paired
    obstacle = (
        f"old and new code are both far from the entry ({_from_to(metric, then, now)}), which the "
        "probes do not explain. Look for a changed system library, setting or data file"
    )
    wants: Wants = {"full pair": len(series.sides)} if len(series.sides) < policy.MOST_PAIRS else {}
    return Judged(replace(paired.comparison, outcome="inconclusive"), wants, obstacle)


def _why_no_old_side(series: Series, conditions: Conditions) -> str:
    """It is none if it is far from its own entry, in a way that the new side is not."""
    metric, sides = series.metric, series.sides
    if len(sides) < policy.GREEN_VOTES or not any(pair.is_full for pair in sides):
        return ""
    ranked, far = metric.best_first(series.recorded), policy.UNEXPLAINED
    slow = far * conditions.slowness
    does_more = all(
        _is_far_worse(metric, ranked[-1], old, slow) and metric.is_better(old, new)
        for old, new, *_ in sides
    )
    does_less = not conditions.machine_is_faster and all(
        _is_far_worse(metric, old, ranked[0], far) and _is_far_worse(metric, old, new, far)
        for old, new, *_ in sides
    )
    if not (does_more or does_less):
        return ""
    figures = _from_to(metric, entry.typical(metric, ranked), sides[0].old)
    return (
        f"the old code is far from its own entry ({figures}). It may lack a generated file, which "
        "the ini key gpuperf_build can make"
    )


def _is_far_worse(metric: Metric, old: float, new: float, factor: float) -> bool:
    return metric.is_worse(old, new) and replace(metric, tolerance=0).is_worse(old, new, factor)


def _from_to(metric: Metric, then: float, now: float) -> str:
    return f"{amount(then, metric.unit)} -> {amount(now, metric.unit)}"
