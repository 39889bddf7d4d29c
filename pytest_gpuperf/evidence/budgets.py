"""The limits that a test sets itself."""

from collections.abc import Iterator

from msgspec.structs import replace

from ..judge.inputs import Finding, Series
from ..model import Clock, Comparison, Metric, Variant
from ..units import amount
from . import kernels
from .evidence import Evidence


def checks(evidence: Evidence) -> Iterator[Series | Finding]:
    settings, new = evidence.settings, evidence.new

    def held_to(metric: Metric, budget: float) -> Series:
        return Series(metric, alone=evidence.values(metric, new), budget=budget, describe=_over)

    if settings.budget_s is not None:
        metric = replace(new.metric, floor=0) if new.metric else _median("median", new.clock)
        yield held_to(metric, settings.budget_s)
    if settings.memory_budget_bytes is not None and new.of("memory"):
        yield held_to(Metric("memory", "peak memory", unit="B"), settings.memory_budget_bytes)
    elif settings.memory_budget_bytes is not None:
        reason = f"it has a memory budget, but {new.backend} cannot report peak memory here"
        yield Finding("inconclusive", f"{reason}. Take the budget away", is_final=True)
    for name, most in settings.budgets:
        yield held_to(kernels.metric(name), most)
    if evidence.variant and evidence.variant.required_speedup:
        yield _speed_up(evidence, evidence.variant, evidence.variant.required_speedup)


def _speed_up(evidence: Evidence, variant: Variant, required: float) -> Series | Finding:
    if (reference := evidence.reference) is None:
        reason = f"it must beat {variant.reference!r}, which was not measured. Select that too"
        return Finding("inconclusive", reason)

    def describe(found: Comparison) -> str:
        speedup = required * found.old / found.new
        return f"{speedup:.2f}x as fast as {variant.reference!r}, and {required:g}x is required"

    new = evidence.new
    metric = _median("speed-up", new.beside(reference).clock)
    budget = reference.beside(new).typical / required
    return Series(metric, alone=evidence.values(metric, new), budget=budget, describe=describe)


def _median(title: str, clock: Clock) -> Metric:
    return Metric(f"{clock}.median", title, "latency", "s", clock=clock, statistic="median")


def _over(found: Comparison) -> str:
    now, most = (amount(value, found.metric.unit) for value in (found.new, found.old))
    side = "over" if found.metric.better == "lower" else "under"
    return f"{found.metric.title} {now} is {side} its budget of {most}"
