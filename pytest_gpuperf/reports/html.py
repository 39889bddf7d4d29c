"""One self-contained page. Its figures and sentences are made here; its script only draws."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from ..model import Key, Result, Run
from ..model.trend import Trend
from ..units import count
from . import columns, details, failures, history, scaling, side_by_side, table
from .side_by_side import View
from .text import printable
from .variants import groups

Json = dict[str, Any]
_SCRIPTS = ("drawing.js", "charts.js", "results.js", "page.js")


def render_run(run: Run) -> str:
    return render([View(run.baseline or "baseline", {"now": run})])


def render(
    views: Sequence[View], trends: Sequence[Trend] = (), left_out: Sequence[str] = ()
) -> str:
    """A view for each column that may be picked as the baseline."""
    import jinja2  # slow to import, and most runs write no page

    measured: Json = {}
    data = {"views": [_view(view, measured) for view in views], "measured": measured}
    parts = {p.name: p.read_text(encoding="utf-8") for p in (files(__package__) / "page").iterdir()}
    script = "\n".join(parts[name] for name in _SCRIPTS)
    template = jinja2.Environment(autoescape=True).from_string(parts["page.html"])
    return template.render(
        data=data | history.page_data(trends) | {"leftOut": list(map(printable, left_out))},
        style=parts["page.css"],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _view(view: View, measured: Json) -> Json:
    runs, alone = view.runs, {result.key: result for result in view.only_in_baseline()}
    rows = view.rows() | {key: [None] * len(runs) for key in alone}
    names, as_factors = table.short_names(rows), view.needs_factors()

    def cell(column: str, result: Result, shown: Result | None) -> Json:
        key = repr((column, *result.key))  # the views share what was measured
        if key not in measured:
            measured[key] = details.of_first_process(result)
        start = printable(side_by_side.other_start(result, shown))
        return _cell(result, runs[column], as_factors) | {"measured": key, "start": start}

    def row(key: Key, results: Sequence[Result | None]) -> Json:
        shown, present = side_by_side.anchor(results), list(filter(None, results))
        own = view.counterparts.of(shown or present[0]) if present else alone[key]
        # Published timings are of other code, so that they win says nothing of the hardware.
        can_win = view.own_results and not any(map(_is_published, [own, *present]))
        return {
            "name": printable(names[key]),
            "id": printable(str(key)),
            "key": repr(key),
            "baseline": _baseline(shown, own),
            "cells": [r and cell(name, r, shown) for name, r in zip(runs, results, strict=True)],
            "fastest": _fastest(results) if can_win else None,
        }

    headings, *facts = view.machines()
    return {
        "baseline": view.baseline,
        "baselineNotes": view.own_notes,
        "columns": [_column(name, run) for name, run in runs.items()],
        "machines": [headings, *map(side_by_side.with_additions, facts)],
        "differing": [fact[0] for fact in facts if side_by_side.differs(fact)],
        "rows": [row(key, results) for key, results in rows.items()],
        "scaling": scaling.charts(view),
    }


def _baseline(shown: Result | None, own: Result | None) -> Json | None:
    if shown and shown.baseline_value is not None:
        value, text, statistic = shown.baseline_value, shown.text, shown.statistic
    elif own:
        value, text, statistic = own.typical, own.text, own.statistic and "median"
    else:
        return None
    kind = "published" if _is_published(own) else statistic
    cell: Json = {"s": value, "time": printable(text(value)), "of": kind}
    if own:
        cell |= {"backend": own.backend, "said": own.measurement.notes if own.measurement else []}
    return cell


def _is_published(result: Result | None) -> bool:
    return bool(result and result.entry and result.entry.imported)


def _fastest(results: Sequence[Result | None]) -> int | None:
    """The index of its column, or -1 for the baseline. Ratios hold across statistics."""
    present = {at: r for at, r in enumerate(results) if r and r.verdict != "failed"}
    times = {at: result.typical for at, result in present.items()}
    if present and all(result.ratio for result in present.values()):
        times = {-1: 1.0} | {at: result.ratio or 1 for at, result in present.items()}
    best = min if all(result.better == "lower" for result in present.values()) else max
    return best(times, key=times.__getitem__) if len(times) > 1 else None


def _column(name: str, run: Run) -> Json:
    failing = [result for result in table.worst_first(run.results) if result.fails]
    names, notes = table.names_in(run), list(run.notes)
    if run.missing:
        notes.append(f"not run: {table.some([names[key] for key in run.missing], 3)}")
    return {
        "name": name,
        "fails": run.fails,
        "conclusion": _headline(run),
        "failures": [_failure(printable(names[result.key]), result, run) for result in failing],
        "problems": [*run.problems, *table.untimed_failures(run)],
        "notes": notes,
        "groups": [{"title": g.title(), "rows": g.table()} for g in groups(run.results)],
    }


def _headline(run: Run) -> str:
    """Where there was nothing to judge by, no count of checks suggests that one went wrong."""
    verdicts = {result.verdict for result in run.results}
    if run.fails or run.mode == "update" or not verdicts or verdicts - {"reference", "new"}:
        return table.conclusion(run)
    why = "the baseline has no entry for them"
    if "reference" in verdicts:
        why = "the baseline is of other hardware, code or tools"
    return f"{count(len(run.results), 'result')} shown and not judged, since {why}"


def _failure(name: str, result: Result, run: Run) -> Json:
    return {
        "name": name,
        "id": printable(str(result.key)),
        "backend": result.backend,
        "kind": failures.kind(result),
        "findings": result.reason.splitlines(),
        "causes": result.causes,
        "advice": failures.advice(result, failures.Context.of(run))
        or ["Fix the test or its code."],
    }


def _cell(result: Result, run: Run, as_factors: bool) -> Json:
    said = [*result.reason.splitlines(), *failures.notes(result)]
    rank = table.VERDICTS.index(result.verdict)
    return {
        "s": result.value,
        "time": printable(result.text(result.value)),
        "unit": printable(result.unit),
        "sign": "+" if result.better == "lower" else "-",
        "of": "published" if _is_published(result) else result.statistic,
        "backend": result.backend,
        "ratio": result.ratio,
        "delta": columns.delta(result, as_factors),
        "interval": columns.interval(result, as_factors),
        "limit": result.limit,
        "limitText": columns.limit(result),
        "verdict": result.verdict,
        "severity": rank - len(table.VERDICTS) if result.fails else rank,
        "allowed": result.allowed,
        "fails": result.fails,
        "said": said if result.fails else table.remarks_on(result, run),
        "causes": result.causes,
        "processes": details.of_processes(result),
        "requests": details.of_requests(result),
        "parts": details.of_profiles(result),
        "aboutParts": details.about_profiles(result),
    }
