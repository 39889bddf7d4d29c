"""What the page draws when a result is opened."""

import math
from typing import Any

import msgspec

from ..causes import profiles
from ..model import SHARES, Result
from ..units import seconds
from . import columns, rows, table

Json = dict[str, Any]
_PARTS = 10
_TIMES = {"first": "time to the first token", "gap": "gap between tokens"}


def evidence(result: Result) -> Json:
    """Nothing that a failed test measured counts."""
    if result.verdict == "failed":
        return {}
    facts = {"back end": result.backend, "processes": str(result.processes)}
    facts |= {} if result.error is None else {"error": f"{result.error:.1e}"}
    # Every metric that was compared, whether it decides or only explains.
    compared = [
        {"metric": found.metric.title}
        | rows.figures(found)
        | {"interval": "", "by": "", "outcome": found.outcome if found.judged_by else ""}
        for found in result.comparisons
    ]
    drawn: Json = {
        "processes": _processes(result),
        "comparisons": len(compared) > 1 and table.tabular(compared),
        "requests": _requests(result),
        "profile": _profile(result),
    }
    if (first := result.measurement) and not first.metric:
        facts["samples"] = str(first.samples)
        is_judged = result.deciding is result.shown and result.clock == first.clock
        drawn["calls"] = first.samples_s and [first.warmup_s, first.samples_s, is_judged]
        drawn |= {"ranks": first.ranks_s, "telemetry": msgspec.to_builtins(first.telemetry)}
    return drawn | {"facts": list((facts | columns.details(result)).items())}


def _processes(result: Result) -> Json:
    """The very figure that decided, in each process of both sides."""
    figure, found = ", ".join(table.figure_of(result)), result.deciding
    if found is None:
        alone = result.new_seconds.get(result.clock, {}).get(result.statistic or "median", [])
        sides = [[alone or [result.value], result.value]]
        return {"figure": figure, "unit": result.unit, "sides": sides}
    metric = found.metric
    margin = 0 if found.is_budget else metric.margin(found.old)
    sides = [[found.new_values or [found.new], found.new], [found.old_values, found.old]]
    return {
        "figure": figure if found is result.shown else metric.title,
        "unit": metric.unit,
        "sides": sides[:1] if found.is_budget else sides,
        "tookTurns": found.judged_by == "pairs",
        "interval": found.interval and [found.old * end for end in found.interval],
        "limit": found.judged_by and found.old + (margin if metric.better == "lower" else -margin),
        "limitText": "budget" if found.is_budget else f"limit {metric.sign}{found.limit_text}",
    }


def _requests(result: Result) -> Json | None:
    """The new and the old times at each share of a load's requests, first tokens or gaps."""
    if result.measured is None or not result.measured.distribution_s:
        return None
    what = _TIMES.get(result.timer.rpartition(".")[2].partition("_")[0], "time of a request")
    # Each further nine takes as much room as the last, so that the tail can be read.
    places = [(-math.log10(1 - share), f"p{100 * share:g}") for share in SHARES]
    sides = result.measured.distribution_s, result.old_distribution_s
    lines = [[(*at, taken) for at, taken in zip(places, side, strict=False)] for side in sides]
    return {"caption": what, "axis": "percentile", "unit": "s", "lines": lines}


def _profile(result: Result) -> Json | None:
    """Each part's name, its time before and now, and what changed."""
    old, new = result.old_profile, result.profile
    if new is None:
        return None
    sides = [(old, result.baseline_s), (new, result.now_s)]
    longest = [profiles.longest(side, taken_s or result.value) for side, taken_s in sides if side]
    parts: list[Any] = [(name, None, part.seconds, part.detail) for name, part in longest[-1]]
    if old:
        shown = {name for side in longest for name, _ in side}
        parts = [
            (change.name, change.old.seconds, change.new.seconds, str(change))
            for change in sorted(profiles.changes(old, new), key=lambda c: -abs(c.added_s))
            if change.name in shown or any(change.name in cause for cause in result.causes)
        ]
    totals = " and ".join(seconds(sum(part.seconds for _, part in side)) for side in longest)
    read = " and ".join(seconds(taken_s) for side, taken_s in sides if side and taken_s)
    note = (
        f"These parts add up to {totals}, where the timer read {read}. A profile is taken in "
        "another process, under a profiler that slows it and sees only some of the work. It shows "
        "where the time goes, and decides nothing."
    )
    return {"parts": parts[:_PARTS], "note": read and note} if parts else None
