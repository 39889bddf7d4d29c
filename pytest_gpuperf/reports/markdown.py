"""The report as Markdown, for a pull request or a job summary."""

import re
from collections.abc import Iterator, Sequence

from ..model import Run
from .failures import Failure
from .rows import Row
from .summary import Summary
from .table import some, tabular
from .text import markdown as escaped
from .text import printable

_MARKS = {"bad": "❌", "good": "✅", "better": "🚀", "doubt": "⚠️", "plain": "⚠️"}
_IN_FULL, _NAMES, _REMARKS = 10, 5, 50


def render(run: Run, max_bytes: int | None = None) -> str:
    """Within `max_bytes`, leaving the least important rows out."""
    summary = Summary(run)
    most = max(len(summary.rows), len(summary.notes), _REMARKS)
    text = "\n".join(_lines(summary, most))
    while max_bytes is not None and len(text.encode()) > max_bytes and most:
        most //= 2
        text = "\n".join(_lines(summary, most))
    return text


def _lines(summary: Summary, most: int) -> Iterator[str]:
    yield f"### {_MARKS[summary.tone]} gpuperf: {summary.status}. {summary.conclusion}\n"
    yield from _bullets(summary.problems)
    for number, (name, failure) in enumerate(list(summary.failures.items())[:most]):
        yield f"**{escaped(name)}** ({failure.kind})"
        yield from _in_full(failure, most) if number < _IN_FULL else _bullets([failure.brief])
    notable = [row for row in summary.rows if row.tone != "good" or row.why][:most]
    passed = [row for row in summary.rows if row.tone == "good" and not row.why]
    yield from _results(notable, summary)
    if passed := passed[: most - len(notable)]:
        yield f"<details><summary>{len(passed)} within their limit</summary>\n"
        yield from (*_results(passed, summary), "</details>\n")
    if len(summary.rows) > most:
        yield f"{len(summary.rows) - most} more rows are left out, for size.\n"
    for table in summary.tables[:most]:
        yield from (f"**{escaped(table.title)}**\n", *_table(table.shortened(most)))
    remarks = [f"{some(tests, _NAMES)}: {text}" for text, tests in summary.remarks.items()]
    yield from _bullets([*remarks[: min(most, _REMARKS)], *summary.notes[:most]])
    yield escaped(" · ".join(f"{name}: {text}" for name, text in summary.setting.items())) + "\n"


def _in_full(failure: Failure, most: int) -> Iterator[str]:
    for finding, causes in failure.findings[:most]:
        yield from (_bullet(finding), *(f"  {_bullet(cause)}" for cause in causes))
    for words, command in failure.advice:
        could_be_markup = re.search(r"`|<(?!=)", command)
        code = escaped(command) if could_be_markup else f"`{printable(command)}`"
        yield _bullet(words) + (command and f": {code}")
    yield ""


def _results(rows: Sequence[Row], summary: Summary) -> list[str]:
    """A failure has had its say above."""
    cells = [
        {"test": f"{_MARKS[row.tone]} {summary.labels[row.result.key]}"}
        | row.cells
        | {"why": "" if row.result.fails else "; ".join([*row.why, *row.result.causes])}
        for row in rows
    ]
    return _table(tabular(cells)) if rows else []


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    head, *body = ("| " + " | ".join(map(escaped, row)) + " |" for row in rows)
    return [head, "|:--" + "|--:" * (len(rows[0]) - 2) + "|:--|", *body, ""]


def _bullet(text: str) -> str:
    """A sign or a number at its start must not start another list."""
    return "- " + re.sub(r"^(\d+(?=[.)] )|(?=[+-]))", r"\1\\", escaped(text.strip()))


def _bullets(texts: Sequence[str]) -> list[str]:
    return [*map(_bullet, texts), ""] if texts else []
