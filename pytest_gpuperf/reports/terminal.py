"""The report in the terminal: failures first, then deltas, and the rest folded."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import indent

from ..model import Result, Run
from . import columns, kernels, table
from .layout import aligned, under_their_functions, width_of, wrapped
from .text import log_lines
from .variants import Group, groups

_ROWS, _FAILURES, _BESIDE_FAILURES, _REMARKS, _CASES, _PARTS = 20, 40, 5, 10, 24, 5
_BOLD, _DIM, _RED, _GREEN, _YELLOW, _CYAN = "1", "2", "31", "32", "33", "36"
_COLOURS = {"pass": _GREEN, "improved": _CYAN, "reference": _DIM}
# Every table has the first columns. It takes the others, in this order, while they fit.
_ALWAYS = ("baseline", "now", "delta", "verdict")
_IF_THEY_FIT = (
    *("registers", "spills", "local", "shared", "limit", "by", "rate", "interval", "error"),
    *("of peak", "median", "spread", "first call", "counters"),
)
_ALL = "(-v lists all)"


def render(run: Run, width: int = 80, colour: bool = False, verbose: bool = False) -> list[str]:
    upgrade = kernels.upgrade(run.results, None if verbose else _CASES)
    sections = [
        _results(run, width, verbose),
        *(_details(run, width) if verbose else []),
        *(_profile(result, width, verbose) for result in run.results if run.profiled),
        *(_variants(group, width, verbose) for group in groups(run.results)),
        upgrade.lines(width) if upgrade else [],
        _remarks(run, width, verbose),
        _setting(run, width, verbose),
        _ending(run, width),
    ]
    text = "\n\n".join(filter(None, map("\n".join, sections)))
    # Users' text has been made printable, so every escape is one of ours.
    return log_lines([text if colour else re.sub(r"\x1b\[[\d;]+m", "", text)])


def _painted(text: str, colour: str) -> str:
    return "\n".join(f"\x1b[{colour}m{line}\x1b[0m" for line in text.splitlines())


def _worth_a_row(results: Sequence[Result]) -> list[Result]:
    """With any of a test's timers come its others. Times alone are shown if there is no more."""
    if len(results) <= _ROWS:
        return list(results)
    ranked = table.worst_first(results)
    failing = [result for result in ranked if result.fails][:_FAILURES]
    telling = [r for r in ranked if not r.fails and (r.ratio or r.verdict != "new")]
    chosen = failing + telling[: max(_ROWS - len(failing), _BESIDE_FAILURES)]
    tests = {result.id for result in chosen or ranked[:_ROWS]}
    return [result for result in results if result.id in tests]


def _results(run: Run, width: int, verbose: bool) -> Iterator[str]:
    shown = table.test_by_test(run.results if verbose else _worth_a_row(run.results))
    if not shown:
        return
    labels = table.labels(run.results)
    names = ["test", *(labels[result.key] for result in shown)]
    cells = columns.judged(shown) | ({} if verbose else columns.details(shown))
    cells["verdict"] = cells.pop("verdict")
    kept = _that_fit(names, _filled(cells), width)
    headings, *rows = aligned(list(zip(names, *kept, strict=True)), width)
    yield _painted(headings, _BOLD)
    for result, row, verdict in zip(shown, rows, cells["verdict"], strict=True):
        colour = _RED if result.fails else _COLOURS.get(result.verdict, _YELLOW)
        yield row.removesuffix(verdict) + _painted(verdict, colour)
        yield from (wrapped(f"    {cause}", width, 6) for cause in result.causes)
    if hidden := Counter(r.verdict for r in run.results) - Counter(r.verdict for r in shown):
        tally = ", ".join(f"{number} {verdict}" for verdict, number in hidden.items())
        yield _painted(wrapped(f"... and {hidden.total()} more: {tally} {_ALL}", width), _DIM)


def _filled(cells: dict[str, list[str]]) -> dict[str, list[str]]:
    return {title: columns.headed(title, column) for title, column in cells.items() if any(column)}


def _that_fit(names: list[str], filled: dict[str, list[str]], width: int) -> list[list[str]]:
    """No column is added at the price of a row's one line."""
    kept = {title for title in _ALWAYS if title in filled}
    if width_of([names, *map(filled.__getitem__, kept)]) > width:
        names = [name for _, name in under_their_functions(names)]
    for title in (title for title in _IF_THEY_FIT if title in filled):
        if width_of([names, *map(filled.__getitem__, [*kept, title])]) <= width:
            kept.add(title)
    return [column for title, column in filled.items() if title in kept]


def _details(run: Run, width: int) -> Iterator[list[str]]:
    """As many tables as the columns need."""
    results = table.test_by_test(run.results)
    names = table.short_names(result.key for result in results)
    first = ["test", *(names[result.key] for result in results)]
    cells = columns.judged(results) | columns.details(results)
    tables: list[list[list[str]]] = []
    for column in (column for title, column in _filled(cells).items() if title not in _ALWAYS):
        if not tables or width_of([first, *tables[-1], column]) > width:
            tables.append([])
        tables[-1].append(column)
    for part in tables:
        headings, *rows = aligned(list(zip(first, *part, strict=True)), width, words_last=False)
        yield [_painted(headings, _BOLD), *rows]


def _profile(result: Result, width: int, verbose: bool) -> Iterator[str]:
    totals, rows = columns.where_the_time_goes(result, 4 * _PARTS if verbose else _PARTS)
    if rows:
        name = str(result.key).partition("::")[2]
        yield _painted(wrapped(f"{name}: {totals or 'where the time goes'}", width), _BOLD)
        yield from (indent(row, "  ") for row in aligned(rows, width - 2, words_last=False))


def _variants(group: Group, width: int, verbose: bool) -> Iterator[str]:
    yield _painted(wrapped(group.title(), width), _BOLD)
    yield from aligned(group.table(None if verbose else _CASES), width)
    if not verbose and (hidden := len(group.rows()) - 1 - _CASES) > 0:
        yield _painted(f"... and {hidden} more {_ALL}", _DIM)


def _remarks(run: Run, width: int, verbose: bool) -> Iterator[str]:
    remarks = table.remarks(run, None if verbose else 2)
    yield from (wrapped(text, width) for text in remarks[: None if verbose else _REMARKS])
    if not verbose and len(remarks) > _REMARKS:
        yield _painted(f"... and {len(remarks) - _REMARKS} more remarks {_ALL}", _DIM)


def _setting(run: Run, width: int, verbose: bool) -> Iterator[str]:
    for name, text in table.setting(run).items():
        if verbose or name != "software":
            lines = wrapped(f"{name:9} {text}", width, 10)
            yield _painted(lines, _YELLOW) if name == "changed" else lines


def _ending(run: Run, width: int) -> Iterator[str]:
    yield from (wrapped(note, width, 4) for note in run.notes if note)
    errors = (line for problem in run.problems for line in f"error: {problem}".splitlines())
    yield from (_painted(wrapped(line, width), _RED) for line in errors if line)
    all_checked = run.results and not run.missing and all(r.checked for r in run.results)
    colour = _RED if run.fails else _GREEN if all_checked or run.mode == "update" else _YELLOW
    yield _painted(wrapped(table.conclusion(run), width), f"{_BOLD};{colour}")
