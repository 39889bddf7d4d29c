"""A timer's latencies, or a figure, as one finding, and what it means if both sides moved."""

from dataclasses import replace

from msgspec import structs

from .. import policy
from ..model import Comparison, Entry, Metric
from ..units import amount
from . import metrics, premises, rule
from .evidence import Evidence, Terms
from .premises import Finding
from .rule import Judged

_BAD = {"latency": "slow", "figure": "bad"}
_OFF_THE_CLOCK = "its work left the device clock, or began to wait for the host"


def best_values(evidence: Evidence, lead: Metric) -> tuple[float, float] | None:
    """The entry's and today's, in any process. Of a timer, they are its fastest calls."""
    metric = Metric.of_latency(lead.clock, "min") if lead.clock else lead
    today = [evidence.new, *([evidence.sides.new] if evidence.sides else [])]
    recorded = metric.best_first(evidence.values(metric, evidence.entry))
    now = metric.best_first([value for side in today for value in evidence.values(metric, side)])
    return (recorded[0], now[0]) if recorded and now else None


def shift_of(evidence: Evidence, lead: Metric) -> float:
    then, now = best_values(evidence, lead) or (1, 1)
    return now / then if then * now > 0 else 1.0


def judge(evidence: Evidence, old: Entry, terms: Terms) -> list[Judged]:
    """Of each latency, the steadiest first."""
    found = [
        rule.compare(metric, evidence, terms, leads=number == 0)
        for number, metric in enumerate(metrics.leading(evidence, old))
        if not evidence.sides or evidence.pairs(metric)
    ]
    if not (found and evidence.sides and evidence.entry):
        return found
    if any(judged.comparison.outcome in ("regressed", "inconclusive") for judged in found):
        return found
    lead, metric = found[0].comparison, found[0].comparison.metric
    then, now = best_values(evidence, metric) or (0, 0)
    if metric.exact or not metric.is_worse(then, now):
        return found
    if evidence.changed_software:
        why = f"the old code is as {_BAD[metric.kind]} since {', '.join(evidence.changed_software)}"
        return judge(replace(evidence, sides=None, no_pairs=why), old, terms)
    excuse = policy.UNEXPLAINED * evidence.slowness * (policy.LOAD_MARGIN if evidence.load else 1)
    is_noisy = evidence.feels_the_machine(metric)
    if is_noisy and not structs.replace(metric, tolerance=0, floor=0).is_worse(then, now, excuse):
        return found
    obstacle = (
        f"old and new code are both far from the entry ({amount(then, metric.unit)} -> "
        f"{amount(now, metric.unit)}), which the probes do not explain. Look for a changed system "
        "library, setting or data file"
    )
    has_room = is_noisy and len(lead.new_values) < policy.MOST_PAIRS
    unsure = structs.replace(lead, outcome="inconclusive")
    return [Judged(unsure, "pair" if has_room else None, obstacle), *found[1:]]


def most_telling(found: list[Judged]) -> Judged:
    """The steadiest of the worst, unless the host lost far more than the device's clock saw."""
    for outcome in ("regressed", "inconclusive"):
        if worst := [judged for judged in found if judged.comparison.outcome == outcome]:
            first, last = worst[0].comparison, worst[-1].comparison
            is_on_host = last.metric.clock != first.metric.clock and last.new - last.old > 3 * (
                first.new - first.old
            )
            return worst[-1] if is_on_host else worst[0]
    return found[0]


def why_not_judged(evidence: Evidence) -> Finding | None:
    """None if the latencies can be compared."""
    old, new = evidence.old, evidence.new
    if old is None:
        return (
            Finding("inconclusive", evidence.no_pairs)
            if evidence.no_pairs
            else Finding("new", evidence.no_old)
        )
    # Against a ref, a changed model is the change under test, like changed code.
    mismatch = premises.mismatch(old, new, judges_model=evidence.entry is None)
    metric = new.metric or Metric.of_latency(new.clock, "median")
    is_alike = premises.unit_of(old) == premises.unit_of(new)
    shown = Comparison(metric, old.typical, new.typical) if is_alike else None
    if reason := premises.why_foreign(evidence):
        # The verdict hides a change of inputs or method, which still matters to a reader.
        note = "" if old.imported or new.imported else mismatch
        return Finding("reference", reason, note=note, outdates="was imported", comparison=shown)
    if reason := mismatch or ("" if metrics.leading(evidence, old) else _OFF_THE_CLOCK):
        return Finding("incomparable", reason, outdates=reason, comparison=shown)
    return None
