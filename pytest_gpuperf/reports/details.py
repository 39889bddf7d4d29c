"""What the page draws when a result is opened."""

from typing import Any

import msgspec

from ..causes import profiles
from ..model import SHARES, Result
from ..units import seconds
from . import columns, rows, table

_PARTS = 10
_TIMES = {"first": "time to the first token", "gap": "gap between tokens"}


def of_processes(result: Result) -> dict[str, Any] | None:
    """The very figure that decided, in each process of both sides."""
    if result.verdict == "failed":
        return None
    if (found := result.deciding) is None:
        alone = result.new_seconds.get(result.clock, {}).get(result.statistic or "median", [])
        sides = [[alone or [result.value], result.value]]
        return {"figure": table.figure_of(result), "unit": result.unit, "sides": sides}
    metric, limit = found.metric, None
    if found.judged_by:
        margin = 0 if found.is_budget else metric.margin(found.old)
        limit = found.old + (margin if metric.better == "lower" else -margin)
    sides = [[found.new_values or [found.new], found.new], [found.old_values, found.old]]
    return {
        "figure": table.figure_of(result) if found is result.shown else metric.title,
        "unit": metric.unit,
        "sides": sides[:1] if found.is_budget else sides,
        "tookTurns": found.judged_by == "pairs",
        "interval": found.interval and [found.old * end for end in found.interval],
        "limit": limit,
        "limitText": "budget" if found.is_budget else f"limit {metric.sign}{found.limit_text}",
    }


def of_comparisons(result: Result) -> list[tuple[str, ...]]:
    """Every metric that was compared, whether it decides or only explains."""
    cells = [
        {"metric": found.metric.title}
        | rows.figures(found)
        | {"interval": "", "by": "", "outcome": found.outcome if found.judged_by else ""}
        for found in result.comparisons
    ]
    is_news = len(cells) > 1 and result.verdict != "failed"
    return list(zip(*columns.filled(cells).values(), strict=True)) if is_news else []


def of_requests(result: Result) -> dict[str, Any] | None:
    """Both sides' times at each share of a load's requests, first tokens or gaps."""
    measured = result.measured
    if measured is None or not measured.distribution_s:
        return None
    what = _TIMES.get(result.timer.rpartition(".")[2].partition("_")[0], "time of a request")
    old, new = result.old_distribution_s, measured.distribution_s
    return {"what": what, "shares": SHARES, "old": old, "new": new}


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
    if result.verdict == "failed":
        return {"facts": []}
    facts = {"back end": result.backend, "clock": result.clock, "processes": str(result.processes)}
    if result.error is not None:
        facts["error"] = f"{result.error:.1e}"
    facts |= {name: text for name, text in columns.details(result).items() if text}
    facts.pop("median", None)  # the chart of the processes has the figure that decided
    if (first := result.measurement) is None or first.metric:
        facts.pop("clock")
        return {"facts": list(facts.items())}
    facts["samples"] = str(first.samples)
    return {
        "facts": list(facts.items()),
        "clock": first.clock,
        "ranks": first.ranks_s,
        "warmup": first.warmup_s,
        "samples": first.samples_s,
        "telemetry": msgspec.to_builtins(first.telemetry),
    }
