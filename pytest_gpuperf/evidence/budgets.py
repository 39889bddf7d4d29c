"""The limits that a test sets itself."""

from collections.abc import Iterator

from msgspec.structs import replace

from ..judge.inputs import Finding, Series
from ..model import Comparison, Metric
from ..units import amount
from . import kernels
from .evidence import Evidence


def checks(evidence: Evidence) -> Iterator[Series | Finding]:
    settings, new = evidence.settings, evidence.new

    def held_to(metric: Metric, budget: float) -> Series:
        return Series(metric, alone=evidence.values(metric, new), budget=budget, describe=_over)

    if settings.budget_s is not None:
        title = new.metric.title if new.metric else "median"
        yield held_to(replace(new.main_metric, title=title, floor=0), settings.budget_s)
    if settings.memory_budget_bytes is not None and new.of("memory"):
        yield held_to(Metric("memory", "peak memory", unit="B"), settings.memory_budget_bytes)
    elif settings.memory_budget_bytes is not None:
        reason = f"it has a memory budget, but {new.backend} cannot report peak memory here"
        yield Finding("inconclusive", f"{reason}. Take the budget away", is_final=True)
    for name, most in settings.budgets:
        yield held_to(kernels.metric(name), most)


def _over(found: Comparison) -> str:
    now, most = (amount(value, found.metric.unit) for value in (found.new, found.old))
    side = "over" if found.metric.better == "lower" else "under"
    return f"{found.metric.title} {now} is {side} its budget of {most}"
