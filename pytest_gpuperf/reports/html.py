"""One self-contained page. Every verdict is reached here; the page's script only draws."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import msgspec

from ..gate.variants import groups
from ..records import Result, Run
from ..units import change, interval, seconds
from . import columns, failures, side_by_side, table, winners
from .side_by_side import View
from .text import printable


def render_run(run: Run) -> str:
    return render([View(run.baseline or "baseline", {"now": run})])


def render(views: Sequence[View]) -> str:
    """A view for each column that may be picked as the baseline."""
    import jinja2  # slow to import, and most runs write no page

    details: dict[str, Any] = {}
    data = {"views": [_view(view, details) for view in views], "details": details}
    parts = {p.name: p.read_text(encoding="utf-8") for p in (files(__package__) / "page").iterdir()}
    script = parts["charts.js"] + parts["page.js"]
    template = jinja2.Environment(autoescape=True).from_string(parts["page.html"])
    return template.render(
        data=data,
        style=parts["page.css"],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _view(view: View, details: dict[str, Any]) -> dict[str, Any]:
    rows, runs = view.rows(), view.runs
    names = table.short_names(rows)
    headings, *facts = view.machines()

    def cell(column: str, result: Result) -> dict[str, Any]:
        key = repr((column, *result.key))  # the views share what was measured
        if key not in details:
            details[key] = _details(result)
        return _cell(result, runs[column]) | {"details": key}

    def baseline(row: list[Result | None]) -> dict[str, Any] | None:
        shown = side_by_side.anchor(row)
        if shown is None or shown.baseline_s is None:
            return None
        return {"s": shown.baseline_s, "time": seconds(shown.baseline_s), "of": shown.statistic}

    return {
        "baseline": view.baseline,
        "columns": [_column(name, run) for name, run in runs.items()],
        "machines": [headings, *facts],
        "differing": [row[0] for row in facts if side_by_side.differs(row)],
        "rows": [
            {
                "name": printable(names[key]),
                "id": printable(str(key)),
                "baseline": baseline(row),
                "cells": [result and cell(c, result) for c, result in zip(runs, row, strict=True)],
            }
            for key, row in rows.items()
        ],
    }


def _column(name: str, run: Run) -> dict[str, Any]:
    missing = [f"not run: {table.some(list(map(str, run.missing)), 10)}"] * bool(run.missing)
    return {
        "name": name,
        "fails": run.fails,
        "conclusion": table.conclusion(run),
        "problems": [*run.problems, *(f"{test} failed" for test in run.failed_tests)],
        "notes": run.notes + missing,
        "groups": [
            {"title": winners.title(g), "rows": winners.rows(g)} for g in groups(run.results)
        ],
    }


def _cell(result: Result, run: Run) -> dict[str, Any]:
    said = [result.reason] * bool(result.reason) + result.notes
    if result.fails:
        said = failures.explain(result, failures.Context.of(run)).splitlines()
    return {
        "s": result.now_s,
        "time": seconds(result.now_s),
        "of": result.statistic,
        "ratio": result.ratio,
        "delta": change(result.ratio) if result.ratio else "",
        "interval": interval(result.ratio or 1, *result.ratio_interval)
        if result.ratio_interval
        else "",
        "limit": result.limit,
        "verdict": result.verdict,
        "allowed": result.allowed,
        "fails": result.fails,
        "said": said + ["too noisy to hold the tolerance"] * result.noisy,
    }


def _details(result: Result) -> dict[str, Any]:
    measured = result.measurement
    facts = {"back end": result.backend, "clock": result.clock, "processes": str(result.processes)}
    if result.error is not None:
        facts["error"] = f"{result.error:.1e}"
    if measured is None:
        return {"facts": list(facts.items()), "layers": _layers(result)}
    facts["samples"] = str(measured.samples)
    facts |= {name: text for name, cell in columns.DETAILS.items() if (text := cell(result))}
    return {
        "facts": list(facts.items()),
        "warmup": measured.warmup_s,
        "samples": measured.samples_s,
        "telemetry": msgspec.to_builtins(measured.telemetry),
        "layers": _layers(result),
    }


def _layers(result: Result) -> list[tuple[str, float]]:
    parts = result.profile.parts if result.profile else {}
    return [(name, part.seconds) for name, part in parts.items()]
