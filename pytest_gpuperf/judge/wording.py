"""A comparison in words: what is wrong, how that was shown, and what a reader should know."""

from collections.abc import Iterator

from .. import policy
from ..causes import profiles
from ..model import KERNEL_FIGURES, Comparison, Entry, busy
from ..units import amount, change, count
from .evidence import Evidence, Terms
from .rule import Judged

_MOVED = (
    "compared on the host clock: part of the work is, or was, off the device's. "
    "See where with --gpuperf-profile"
)
_CACHED = "ten times as fast or more: check that no cache is answering the repeated call"
_OTHER_MODEL = (
    "the model or its options changed, and are judged like code. Check that you meant that"
)


def reason(judged: Judged, evidence: Evidence, terms: Terms) -> str:
    found = judged.comparison
    if found.outcome == "inconclusive":
        return f"{_statement(found, evidence)}, but {_obstacle(judged, evidence, terms)}"
    if found.outcome != "regressed":
        return ""
    number = len(found.new_values)
    if found.judged_by == "pairs":
        where = count(number, "pair of processes", "pairs of processes")
    else:
        where = count(number, "process", "processes")
    return _statement(found, evidence) + ("" if found.metric.exact else f", over {where}")


def _statement(found: Comparison, evidence: Evidence) -> str:
    metric, old, new, variant = found.metric, evidence.old, evidence.new, evidence.variant
    if metric.title == "speed-up" and variant and variant.required_speedup:
        speedup = variant.required_speedup * found.old / found.new
        required = f"{variant.required_speedup:g}x is required"
        return f"{speedup:.2f}x as fast as {variant.reference!r}, and {required}"
    if found.binding:
        now, most = (amount(value, metric.unit) for value in (found.new, found.old))
        side = "over" if metric.better == "lower" else "under"
        return f"{metric.title} {now} is {side} its budget of {most}"
    if metric.kind == "precision" and old:
        loss = f"type went from {old.dtype} to {new.dtype}"
        if metric.name == "error":
            loss = f"error rose from {found.old:.1e} to {found.new:.1e}"
        return f"the result is less precise: its {loss}"
    if metric.about:
        old = evidence.sides.old if evidence.sides else old
        blocks = f"{found.old:g} -> {found.new:g} {metric.unit} {metric.about}"
        return ": ".join(filter(None, [changed_on_the_chip(old or new, new), blocks]))
    return str(found) + profiles.what_was_added(
        metric.name, old.profile if old else None, new.profile
    )


def changed_on_the_chip(old: Entry, new: Entry) -> str:
    """Of a kernel, such as `registers 64 -> 72`."""
    return ", ".join(
        f"{name} " + " -> ".join(amount(e.of(name)[0], KERNEL_FIGURES[name]) for e in (old, new))
        for name in ("registers", "shared memory")
        if old.of(name) and new.of(name) and old.of(name)[0] != new.of(name)[0]
    )


def _obstacle(judged: Judged, evidence: Evidence, terms: Terms) -> str:
    if disturbance := evidence.doubt("tracer", "throttling", "tenant", "busy"):
        return disturbance
    if judged.comparison.metric.profiled and evidence.profile_failure:
        return evidence.profile_failure
    if judged.wants and terms.exhausted:
        return terms.exhausted
    if evidence.load:
        return str(busy(evidence.load))
    return judged.obstacle or "it could not be measured again"


def notes(shown: Comparison, evidence: Evidence, terms: Terms) -> Iterator[str]:
    """On the latency that the report shows."""
    old, ratio = evidence.old, shown.ratio or 1
    if shown.metric.clock not in (None, evidence.new.clock):
        yield _MOVED
    if old and old.model != evidence.new.model:
        yield _OTHER_MODEL
    if shown.outcome == "improved" and shown.metric.clock and ratio <= 1 / policy.SUSPICIOUS_GAIN:
        yield _CACHED
    if shown.judged_by == "entry" and evidence.no_pairs and terms.is_live:
        yield f"judged by its entry alone, since {evidence.no_pairs}"
    if (
        shown.outcome == "pass"
        and not shown.metric.exact
        and shown.metric.is_better(shown.old, shown.new)
    ):
        yield f"it reads {change(ratio)}, but is not `improved`: {_why_no_gain(shown, evidence)}"


def _why_no_gain(shown: Comparison, evidence: Evidence) -> str:
    if shown.judged_by == "pairs":
        return "its pairs disagree, or its mean did not fall"
    if evidence.machine_is_faster:
        return "the machine is faster too"
    return "too few of its processes beat the entry's best, or its mean did not fall"
