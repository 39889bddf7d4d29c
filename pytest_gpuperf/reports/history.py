"""Trends, in the terminal and as data for the page."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from ..model.trend import Point, Step, Trend
from ..units import amount, count
from . import table
from .layout import aligned, wrapped
from .text import in_natural_order, log_safe, printable

_BARS, _BARS_WIDE, _LEAST_RANGE = "▁▂▃▄▅▆▇█", 16, 1.2
_STEADY_ROWS, _MARKS = 20, 5


def _percent(ratio: float) -> str:
    return f"{ratio - 1:+z.1%}"


def _size(trend: Trend, ratio: float, before: int, after: int) -> str:
    """A series that reaches zero has no ratios, so two of its values stand for the change."""
    if min(trend.values) > 0:
        return _percent(ratio)
    return " -> ".join(amount(trend.values[at], trend.unit) for at in (before, after))


def _step(trend: Trend, step: Step) -> str:
    return _size(trend, step.ratio, step.at - 1, step.at)


def _short(point: Point) -> str:
    return point.name[:12] if len(point.name) in (40, 64) else point.name


def _moved(trend: Trend) -> bool:
    return bool(trend.steps or trend.creep)


def _most_moved_first(trends: Sequence[Trend]) -> list[Trend]:
    return sorted(
        trends,
        key=lambda t: (not _moved(t), -t.change if _moved(t) else 0, in_natural_order(str(t.key))),
    )


def findings(trend: Trend) -> list[str]:
    said = []
    for step in trend.steps:
        before, point = trend.points[step.at - 1 : step.at + 1]
        said.append(f"step {_step(trend, step)} at {_short(point)} {point.subject}".rstrip())
        nearby = [
            mark for at in range(step.at - 1, step.at + 2) for mark in trend.marks.get(at, [])
        ]
        said[-1] += f" ({'; '.join([f'after {_short(before)}', *nearby])})"
    if trend.creep:
        said.append(f"creep {_size(trend, trend.creep, 0, -1)}, which no single change explains")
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
        lines += [*wrapped(hardware, width), *_table(there, width, verbose)]
        lines += [*_marks(there, width, verbose), ""]
    steps, creeping = sum(len(t.steps) for t in trends), sum(bool(t.creep) for t in trends)
    lines.append(
        f"{count(len(trends), 'trend')} over {count(runs, 'run')}: {count(steps, 'step')}, "
        f"{creeping} creeping"
    )
    lines += _bisection(trends)
    return list(map(log_safe, lines))


def _bisection(trends: Sequence[Trend]) -> list[str]:
    """For the largest step up between commits of this clone, which may be a few runs off."""
    steps = [(step, t) for t in trends for step in t.steps if step.ratio > 1 and t.unit == "s"]
    for step, trend in sorted(steps, key=lambda found: -found[0].ratio):
        near = trend.points[max(step.at - 3, 0) : step.at + 3]
        if near[0].subject and near[-1].subject and "::" in trend.key.id:
            words = ["gpuperf", "bisect", _short(near[0]), _short(near[-1]), "--", trend.key.id]
            words += ["--gpuperf-benchmark"] * ("pytest-benchmark" in trend.hardware)
            return [
                f"To confirm the largest step and see its causes: {printable(shlex.join(words))}"
            ]
    return []


def _table(trends: Sequence[Trend], width: int, verbose: bool) -> Iterator[str]:
    shown = trends if verbose else trends[: max(sum(map(_moved, trends)), _STEADY_ROWS)]
    names = table.short_names(trend.key for trend in trends)
    rows = [
        [
            names[t.key],
            str(len(t.points)),
            amount(t.values[-1], t.unit),
            _size(t, t.change, 0, -1),
            _bars(t.values),
        ]
        for t in shown
    ]
    headings, *body = aligned([["test", "runs", "latest", "change", "trend"], *rows], width)
    yield from headings
    for trend, lines in zip(shown, body, strict=True):
        yield from lines
        yield from (line for text in findings(trend) for line in wrapped(f"    {text}", width, 6))
    if len(shown) < len(trends):
        yield f"... and {len(trends) - len(shown)} more with no step and no creep (-v lists all)"


def _marks(trends: Sequence[Trend], width: int, verbose: bool) -> Iterator[str]:
    names, about = table.short_names(trend.key for trend in trends), defaultdict(list)
    for trend in trends:
        for at, marks in trend.marks.items():
            for mark in marks:
                about[f"at {_short(trend.points[at])}, {mark}"].append(names[trend.key])
    for text, tests in list(about.items())[: None if verbose else _MARKS]:
        who = "" if len(tests) == len(trends) else f" ({table.some(tests, 3)})"
        yield from wrapped(text + who, width)
    if not verbose and len(about) > _MARKS:
        yield f"... and {len(about) - _MARKS} more such changes (-v lists all)"


def page_data(trends: Sequence[Trend]) -> dict[str, Any]:
    names, places = table.short_names(trend.key for trend in trends), dict[Point, int]()
    drawn = [
        {
            "name": printable(names[trend.key]),
            "hardware": printable(trend.hardware),
            "points": [places.setdefault(point, len(places)) for point in trend.points],
            "values": [float(f"{value:.4g}") for value in trend.values],
            "unit": printable(trend.unit),
            "steps": [[step.at, _step(trend, step)] for step in trend.steps],
            "marks": [[at, "; ".join(marks)] for at, marks in trend.marks.items()],
            "said": findings(trend),
        }
        for trend in _most_moved_first(trends)
    ]
    return {"trends": drawn, "commits": [[_short(point), point.subject] for point in places]}
