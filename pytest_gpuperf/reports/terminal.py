"""The report in the terminal: failures first, then deltas, and the rest folded."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Sized

from ..model import Run
from .columns import details
from .layout import aligned, under_their_functions, width_of, wrapped
from .rows import Row
from .summary import Summary
from .table import severity, some, tabular
from .text import log_lines

_ROWS, _FAILURES, _BESIDE_FAILURES, _REMARKS, _NAMES = 20, 40, 5, 10, 3
_TABLE_ROWS, _PARTS, _DETAIL_WIDTH = 24, 5, 16
_BOLD, _DIM = "1", "2"
_COLOURS = {"bad": "31", "good": "32", "doubt": "33", "better": "36", "plain": _DIM}
# Every table has the first columns. It takes the others, in this order, while they fit.
_ALWAYS = ("test", "baseline", "now", "delta", "verdict")
_IF_THEY_FIT = (
    *("registers", "spills", "local", "shared", "limit", "by", "rate", "interval", "error"),
    *("of peak", "median", "spread", "first call", "counters"),
)
_IF_VERBOSE = ("p95", "p99", "p99.9", "host time", "memory")
_ALL = "(-v lists all)"
# By title, each starting with it.
_Columns = dict[str, Sequence[str]]


def render(run: Run, width: int = 80, colour: bool = False, verbose: bool = False) -> list[str]:
    summary = Summary(run)
    sections = [
        _results(summary, width, verbose),
        *(_details(summary, width) if verbose and summary.rows else ()),
        *tables(summary, width, verbose),
        remarks(summary, width, verbose),
        _setting(summary, width, verbose),
    ]
    return joined([*sections, ending(summary, width)], colour)


def joined(sections: Iterable[Iterable[str]], colour: bool = False) -> list[str]:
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
    columns = _columns(summary, shown, [*shown[0].cells, *(() if verbose else _IF_THEY_FIT)])
    columns["verdict"] = columns.pop("verdict")
    headings, *lines = aligned(list(zip(*_that_fit(columns, width), strict=True)), width)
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


def _columns(summary: Summary, rows: Sequence[Row], titles: Sequence[str]) -> _Columns:
    """The tests' names, and those of `titles` that are not empty."""
    cells = (r.cells | _further(r) | {"test": summary.labels[r.result.key]} for r in rows)
    found = tabular([{title: row.get(title, "") for title in ("test", *titles)} for row in cells])
    return {column[0]: column for column in zip(*found, strict=True)}


def _further(row: Row) -> dict[str, str]:
    """A timer's spread and first call would be misread in a row of its memory or its counts."""
    is_of_no_time = row.result.is_timer and row.found and row.found.metric.kind != "latency"
    return {} if is_of_no_time else details(row.result)


def _that_fit(columns: _Columns, width: int) -> list[Sequence[str]]:
    """No column is added at the price of a row's one line."""
    kept = {title: columns[title] for title in _ALWAYS if title in columns}
    if width_of(kept.values()) > width:
        kept["test"] = [name for _, name in under_their_functions(kept["test"])]
    for title in _IF_THEY_FIT:
        if title in columns and width_of([*kept.values(), columns[title]]) <= width:
            kept[title] = columns[title]
    return [column for title, column in columns.items() if title in kept]


def _details(summary: Summary, width: int) -> Iterator[list[str]]:
    """As many tables as the columns need."""
    names, *columns = _columns(summary, summary.rows, _IF_THEY_FIT + _IF_VERBOSE).values()
    most = max(width // _DETAIL_WIDTH, 1)
    for start in range(0, len(columns), most):
        headings, *rows = aligned(list(zip(names, *columns[start:][:most], strict=True)), width)
        yield [_painted(headings, _BOLD), *rows]


def tables(summary: Summary, width: int, verbose: bool) -> Iterator[list[str]]:
    for table in summary.tables:
        most = _PARTS if table.section == "Profiles" else _TABLE_ROWS
        rows = table.rows if verbose else table.shortened(most)
        # A single column beside the names holds sentences, which are too long to align.
        sentences = (wrapped(f"  {name}: {text}", width, 6) for name, text in rows[1:])
        lines = aligned(rows, width) if len(rows[0]) > 2 else list(sentences)
        yield [_painted(wrapped(table.title, width), _BOLD), *lines, *_more(table.rows, rows)]


def _more(every: Sized, shown: Sized) -> Iterator[str]:
    if hidden := len(every) - len(shown):
        yield _painted(f"... and {hidden} more {_ALL}", _DIM)


def remarks(summary: Summary, width: int, verbose: bool) -> Iterator[str]:
    shown = list(summary.remarks.items())[: None if verbose else _REMARKS]
    for text, tests in shown:
        yield wrapped(f"{some(tests, None if verbose else _NAMES)}: {text}", width)
    yield from _more(summary.remarks, shown)


def _setting(summary: Summary, width: int, verbose: bool) -> Iterator[str]:
    for name, text in summary.setting.items():
        if verbose or name not in ("commit", "date", "software"):
            lines = wrapped(f"{name:9} {text}", width, 10)
            yield _painted(lines, _COLOURS["doubt"]) if name == "changed" else lines


def ending(summary: Summary, width: int) -> Iterator[str]:
    yield from (wrapped(note, width, 4) for note in summary.notes)
    errors = (line for problem in summary.problems for line in f"error: {problem}".splitlines())
    yield from (_painted(wrapped(line, width), _COLOURS["bad"]) for line in errors if line)
    yield _painted(wrapped(summary.conclusion, width), f"{_BOLD};{_COLOURS[summary.tone]}")
