"""One self-contained page. Its figures and sentences are made here; its script only draws."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from ..evidence.likeness import mismatch
from ..model import Result, Run
from ..model.trend import Trend
from . import details, history, scaling, table
from .details import Json
from .rows import Row
from .side_by_side import Line, View
from .summary import Summary, origin
from .text import printable

_SCRIPTS = ("drawing.js", "charts.js", "results.js", "page.js")


def render_run(run: Run) -> str:
    return render([View(run.baseline or "baseline", {"now": run})])


def render(
    views: Sequence[View], trends: Sequence[Trend] = (), left_out: Sequence[str] = ()
) -> str:
    """A view for each column that may be picked as the baseline."""
    import jinja2  # slow to import, and most runs write no page

    heading = _title(views[0]) if views else history.page_data(trends)
    data = heading | {"views": list(map(_view, views)), "leftOut": left_out}
    parts = {p.name: p.read_text(encoding="utf-8") for p in (files(__package__) / "page").iterdir()}
    script = "\n".join(parts[name] for name in _SCRIPTS)
    template = jinja2.Environment(autoescape=True).from_string(parts["page.html"])
    return template.render(
        data=_printable(data),
        style=parts["page.css"],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _printable(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _printable(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_printable, data))
    return "\n".join(map(printable, data.split("\n"))) if isinstance(data, str) else data


def _title(view: View) -> Json:
    *_, (name, run) = view.runs.items()
    made = ", ".join(filter(None, origin(run).values()))
    if view.own.results:
        title = f"{', '.join(view.runs)} beside {view.baseline}"
        return {"title": title, "origin": made and f"{name}: {made}"}
    against = f" against {run.baseline}" if run.baseline and run.mode != "update" else ""
    return {"title": view.summaries[name].status + against, "origin": made}


def _view(view: View) -> Json:
    lines, summaries = view.lines(), view.summaries
    names = table.short_names(lines)
    rows = [
        {
            "name": names[key],
            "id": str(key),
            "baseline": _baseline(line),
            "cells": [
                row and _cell(row, line, summary)
                for row, summary in zip(line.cells, summaries.values(), strict=True)
            ],
            "fastest": _fastest(line),
        }
        for key, line in lines.items()
    ]
    backends = {r.backend for run in (view.own, *view.runs.values()) for r in run.results}
    setting = {} if view.own.results else next(iter(summaries.values())).setting
    return {
        "baseline": view.baseline,
        "baselineNotes": view.own_notes,
        "hasBackends": bool(view.own.results) and len(backends) > 1,
        "columns": [_column(name, summary) for name, summary in summaries.items()],
        "setting": [f"{n}: {setting[n]}" for n in ("baseline", "against", "code") if n in setting],
        "machines": _machines(view),
        "rows": rows,
        "scaling": scaling.charts(view),
    }


def _machines(view: View) -> list[list[str]]:
    """A column for each source: its hardware, commit, date and software."""
    runs = list(view.runs.values())
    hardware = [runs[0].baseline_hardware, *(run.hardware for run in runs)]
    rows = [["", view.baseline, *view.runs], ["hardware", *(str(h or "-") for h in hardware)]]
    made = [origin(run) for run in (view.own, *runs)]
    rows += [[n, *(m[n] or "-" for m in made)] for n in made[0] if any(m[n] for m in made)]
    software = [runs[0].baseline_environment, *(run.environment for run in runs)]
    for name in sorted({name for environment in software for name in environment}):
        rows.append([name, *(each.get(name, "absent" if each else "-") for each in software)])
    return rows


def _baseline(line: Line) -> Json | None:
    (of, text), own = line.start, line.own
    values = (row.found.old for row in line.cells if row and row.found)
    cell: Json = {"value": next(values, own and own.typical), "now": text, "of": of}
    if own:
        notes = own.measurement.notes if own.measurement else []
        cell |= {"backend": own.backend, "said": notes, "of": _published(own) or of}
    return cell if text else None


def _published(result: Result) -> str:
    return "published" if result.entry and result.entry.imported else ""


def _fastest(line: Line) -> int | None:
    """The index of its column, or -1 for the baseline. Ratios hold across statistics."""
    rows = {at: row for at, row in enumerate(line.cells) if row}
    verdicts = {row.result.verdict for row in rows.values()}
    if verdicts <= {"pass"} or verdicts - {"pass", "improved", "reference"}:
        return None
    # Only one job, done by one code, says which machine is better at it.
    own, others = line.own and line.own.measured, [row.result.measured for row in rows.values()]
    if not own or own.imported or any(not e or e.imported or mismatch(own, e) for e in others):
        return None
    ratios = {-1: 1.0} | {at: r.found.ratio for at, r in rows.items() if r.found and r.found.ratio}
    best = min if line.own and line.own.better == "lower" else max
    return best(ratios, key=ratios.__getitem__) if len(ratios) > len(rows) else None


def _column(name: str, summary: Summary) -> Json:
    failures = [
        vars(failure) | {"name": test, "worst": [str(failure.worst.key), failure.worst.backend]}
        for test, failure in summary.failures.items()
    ]
    found = {"name": name, "failures": failures, "remarks": list(summary.remarks.items())}
    plain = ("tone", "status", "conclusion", "problems", "notes", "tables")
    return found | {field: getattr(summary, field) for field in plain}


def _cell(row: Row, line: Line, summary: Summary) -> Json:
    result, found = row.result, row.found
    return row.cells | {
        "value": found.new if found else result.value,
        "of": row.metric or _published(result) or result.statistic,
        "start": line.other_start(row),
        "backend": result.backend,
        "ratio": found and found.ratio,
        "reach": found and found.limit,
        "outcome": result.verdict,
        "tone": row.tone,
        "severity": table.VERDICTS.index(result.verdict) - len(table.VERDICTS) * result.fails,
        "why": row.why,
        "said": summary.remarks_on(result),
        "causes": result.causes,
        "evidence": details.evidence(result),
    }
