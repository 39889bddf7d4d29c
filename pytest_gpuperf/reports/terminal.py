"""The report in the terminal: failures first, then deltas, and the rest folded."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ..model import Run
from .columns import details, filled
from .layout import aligned, tabled, under_their_functions, width_of, wrapped
from .rows import Row
from .summary import Summary
from .table import Table, severity, some
from .text import log_lines

_ROWS, _FAILURES, _BESIDE_FAILURES, _REMARKS, _NAMES = 20, 40, 5, 10, 3
_TABLE_ROWS, _PARTS = 24, 5
_BOLD, _DIM = "1", "2"
_COLOURS = {"bad": "31", "good": "32", "doubt": "33", "better": "36", "plain": _DIM}
# Every table has the first columns. It takes the others, in this order, while they fit.
_ALWAYS = ("baseline", "now", "delta", "verdict")
_IF_THEY_FIT = (
    *("registers", "spills", "local", "shared", "limit", "by", "rate", "interval", "error"),
    *("of peak", "median", "spread", "first call", "counters"),
)
_ALL = "(-v lists all)"


def render(run: Run, width: int = 80, colour: bool = False, verbose: bool = False) -> list[str]:
    summary = Summary(run)
    sections = [
        _results(summary, width, verbose),
        *(_details(summary, width) if verbose else []),
        *(_table(table, width, verbose) for table in summary.tables),
        _remarks(summary, width, verbose),
        _setting(summary, width, verbose),
        _ending(summary, width),
    ]
    text = "\n\n".join(filter(None, map("\n".join, sections)))
    # Users' text has been made printable, so every escape is one of ours.
    return log_lines([text if colour else re.sub(r"\x1b\[[\d;]+m", "", text)])


def _painted(text: str, colour: str) -> str:
    return "\n".join(f"\x1b[{colour}m{line}\x1b[0m" for line in text.splitlines())


def _worth_a_row(rows: Sequence[Row]) -> Sequence[Row]:
    """A timer brings its test's others, if few. Times alone are shown if there is no more."""
    if len(rows) <= _ROWS:
        return rows
    ranked = sorted((row.result for row in rows), key=severity)
    failing = [result for result in ranked if result.fails][:_FAILURES]
    telling = [r for r in ranked if not r.fails and (r.ratio or r.verdict != "new")]
    chosen = failing + telling[: max(_ROWS - len(failing), _BESIDE_FAILURES)]
    keys, sizes = {r.key for r in chosen or ranked[:_ROWS]}, Counter(r.id for r in ranked)
    tests = {key.id for key in keys if sizes[key.id] <= _ROWS}
    return [row for row in rows if row.result.key in keys or row.result.id in tests]


def _results(summary: Summary, width: int, verbose: bool) -> Iterator[str]:
    shown = summary.rows if verbose else _worth_a_row(summary.rows)
    if not shown:
        return
    names = ["test", *(summary.labels[row.result.key] for row in shown)]
    cells = filled([r.cells if verbose else r.cells | details(r.result) for r in shown])
    cells["verdict"] = cells.pop("verdict")
    kept = _that_fit(names, cells, width)
    headings, *lines = aligned(list(zip(names, *kept, strict=True)), width)
    yield _painted(headings, _BOLD)
    said = set()  # the timers of a test share much
    for row, line in zip(shown, lines, strict=True):
        verdict = row.cells["verdict"]
        yield line.removesuffix(verdict) + _painted(verdict, _COLOURS[row.tone])
        for text in (*row.why, *row.result.causes):
            if (row.result.id, text) not in said:
                said.add((row.result.id, text))
                yield wrapped(f"    {text}", width, 6)
    every, listed = (Counter(r.result.verdict for r in rows) for rows in (summary.rows, shown))
    if hidden := every - listed:
        tally = ", ".join(f"{number} {verdict}" for verdict, number in hidden.items())
        yield _painted(wrapped(f"... and {hidden.total()} more: {tally} {_ALL}", width), _DIM)


def _that_fit(names: list[str], cells: dict[str, list[str]], width: int) -> list[list[str]]:
    """No column is added at the price of a row's one line."""
    kept = {title for title in _ALWAYS if title in cells}
    if width_of([names, *map(cells.__getitem__, kept)]) > width:
        names = [name for _, name in under_their_functions(names)]
    for title in (title for title in _IF_THEY_FIT if title in cells):
        if width_of([names, *map(cells.__getitem__, [*kept, title])]) <= width:
            kept.add(title)
    return [column for title, column in cells.items() if title in kept]


def _details(summary: Summary, width: int) -> Iterator[list[str]]:
    """As many tables as the columns need."""
    first = ["test", *(summary.labels[row.result.key] for row in summary.rows)]
    cells = filled([row.cells | details(row.result) for row in summary.rows])
    tables: list[list[list[str]]] = []
    for column in (column for title, column in cells.items() if title not in _ALWAYS):
        if not tables or width_of([first, *tables[-1], column]) > width:
            tables.append([])
        tables[-1].append(column)
    for part in tables:
        headings, *rows = aligned(list(zip(first, *part, strict=True)), width, words_last=False)
        yield [_painted(headings, _BOLD), *rows]


def _table(table: Table, width: int, verbose: bool) -> Iterator[str]:
    most = _PARTS if table.section == "Profiles" else _TABLE_ROWS
    rows, hidden = table.shortened(None if verbose else most)
    yield _painted(wrapped(table.title, width), _BOLD)
    yield from tabled(rows, width)
    if hidden:
        yield _painted(f"... and {hidden} more {_ALL}", _DIM)


def _remarks(summary: Summary, width: int, verbose: bool) -> Iterator[str]:
    remarks = list(summary.remarks.items())
    for text, tests in remarks[: None if verbose else _REMARKS]:
        yield wrapped(f"{some(tests, None if verbose else _NAMES)}: {text}", width)
    if not verbose and len(remarks) > _REMARKS:
        yield _painted(f"... and {len(remarks) - _REMARKS} more remarks {_ALL}", _DIM)


def _setting(summary: Summary, width: int, verbose: bool) -> Iterator[str]:
    for name, text in summary.setting.items():
        if verbose or name not in ("commit", "date", "software"):
            lines = wrapped(f"{name:9} {text}", width, 10)
            yield _painted(lines, _COLOURS["doubt"]) if name == "changed" else lines


def _ending(summary: Summary, width: int) -> Iterator[str]:
    yield from (wrapped(note, width, 4) for note in summary.notes)
    errors = (line for problem in summary.problems for line in f"error: {problem}".splitlines())
    yield from (_painted(wrapped(line, width), _COLOURS["bad"]) for line in errors if line)
    yield _painted(wrapped(summary.conclusion, width), f"{_BOLD};{_COLOURS[summary.tone]}")
