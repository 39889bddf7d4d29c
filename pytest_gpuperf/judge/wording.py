"""A comparison in words: what is wrong, how that was shown, and what a reader should know."""

from collections.abc import Iterator

from .. import policy
from ..model import busy
from ..units import change, count
from .inputs import Conditions, GateOptions, Judged, Series

_CACHED = "ten times as fast or more: check that no cache is answering the repeated call"
_FULL_PAIRS = (
    "only pairs that run just as this run did show it, so it may depend on the tests before it, "
    "on page faults, or on calls that come seldom"
)


def reason(judged: Judged, series: Series, conditions: Conditions, options: GateOptions) -> str:
    found = judged.comparison
    if found.outcome == "inconclusive":
        return f"{series.describe(found)}, but {_obstacle(judged, conditions, options)}"
    if found.outcome != "regressed":
        return ""
    paired = found.judged_by == "pairs"
    nouns = ("pair of processes", "pairs of processes") if paired else ("process", "processes")
    where = "" if found.metric.exact else f", over {count(len(found.new_values), *nouns)}"
    return series.describe(found) + where


def _obstacle(judged: Judged, conditions: Conditions, options: GateOptions) -> str:
    if disturbance := conditions.doubt(lambda d: d.is_disturbance or d.kind == "tracer"):
        return disturbance
    if judged.comparison.metric.profiled and conditions.profile_failure:
        return conditions.profile_failure
    if judged.wants and options.exhausted:
        return options.exhausted
    if conditions.busy_share:
        return str(busy(conditions.busy_share))
    return judged.obstacle or "it could not be measured again"


def why_by_entry(judged: Judged, options: GateOptions) -> str:
    is_worth_saying = judged.comparison.metric.leads or judged.comparison.outcome != "pass"
    since = judged.by_entry_since if options.is_live and is_worth_saying else ""
    return since and f"judged by its entry alone, since {since}"


def notes(lead: Judged, conditions: Conditions) -> Iterator[str]:
    """On the figure that the report shows."""
    shown, metric, ratio = lead.comparison, lead.comparison.metric, lead.comparison.ratio or 1
    if lead.needs_full_pairs:
        yield _FULL_PAIRS
    if shown.outcome == "improved" and metric.clock and ratio <= 1 / policy.SUSPICIOUS_GAIN:
        yield _CACHED
    if shown.outcome == "pass" and not metric.exact and metric.is_better(shown.old, shown.new):
        why = "too few of its processes beat the entry's best, or its mean did not fall"
        if shown.judged_by == "pairs":
            why = "its pairs disagree, or its mean did not fall"
        elif conditions.machine_is_faster:
            why = "the machine is faster too"
        yield f"it reads {change(ratio)}, but is not `improved`: {why}"
