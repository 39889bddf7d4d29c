"""The report as Markdown, for a pull request or a job summary."""

from collections.abc import Sequence

from ..model import Result, Run
from . import columns, failures, kernels, table
from .text import markdown as escaped
from .variants import groups

_MARKS = {"pass": "✅", "improved": "🚀"}
_PARTS = 5


def render(run: Run, max_bytes: int | None = None) -> str:
    """Within `max_bytes`, leaving the least important rows out."""
    most = max(len(run.results), len(run.failed_tests), len(run.missing), len(run.notes), 1)
    text = _render(run, most)
    while max_bytes is not None and len(text.encode()) > max_bytes and most:
        most //= 2
        text = _render(run, most)
    return text


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    head, *body = ("| " + " | ".join(map(escaped, row)) + " |" for row in rows)
    return [head, "|:--" + "|--:" * (len(rows[0]) - 2) + "|:--|", *body, ""]


def _bullets(texts: Sequence[str]) -> list[str]:
    return [*(f"- {escaped(text)}" for text in texts), ""] if texts else []


def _failure(name: str, result: Result, run: Run) -> list[str]:
    first, *rest = failures.explain(result, failures.Context.of(run)).splitlines()
    below = (f"  - {_literal(line.strip())}" for line in rest)
    return [f"- **{escaped(name)}**: {escaped(first)}", *below]


def _literal(text: str) -> str:
    """A cause starts with a sign, which must not start a list."""
    return f"\\{escaped(text)}" if text.startswith(("+", "-")) else escaped(text)


def _render(run: Run, most: int) -> str:
    names = table.labels(run.results)
    ordered = table.worst_first(run.results)

    def results(rows: Sequence[Result]) -> list[str]:
        marked = [f"{'❌' if r.fails else _MARKS.get(r.verdict, '⚠️')} {names[r.key]}" for r in rows]
        cells = [columns.headed(*column) for column in columns.judged(rows).items()]
        return _table(list(zip(["test", *marked], *cells, strict=True))) if rows else []

    lines = [f"### {'❌' if run.fails else '✅'} gpuperf: {table.conclusion(run)}", ""]
    lines += _bullets([*run.problems, *table.untimed_failures(run)[:most]])
    lines += results([r for r in ordered[:most] if r.verdict != "pass"])
    for result in (r for r in ordered[: min(most, 10)] if r.fails or r.causes):
        lines += [*_failure(names[result.key], result, run), ""]
    if passed := [r for r in ordered[:most] if r.verdict == "pass"]:
        lines += [f"<details><summary>{len(passed)} within their limit</summary>", ""]
        lines += [*results(passed), "</details>", ""]
    for result in ordered[:most] if run.profiled else ():
        totals, parts = columns.where_the_time_goes(result, _PARTS)
        lines += [f"**{escaped(names[result.key])}** {totals}", ""]
        lines += _table([["part", "count", "time", "share"], *parts])
    if len(ordered) > most:
        lines += [f"{len(ordered) - most} more rows are left out, for size.", ""]
    for group in groups(run.results)[:most]:
        lines += [f"**{escaped(group.title())}**", "", *_table(group.table(most))]
    if upgrade := kernels.upgrade(run.results, most):
        lines += [f"**{escaped(upgrade.title)}**", "", *_table(upgrade.table())]
    lines += _bullets([*run.notes[:most], *table.remarks(run, 5)[: min(most, 50)]])
    lines += _bullets([f"{name}: {text}" for name, text in table.setting(run).items()])
    return "\n".join(lines)
