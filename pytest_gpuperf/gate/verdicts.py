"""From a timer's measurements, one per process, to a verdict against a baseline entry."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from msgspec.structs import replace

from ..records import Entry, Hardware, Measurement, Result, Trial
from ..units import count, seconds, size
from . import comparison, limits
from .comparison import Delta

# Processes beyond the needed number that may be spent on waiting out throttling or a tenant.
RETRIES = 2


@dataclass(frozen=True)
class Judgement:
    """The result as things stand, and whether one more fresh process could change it."""

    result: Result
    wants_more: bool = False


def doubts(measurement: Measurement, *kinds: str) -> list[str]:
    return [doubt.text for doubt in measurement.doubts if not kinds or doubt.kind in kinds]


def unjudged(trial: Trial, measurements: Sequence[Measurement]) -> Result:
    """The timer's figures, with nothing to compare them to."""
    first = measurements[0]
    trusted = [m for m in measurements if not m.doubts]
    entry = comparison.entry_of(trial, trusted or measurements)
    return Result(
        id=trial.id,
        timer=first.timer,
        backend=first.backend,
        verdict="new",
        reason="no baseline entry",
        clock=entry.clock,
        median_s=entry.median_s,
        now_s=median(entry.seconds[entry.clock]["min"]),
        first_call_s=first.first_call_s,
        error=trial.error,
        notes=first.notes + doubts(first),
        tolerance=first.settings.tolerance,
        floor_s=first.settings.floor_s,
        processes=len(measurements),
        path=trial.path,
        line=trial.line,
        variant=trial.variants.get(first.timer),
        hardware=first.hardware,
        entry=entry if trusted else None,
        measurement=first,
    )


def showing(result: Result, delta: Delta, **changes: Any) -> Result:
    figures = {
        "clock": delta.clock,
        "statistic": delta.statistic,
        "baseline_s": delta.baseline_s,
        "now_s": delta.now_s,
        "ratio": delta.ratio,
        "limit": delta.limit,
        "reason": "",
    }
    return replace(result, **figures | changes)


def compared(result: Result, now: Entry, base: Entry, recorded_on: Hardware) -> Result:
    """`result` with the verdict that the figures of `now` earn, taken at face value."""
    if recorded_on.cpu != result.hardware.cpu:
        base = comparison.without_host(base)
    terms = (base, now, result.tolerance, result.floor_s)
    found = comparison.deltas(*terms)
    if base.imported or not comparison.same_hardware(recorded_on, result.hardware, now.clock):
        reason = "its entry was " + (
            "imported, not measured by this test" if base.imported else f"recorded on {recorded_on}"
        )
        shown = Delta(now.clock, "median", base.median_s, now.median_s, 0)
        return showing(result, shown, verdict="reference", reason=reason, limit=None)
    if reason := comparison.mismatch(base, now) or ("" if found else "work left the device clock"):
        return replace(result, verdict="incomparable", reason=reason)

    delta = comparison.deciding(found)
    notes = list(result.notes)
    if found[0].clock != now.clock:
        notes.append("compared on the host clock: part of the work is, or was, off the device's")
    result = showing(result, delta, notes=notes, noisy=limits.too_noisy(base, *terms[2:]))
    if delta.slower:
        notes = notes + comparison.slower_layers(base, now)
        return replace(result, verdict="regressed", reason=str(delta), notes=notes)
    # A lucky process is no improvement: it must beat every recorded one, and not just at best.
    fastest_recorded_s = min(base.seconds[delta.clock][delta.statistic])
    improved = (
        comparison.deltas(*terms, pick=comparison.harshest)[0].faster
        and delta.now_s * (1 + result.tolerance) < fastest_recorded_s
        and all(other.ratio < 1 for other in found if other.statistic == "median")
    )
    return replace(result, verdict="improved" if improved else "pass")


def on_own_terms(result: Result, measurements: Sequence[Measurement]) -> Result:
    """Apply what holds whatever the baseline says: the budgets, and physics."""
    first = measurements[0]
    budget_s, memory_budget = first.settings.budget_s, first.settings.memory_budget_bytes
    best_s = min(m.median_s for m in measurements)
    peak = min((m.peak_memory_bytes or 0) for m in measurements)
    broken = replace(result, verdict="regressed", binding=True, entry=None)
    if impossible := doubts(first, "impossible"):
        return replace(broken, verdict="inconclusive", reason=impossible[0])
    if memory_budget is not None and peak > memory_budget:
        reason = f"peak memory {size(peak)} is over its budget of {size(memory_budget)}"
        return replace(broken, reason=reason)
    if budget_s is not None and best_s > budget_s:
        reason = f"median {seconds(best_s)} is over its budget of {seconds(budget_s)}"
        return replace(broken, reason=reason)
    if memory_budget is not None and first.peak_memory_bytes is None:
        reason = f"it has a memory budget, but {first.backend} cannot report peak memory here"
        if result.verdict not in ("regressed", "incomparable"):
            return replace(broken, verdict="inconclusive", reason=reason)
    return result


def confirmed(result: Result, measurements: Sequence[Measurement], needed: int) -> Judgement:
    """Let a slowdown stand only once `needed` sound processes have shown it."""
    if result.verdict != "regressed":
        return Judgement(result)
    if traced := doubts(measurements[0], "tracer"):
        return Judgement(_inconclusive(result, traced[0]))
    # Drift is no excuse here: if it returns in fresh processes, it belongs to the code.
    disturbances = [found[0] for m in measurements if (found := doubts(m, "throttling", "tenant"))]
    if len(measurements) - len(disturbances) >= needed:
        where = count(len(measurements), "process", "processes")
        return Judgement(replace(result, reason=f"{result.reason}, over {where}"))
    cause = next(iter(disturbances + doubts(measurements[0])), "not confirmed in fresh processes")
    return Judgement(_inconclusive(result, cause), wants_more=len(disturbances) <= RETRIES)


def _inconclusive(result: Result, cause: str) -> Result:
    return replace(result, verdict="inconclusive", reason=f"{result.reason}, but {cause}")


def against_entry(
    trial: Trial, measurements: Sequence[Measurement], base: Entry | None, recorded_on: Hardware
) -> Result:
    result = unjudged(trial, measurements)
    if base is not None:
        result = compared(result, comparison.entry_of(trial, measurements), base, recorded_on)
    return on_own_terms(result, measurements)


def recorded(result: Result, measurements: Sequence[Measurement], processes: int) -> Judgement:
    """An update needs `processes` trusted measurements, and twice as many if they are noisy."""
    first = measurements[0]
    untrusted = replace(result, verdict="inconclusive", binding=True, entry=None)
    if hopeless := doubts(first, "tracer", "impossible"):
        return Judgement(replace(untrusted, reason=hopeless[0]))
    can_go_on = len(measurements) < 2 * processes
    if result.binding:
        return confirmed(result, measurements, processes)
    if sum(not m.doubts for m in measurements) < processes:
        causes = [text for m in measurements for text in doubts(m)]
        reason = causes[-1] if causes else "the recording was not finished"
        return Judgement(replace(untrusted, reason=reason), can_go_on)
    assert result.entry is not None
    noisy = limits.too_noisy(result.entry, result.tolerance, result.floor_s)
    worth_more = limits.too_noisy(result.entry, 2 * result.tolerance, result.floor_s)
    knows_noise = processes >= limits.MIN_PROCESSES_FOR_NOISE
    return Judgement(replace(result, noisy=noisy), worth_more and knows_noise and can_go_on)
