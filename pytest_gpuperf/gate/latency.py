"""A timer's latencies as one finding, and what it means if old and new code moved together."""

from dataclasses import replace

from msgspec import structs

from .. import policy
from ..records import Comparison, Entry, Metric
from ..units import change
from . import metrics, premises, rule
from .evidence import Evidence, Terms
from .premises import Finding
from .rule import Judged

_OFF_THE_CLOCK = "its work left the device clock, or began to wait for the host"


def shift_of(evidence: Evidence, clock_metric: Metric) -> float:
    """Today's fastest call in any process, over the entry's."""
    assert clock_metric.clock
    fastest = Metric.of_latency(clock_metric.clock, "min")
    today = [evidence.new, *([evidence.sides.new] if evidence.sides else [])]
    recorded = evidence.values(fastest, evidence.entry)
    now = [seconds for side in today for seconds in evidence.values(fastest, side)]
    return min(now) / min(recorded) if recorded and now else 1.0


def judge(evidence: Evidence, old: Entry, terms: Terms) -> list[Judged]:
    """Of each latency, the steadiest first."""
    found = [
        rule.compare(metric, evidence, terms, leads=number == 0)
        for number, metric in enumerate(metrics.latencies(evidence, old))
        if not evidence.sides or evidence.pairs(metric)
    ]
    if not (found and evidence.sides and evidence.entry):
        return found
    if any(judged.comparison.outcome in ("regressed", "inconclusive") for judged in found):
        return found
    lead, shift = found[0].comparison, shift_of(evidence, found[0].comparison.metric)
    if evidence.changed_software and lead.metric.is_worse(lead.old, lead.old * shift):
        why = f"the old code is as slow since {', '.join(evidence.changed_software)}"
        return judge(replace(evidence, sides=None, no_pairs=why), old, terms)
    excuse = policy.UNEXPLAINED * evidence.slowness * (policy.LOAD_MARGIN if evidence.load else 1)
    if shift > excuse and lead.metric.is_worse(lead.old, lead.old * shift):
        obstacle = (
            f"old and new code are both {change(shift)} from the entry, which the probes do not "
            "explain. Look for a changed system library, setting or data file"
        )
        has_room = len(lead.new_values) < policy.MOST_PAIRS
        unsure = structs.replace(lead, outcome="inconclusive")
        return [Judged(unsure, "pair" if has_room else None, obstacle), *found[1:]]
    return found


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
    shown = Comparison(Metric.of_latency(new.clock, "median"), old.median_s, new.median_s)
    if reason := premises.why_foreign(evidence):
        # The verdict hides a change of inputs or method, which still matters to a reader.
        note = "" if old.imported or new.imported else mismatch
        return Finding("reference", reason, note=note, outdates="was imported", comparison=shown)
    if reason := mismatch or ("" if metrics.latencies(evidence, old) else _OFF_THE_CLOCK):
        return Finding("incomparable", reason, outdates=reason, comparison=shown)
    return None
