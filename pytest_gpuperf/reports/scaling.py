"""Latency and rate against a test's numeric parameter, with a line for each variant or machine."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ..model import DEFAULT_TIMER, Result
from . import columns
from .side_by_side import View

_MOST_CHARTS = 48
# A result, after the name of its source and before its test's parameters.
Member = tuple[str, Result, dict[str, Any]]


def charts(view: View) -> list[dict[str, Any]]:
    sources = {view.baseline: view.own} | view.runs
    # A baseline file has no parameters, but a run of the same test does.
    params = {r.id: r.params for run in sources.values() for r in run.results if r.params}
    by_function = defaultdict(list)
    for source, run in sources.items():
        for r in run.results:
            if r.id in params and r.is_timer and r.verdict != "failed":
                by_function[r.id.partition("[")[0]].append((source, r, params[r.id]))
    every = [chart for name in sorted(by_function) for chart in _charts(name, by_function[name])]
    return every[:_MOST_CHARTS]


def _charts(function: str, members: Sequence[Member]) -> Iterator[dict[str, Any]]:
    values = defaultdict(set)
    for _, _, params in members:
        for name, value in params.items():
            values[name].add(value)
    numeric = [name for name in values if all(type(v) in (int, float) for v in values[name])]
    axis = max(numeric, key=lambda name: len(values[name]), default=None)
    if axis is None or len(values[axis]) < 2:
        return
    has_machines = len({source for source, _, _ in members}) > 1
    # By unit, by line, and by the parameter's value.
    found: dict[str, dict[str, dict[float, float]]] = defaultdict(lambda: defaultdict(dict))
    for source, result, params in (member for member in members if axis in member[2]):
        others = [f"{n}={v}" for n, v in params.items() if n != axis and len(values[n]) > 1]
        timer = [] if result.timer == DEFAULT_TIMER else [result.timer]
        line = ", ".join([source] * has_machines + timer + others)
        if params[axis] in found["s"][line]:  # a parameter that is no scalar varies too
            return
        for unit, value in ({"s": result.typical} | columns.rates(result)).items():
            found[unit][line][params[axis]] = value
    for unit, lines in found.items():
        points = [[(at, f"{at:,}", line[at]) for at in sorted(line)] for line in lines.values()]
        what = f"{function.split('::', 1)[-1]}: {'median latency' if unit == 's' else unit}"
        unit = "s" if unit == "s" else ""
        yield {"caption": what, "axis": axis, "unit": unit, "names": list(lines), "lines": points}
