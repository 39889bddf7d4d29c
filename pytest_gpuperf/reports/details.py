"""What the page draws when a result is opened."""

from typing import Any

import msgspec

from ..causes import profiles
from ..model import SHARES, Result
from ..units import seconds
from . import columns, table

_PARTS = 10


def of_processes(result: Result) -> dict[str, Any]:
    """The very figure that decided, in each process of both sides."""
    shown = result.shown
    alone = result.new_seconds.get(result.clock, {}).get(result.statistic or "median", [])
    sides = (shown.old_values, shown.new_values) if shown else ([], alone)
    old, new = ([float(f"{value:.5g}") for value in side] for side in sides)
    before, ends, limit = result.baseline_value, result.ratio_interval, None
    if shown and shown.judged_by:
        margin = shown.metric.margin(shown.old)
        limit = shown.old + (margin if result.better == "lower" else -margin)
    return {
        "figure": table.figure_of(result),
        "old": old,
        "new": new or [result.value],
        "before": before,
        "interval": [before * end for end in ends] if before and ends else None,
        "limit": limit,
    }


def of_requests(result: Result) -> dict[str, Any] | None:
    """Both sides' times at each share of a load's requests."""
    measured = result.measured
    if measured is None or not measured.distribution_s:
        return None
    return {"shares": SHARES, "old": result.old_distribution_s, "new": measured.distribution_s}


def of_profiles(result: Result) -> list[tuple[str, float | None, float, str]]:
    """Each part's name, its time before and now, and what changed."""
    old, new = result.old_profile, result.profile
    if new is None:
        return []
    if old is None:
        longest = profiles.longest(new, result.typical)[:_PARTS]
        return [(name, None, part.seconds, part.detail) for name, part in longest]
    sides = (old, result.baseline_s or result.value), (new, result.value)
    shown = {name for side in sides for name, _ in profiles.longest(*side)}
    changes = [
        change
        for change in profiles.changes(old, new)
        if change.name in shown or any(change.name in cause for cause in result.causes)
    ]
    changes.sort(key=lambda change: -abs(change.added_s))
    return [(c.name, c.old.seconds, c.new.seconds, str(c)) for c in changes[:_PARTS]]


def about_profiles(result: Result) -> str:
    """Why the parts need not add up to the figure that was judged."""
    if (new := result.profile) is None:
        return ""
    sides = [(result.old_profile, result.baseline_s), (new, result.now_s)]
    known = [(profile, judged_s) for profile, judged_s in sides if profile and judged_s]
    totals = (sum(part.seconds for _, part in profiles.longest(*side)) for side in known)
    return (
        f"These parts add up to {' and '.join(map(seconds, totals))}, where the timer read "
        f"{' and '.join(seconds(judged_s) for _, judged_s in known)}. A profile is taken in "
        "another process, under a profiler that slows it and sees only some of the work. It shows "
        "where the time goes, and decides nothing."
    )


def of_first_process(result: Result) -> dict[str, Any]:
    facts = {"back end": result.backend, "clock": result.clock, "processes": str(result.processes)}
    if result.error is not None:
        facts["error"] = f"{result.error:.1e}"
    facts |= {name: text for name, (text,) in columns.details([result]).items() if text}
    facts.pop("median", None)  # the chart of the processes has the figure that decided
    if (first := result.measurement) is None or first.metric:
        facts.pop("clock")
        return {"facts": list(facts.items())}
    facts["samples"] = str(first.samples)
    return {
        "facts": list(facts.items()),
        "clock": first.clock,
        "warmup": first.warmup_s,
        "samples": first.samples_s,
        "telemetry": msgspec.to_builtins(first.telemetry),
    }
