"""The report as Markdown, for a pull request or a job summary."""

from collections.abc import Sequence

from ..gate.variants import groups
from ..records import Result, Run
from . import failures, table, winners
from .text import markdown as escaped

_MARKS = {"pass": "✅", "improved": "🚀"}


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


def _folded(summary: str, lines: list[str]) -> list[str]:
    return [f"<details><summary>{summary}</summary>", "", *lines, "</details>", ""]


def _render(run: Run, most: int) -> str:
    names = table.labels(run.results)
    ordered = table.worst_first(run.results)

    def results(rows: Sequence[Result]) -> list[str]:
        body = [
            [f"{'❌' if r.fails else _MARKS.get(r.verdict, '⚠️')} {names[r.key]}", *table.cells(r)]
            for r in rows
        ]
        return _table([["test", *table.HEADINGS], *body]) if rows else []

    def bullets(texts: Sequence[str]) -> list[str]:
        return [*(f"- {escaped(text)}" for text in texts), ""] if texts else []

    context = failures.Context(run.mode, run.baseline)
    explained = [
        f"{names[r.key]}: {' '.join(failures.explain(r, context).splitlines())}"
        for r in ordered[: min(most, 10)]
        if r.fails
    ]
    lines = [f"### {'❌' if run.fails else '✅'} gpuperf: {table.conclusion(run)}", ""]
    lines += bullets([*run.problems, *(f"{test} failed" for test in run.failed_tests[:most])])
    lines += results([r for r in ordered[:most] if r.verdict != "pass"])
    lines += bullets(explained)
    if passed := [r for r in ordered[:most] if r.verdict == "pass"]:
        lines += _folded(f"{len(passed)} within their limit", results(passed))
    if len(ordered) > most:
        lines += [f"{len(ordered) - most} more rows are left out, for size.", ""]
    for group in groups(run.results)[:most]:
        rows = winners.rows(group)
        lines += [
            f"**{escaped(winners.title(group))}**",
            "",
            *_table(rows[:-1][: most + 1] + rows[-1:]),
        ]
    remarks = [f"{table.some(tests, 5)}: {text}" for text, tests in table.remarks(run)]
    lines += bullets([*run.notes[:most], *remarks[: min(most, 50)]])
    lines += bullets([f"{name}: {text}" for name, text in table.header(run).items()])
    return "\n".join(lines)
