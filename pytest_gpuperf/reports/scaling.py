"""Latency and rate against a test's numeric parameter, with a line for each variant or machine."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..model import DEFAULT_TIMER, Result
from . import columns
from .side_by_side import View

_MOST_CHARTS = 24
# A result, after the name of its source and before its test's parameters.
Member = tuple[str, Result, dict[str, Any]]


def charts(view: View) -> list[dict[str, Any]]:
    sources = {view.baseline: view.own_results} | {name: r.results for name, r in view.runs.items()}
    # A baseline file has no parameters, but a run of the same test does.
    params = {r.id: r.params for results in sources.values() for r in results if r.params}
    by_function = defaultdict(list)
    for source, results in sources.items():
        for result in (r for r in results if r.id in params and r.is_timer):
            if result.verdict != "failed":
                by_function[result.id.partition("[")[0]].append((source, result, params[result.id]))
    found = (_chart(function, members) for function, members in sorted(by_function.items()))
    return [chart for chart in found if chart][:_MOST_CHARTS]


def _chart(function: str, members: Sequence[Member]) -> dict[str, Any] | None:
    values = defaultdict(set)
    for _, _, params in members:
        for name, value in params.items():
            values[name].add(value)
    numeric = [name for name in values if all(type(v) in (int, float) for v in values[name])]
    axis = max(numeric, key=lambda name: len(values[name]), default=None)
    if axis is None or len(values[axis]) < 2:
        return None
    has_machines = len({source for source, _, _ in members}) > 1
    lines: dict[str, dict[float, Any]] = defaultdict(dict)
    for source, result, params in (member for member in members if axis in member[2]):
        others = [f"{n}={v}" for n, v in params.items() if n != axis and len(values[n]) > 1]
        label = [source] if has_machines else []
        label += [] if result.timer == DEFAULT_TIMER else [result.timer]
        points = lines[", ".join(label + others)]
        if params[axis] in points:  # a parameter that is no scalar varies too
            return None
        points[params[axis]] = {"latency": result.typical} | columns.rates(result)
    return {
        "name": function.partition("::")[2] or function,
        "parameter": axis,
        "lines": [{"name": name, "points": sorted(found.items())} for name, found in lines.items()],
    }
