"""The report in the terminal: failures first, then deltas, and the rest folded."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..model import Result, Run
from . import columns, table, winners
from .layout import aligned, under_their_functions, width_of, wrapped
from .text import log_safe
from .variants import groups

_ROWS, _FAILURES, _BESIDE_FAILURES, _REMARKS, _CASES, _PARTS = 20, 40, 5, 10, 12, 5
_BOLD, _DIM, _RED, _GREEN, _YELLOW, _CYAN = "1", "2", "31", "32", "33", "36"
_COLOURS = {"pass": _GREEN, "improved": _CYAN, "reference": _DIM}
# Every table has the first columns. It takes the others, in this order, while they fit.
_ALWAYS = ("baseline", "now", "delta", "verdict")
_IF_THEY_FIT = (
    *("registers", "spills", "local", "shared"),
    "limit",
    "by",
    "rate",
    "interval",
    "error",
    "of peak",
    "median",
    "spread",
    "first call",
    "counters",
)
_ALL = "(-v lists all)"


class _Line(NamedTuple):
    text: str
    colour: str = ""
    coloured_from: int = 0


def render(run: Run, width: int = 80, colour: bool = False, verbose: bool = False) -> list[str]:
    sections = [
        _results(run, width, verbose),
        _details(run, width) if verbose else [],
        *(_profile(result, width, verbose) for result in run.results if run.profiled),
        *(
            _variants(winners.title(g), winners.rows(g), width, verbose)
            for g in groups(run.results)
        ),
        _remarks(run, width, verbose),
        _setting(run, width, verbose),
        _ending(run, width),
    ]
    lines: list[str] = []
    for section in filter(None, map(list, sections)):
        if lines:
            lines.append("")
        for text, code, start in section:
            painted = f"{text[:start]}\x1b[{code}m{text[start:]}\x1b[0m"
            lines.append(log_safe(painted if colour and code else text))
    return lines


def _wrapped(text: str, width: int, code: str = "", indent: int = 2) -> Iterator[_Line]:
    return (_Line(line, code) for line in wrapped(text, width, indent))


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


def _results(run: Run, width: int, verbose: bool) -> Iterator[_Line]:
    shown = table.test_by_test(run.results if verbose else _worth_a_row(run.results))
    if not shown:
        return
    labels = table.labels(run.results)
    names = ["test", *(labels[result.key] for result in shown)]
    cells = columns.judged(shown) | ({} if verbose else columns.details(shown))
    cells["verdict"] = cells.pop("verdict")
    filled = {title: _column(title, column) for title, column in cells.items() if any(column)}
    kept = _that_fit(names, filled, width)
    rows = list(zip(names, *kept, strict=True))
    headings, *body = aligned(rows, width)
    yield from (_Line(line, _BOLD) for line in headings)
    for result, row, lines in zip(shown, rows[1:], body, strict=True):
        code = _RED if result.fails else _COLOURS.get(result.verdict, _YELLOW)
        yield from map(_Line, lines[:-1])
        yield _Line(lines[-1], code, len(lines[-1]) - len(row[-1]))
        for cause in result.causes:
            yield from _wrapped(f"    {cause}", width, indent=6)
    hidden = Counter(r.verdict for r in run.results) - Counter(r.verdict for r in shown)
    if hidden:
        tally = ", ".join(f"{number} {verdict}" for verdict, number in hidden.items())
        yield from _wrapped(f"... and {hidden.total()} more: {tally} {_ALL}", width, _DIM)


def _column(title: str, cells: Sequence[str]) -> list[str]:
    return [title, *(cell or "-" for cell in cells)]


def _that_fit(names: list[str], filled: dict[str, list[str]], width: int) -> list[list[str]]:
    """No column is added at the price of a row's one line."""
    kept = {title for title in _ALWAYS if title in filled}
    if width_of([names, *map(filled.__getitem__, kept)]) > width:
        names = [lines[-1] for lines in under_their_functions(names)]
    for title in (title for title in _IF_THEY_FIT if title in filled):
        if width_of([names, *map(filled.__getitem__, [*kept, title])]) <= width:
            kept.add(title)
    return [column for title, column in filled.items() if title in kept]


def _details(run: Run, width: int) -> Iterator[_Line]:
    results = table.test_by_test(run.results)
    names = table.short_names(result.key for result in results)
    first = ["test", *(names[result.key] for result in results)]
    judged = columns.judged(results)
    cells = {
        title: judged[title] for title in ("interval", "limit", "by", "error")
    } | columns.details(results)
    tables: list[list[list[str]]] = []
    for column in (_column(title, column) for title, column in cells.items() if any(column)):
        if not tables or width_of([first, *tables[-1], column]) > width:
            tables.append([])
        tables[-1].append(column)
    for index, part in enumerate(tables):
        if index:
            yield _Line("")
        rows = list(zip(first, *part, strict=True))
        for number, lines in enumerate(aligned(rows, width, words_last=False)):
            yield from (_Line(line, "" if number else _BOLD) for line in lines)


def _profile(result: Result, width: int, verbose: bool) -> Iterator[_Line]:
    totals, rows = columns.where_the_time_goes(result, 4 * _PARTS if verbose else _PARTS)
    if rows:
        name = str(result.key).partition("::")[2]
        yield from _wrapped(f"{name}: {totals or 'where the time goes'}", width, _BOLD)
        for lines in aligned(rows, width - 2, words_last=False):
            yield from (_Line(f"  {line}") for line in lines)


def _variants(title: str, rows: list[list[str]], width: int, verbose: bool) -> Iterator[_Line]:
    yield from _wrapped(title, width, _BOLD)
    if width_of(zip(*rows, strict=True)) > width and "best" in rows[0]:
        best = rows[0].index("best")  # it only repeats another column
        rows = [row[:best] + row[best + 1 :] for row in rows]
    hidden = 0 if verbose else max(len(rows) - 2 - _CASES, 0)
    *body, means = aligned(rows[: len(rows) - 1 - hidden] + rows[-1:], width)
    yield from (_Line(line) for lines in body for line in lines)
    if hidden:
        yield _Line(f"... and {hidden} more {_ALL}", _DIM)
    yield from map(_Line, means)


def _remarks(run: Run, width: int, verbose: bool) -> Iterator[_Line]:
    remarks = table.remarks(run)
    for text, names in remarks if verbose else remarks[:_REMARKS]:
        yield from _wrapped(f"{table.some(names, len(names) if verbose else 2)}: {text}", width)
    if not verbose and len(remarks) > _REMARKS:
        yield _Line(f"... and {len(remarks) - _REMARKS} more remarks {_ALL}", _DIM)


def _setting(run: Run, width: int, verbose: bool) -> Iterator[_Line]:
    for name, text in table.setting(run).items():
        if verbose or name != "software":
            yield from _wrapped(f"{name:9} {text}", width, _YELLOW if name == "changed" else "", 10)


def _ending(run: Run, width: int) -> Iterator[_Line]:
    for note in run.notes:
        yield from _wrapped(note, width, indent=4)
    for problem in run.problems:
        for line in f"error: {problem}".splitlines():
            yield from _wrapped(line, width, _RED)
    all_checked = run.results and not run.missing and all(r.checked for r in run.results)
    code = _RED if run.fails else _GREEN if all_checked or run.mode == "update" else _YELLOW
    yield from _wrapped(table.conclusion(run), width, f"{_BOLD};{code}")
