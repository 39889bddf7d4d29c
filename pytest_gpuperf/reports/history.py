"""Trends, in the terminal and as data for the page."""

import math
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from ..model import Key
from ..model.trend import Point, Step, Trend
from ..units import amount, count
from . import table
from .layout import aligned, wrapped
from .text import in_natural_order, log_lines, printable

_BARS, _BARS_WIDE, _LEAST_RANGE = "▁▂▃▄▅▆▇█", 16, 1.2
_STEADY_ROWS, _MARKS = 20, 5


def _size(trend: Trend, ratio: float, before: int, after: int) -> str:
    """A series that reaches zero has no ratios, so two of its values stand for the change."""
    if min(trend.values) > 0:
        return f"{ratio - 1:+z.1%}"
    return " -> ".join(amount(trend.values[at], trend.unit) for at in (before, after))


def _step(trend: Trend, step: Step) -> str:
    return _size(trend, step.ratio, step.at - 1, step.at)


def _is_commit(point: Point) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{40,64}", point.name))


def _short(point: Point) -> str:
    return point.name[:12] if _is_commit(point) else point.name


def _moved(trend: Trend) -> bool:
    return bool(trend.steps or trend.creep)


def _most_moved_first(trends: Sequence[Trend]) -> list[Trend]:
    by_name = sorted(trends, key=lambda trend: in_natural_order(str(trend.key)))
    return sorted(by_name, key=lambda trend: -trend.change if _moved(trend) else math.inf)


def _findings(trend: Trend) -> list[tuple[str, str]]:
    """Each with any command that would confirm it."""
    said = []
    for step in trend.steps:
        before, point = trend.points[step.at - 1 : step.at + 1]
        nearby = [mark for by in (-1, 0, 1) for mark in trend.marks.get(step.at + by, [])]
        where = f"{_short(point)} {point.subject}".rstrip()
        context = "; ".join([f"after {_short(before)}", *nearby])
        said.append((f"step {_step(trend, step)} at {where} ({context})", _bisect(trend, step)))
    if trend.creep:
        creep = _size(trend, trend.creep, 0, -1)
        said.append((f"creep {creep}, which no single change explains", ""))
    return said


def _bars(values: Sequence[float]) -> str:
    """Each stands for the median of its runs. A steady trend stays low, whatever its noise."""
    wide = min(_BARS_WIDE, len(values))
    levels = [
        median(values[n * len(values) // wide : (n + 1) * len(values) // wide]) for n in range(wide)
    ]
    low = min(levels)
    span = max(max(levels) - low, (_LEAST_RANGE - 1) * abs(low)) or 1
    return "".join(_BARS[round((len(_BARS) - 1) * (level - low) / span)] for level in levels)


def render(trends: Sequence[Trend], runs: int, width: int, verbose: bool) -> list[str]:
    lines = []
    for hardware in dict.fromkeys(trend.hardware for trend in trends):
        there = _most_moved_first([trend for trend in trends if trend.hardware == hardware])
        names = table.short_names(trend.key for trend in there)
        lines += [wrapped(hardware, width), *_table(there, names, width, verbose)]
        lines += [*_marks(there, names, width, verbose), ""]
    steps, creeping = sum(len(t.steps) for t in trends), sum(bool(t.creep) for t in trends)
    total = f"{count(len(trends), 'trend')} over {count(runs, 'run')}"
    lines.append(f"{total}: {count(steps, 'step')}, {creeping} creeping")
    found = [(abs(math.log(step.ratio)), _bisect(t, step)) for t in trends for step in t.steps]
    if commands := [printable(command) for _, command in sorted(found) if command]:
        lines.append(f"To confirm the largest step and see its causes: {commands[-1]}")
    return log_lines(lines)


def _bisect(trend: Trend, step: Step) -> str:
    """For a step for the worse between commits, which may be a few runs off."""
    near = trend.points[max(step.at - 3, 0) : step.at + 3]
    is_worse = (step.ratio > 1) == (trend.better == "lower")
    if not (is_worse and _is_commit(near[0]) and _is_commit(near[-1]) and "::" in trend.key.id):
        return ""
    words = ["gpuperf", "bisect", _short(near[0]), _short(near[-1]), "--", trend.key.id]
    return shlex.join(words + ["--gpuperf-benchmark"] * ("pytest-benchmark" in trend.hardware))


def _table(trends: list[Trend], names: dict[Key, str], width: int, verbose: bool) -> Iterator[str]:
    shown = trends if verbose else trends[: max(sum(map(_moved, trends)), _STEADY_ROWS)]
    rows = [["test", "runs", "latest", "change", "trend"]]
    for trend in shown:
        latest, change = amount(trend.values[-1], trend.unit), _size(trend, trend.change, 0, -1)
        rows.append([names[trend.key], str(len(trend.points)), latest, change, _bars(trend.values)])
    headings, *body = aligned(rows, width)
    yield headings
    for trend, row in zip(shown, body, strict=True):
        yield row
        yield from (wrapped(f"    {text}", width, 6) for text, _ in _findings(trend))
    if len(shown) < len(trends):
        yield f"... and {len(trends) - len(shown)} more with no step and no creep (-v lists all)"


def _marks(trends: list[Trend], names: dict[Key, str], width: int, verbose: bool) -> Iterator[str]:
    about = defaultdict(list)
    for trend in trends:
        for at, marks in trend.marks.items():
            for mark in marks:
                about[f"at {_short(trend.points[at])}, {mark}"].append(names[trend.key])
    for text, tests in list(about.items())[: None if verbose else _MARKS]:
        who = "" if len(tests) == len(trends) else f" ({table.some(tests, 3)})"
        yield wrapped(text + who, width)
    if not verbose and len(about) > _MARKS:
        yield f"... and {len(about) - _MARKS} more such changes (-v lists all)"


def page_data(trends: Sequence[Trend]) -> dict[str, Any]:
    names, places = table.short_names(trend.key for trend in trends), dict[Point, int]()
    drawn = [
        {
            "name": names[trend.key],
            "hardware": trend.hardware,
            "points": [places.setdefault(point, len(places)) for point in trend.points],
            "values": [float(f"{value:.4g}") for value in trend.values],
            "unit": trend.unit,
            "steps": [[step.at, _step(trend, step)] for step in trend.steps],
            "marks": [[at, "; ".join(marks)] for at, marks in trend.marks.items()],
            "said": _findings(trend),
        }
        for trend in _most_moved_first(trends)
    ]
    moved = f"{sum(map(_moved, trends))} of {count(len(trends), 'trend')} with a step or creep"
    last = max(places, key=lambda point: (point.date, places[point]), default=Point("", ""))
    return {
        "title": f"History: {moved}",
        "origin": f"up to {_short(last)}, {last.date}" if places else "",
        "trends": drawn,
        "commits": [[_short(point), point.date, point.subject] for point in places],
    }
