"""The checks beside latency. Each sees only the evidence, and says nothing if it has no say."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median_high

from ..arrays.precision import BITS, bits
from ..units import seconds, size
from . import deltas
from .evidence import Evidence, Terms
from .findings import CONFIRMING, Finding, can_retry, confirmed, is_loaded, undecided

# Summing in another order can multiply an error a few times; a narrower type, by thousands.
_ERROR_GROWTH = 20
_NEGLIGIBLE_ERROR = 1e-12


def outcome(evidence: Evidence, terms: Terms) -> Finding | None:
    if evidence.failure:
        return Finding("failed", evidence.failure, binding=True)
    if evidence.unmet_term:
        return Finding("regressed", evidence.unmet_term, binding=True)
    return None


def trust(evidence: Evidence, terms: Terms) -> Finding | None:
    """Premises without which not even a good figure means anything."""
    if question := evidence.doubt("unseen", "impossible"):
        return Finding("inconclusive", question, binding=True)
    if evidence.all_disturbed and (cause := evidence.doubt("busy", "tenant")):
        return Finding("inconclusive", cause, wants_more=can_retry(evidence, terms))
    return None


def recording(evidence: Evidence, terms: Terms) -> Finding | None:
    """An update needs its processes undisturbed, and twice as many if they are noisy."""
    if terms.mode != "update":
        return None
    if tracer := evidence.doubt("tracer"):
        return Finding("inconclusive", tracer, binding=True)
    has_room = evidence.processes + len(evidence.left_out) < 2 * terms.processes
    if evidence.processes < terms.processes:
        reason = str(evidence.left_out[-1]) if evidence.left_out else terms.exhausted
        return Finding("inconclusive", reason, True, has_room and can_retry(evidence, terms))
    new, settings = evidence.new, evidence.settings
    if new.processes < deltas.PROCESSES_THAT_SHOW_NOISE or "min" not in new.seconds[new.clock]:
        return None
    least = deltas.limit("min", min(new.seconds[new.clock]["min"]), settings)
    is_noisy = deltas.noise(new, new.clock, "min") > 2 * least
    return Finding("pass", wants_more=is_noisy and has_room and can_retry(evidence, terms))


def budget(evidence: Evidence, terms: Terms) -> Finding | None:
    budget_s, new = evidence.settings.budget_s, evidence.new
    if budget_s is None:
        return None
    medians = new.seconds[new.clock]["median"]
    reason = f"median {seconds(median_high(medians))} is over its budget of {seconds(budget_s)}"
    return _held_to(budget_s, medians, reason, evidence, terms)


def speedup(evidence: Evidence, terms: Terms) -> Finding | None:
    variant, reference, new = evidence.variant, evidence.reference, evidence.new
    if not variant or not variant.required_speedup:
        return None
    if reference is None:
        return Finding(
            "inconclusive",
            f"it must beat {variant.reference!r}, which was not measured. Select that too",
        )
    medians = new.seconds[new.clock]["median"]
    reason = (
        f"{reference.median_s / median_high(medians):.2f}x as fast as {variant.reference!r}, "
        f"and {variant.required_speedup:g}x is required"
    )
    return _held_to(reference.median_s / variant.required_speedup, medians, reason, evidence, terms)


def _held_to(
    most_s: float, medians: Sequence[float], reason: str, evidence: Evidence, terms: Terms
) -> Finding | None:
    """A limit of the test's own, which most processes must keep."""
    if median_high(medians) <= most_s:
        return None
    needed = CONFIRMING if terms.confirms else terms.processes
    may_be_load = is_loaded(evidence) and min(medians) < most_s * deltas.LOAD_MARGIN
    if evidence.processes >= needed and not may_be_load and not evidence.doubt("tracer"):
        return confirmed(evidence, reason, binding=True)
    return undecided(evidence, terms, reason, binding=True)


def memory(evidence: Evidence, terms: Terms) -> Finding | None:
    most, peaks = evidence.settings.memory_budget_bytes, evidence.new.watched.get("memory")
    if most is None:
        return None
    if not peaks:
        reason = (
            f"it has a memory budget, but {evidence.new.backend} cannot report peak memory here. "
            "Take the budget away"
        )
        return Finding("inconclusive", reason, binding=True)
    if median_high(peaks) <= most:
        return None
    reason = f"peak memory {size(median_high(peaks))} is over its budget of {size(most)}"
    return Finding("regressed", reason, binding=True)


def precision(evidence: Evidence, terms: Terms) -> Finding | None:
    """A result that became less precise is no free speed-up."""
    old, new = evidence.old, evidence.new
    if old is None or evidence.foreign:
        return None
    old_bits, new_bits = bits(old.dtype), bits(new.dtype)
    losses = []
    if (
        old_bits
        and new_bits
        and any(now < before for before, now in zip(old_bits, new_bits, strict=True))
    ):
        losses.append(f"its type went from {old.dtype} to {new.dtype}")
    if old.error is not None and new.error is not None and old.inputs == new.inputs:
        rounding = 2.0 ** -(old_bits[1] if old_bits and old_bits[1] > 1 else BITS["float32"])
        if new.error > _ERROR_GROWTH * max(old.error, rounding, _NEGLIGIBLE_ERROR):
            losses.append(f"its error rose from {old.error:.1e} to {new.error:.1e}")
    if losses:
        lost = Finding("regressed", f"the result is less precise: {', and '.join(losses)}")
        return replace(lost, outdates=lost.reason)
    if old_bits and new_bits and new_bits != old_bits:
        return Finding("pass", outdates=f"its type went from {old.dtype} to {new.dtype}")
    return None
