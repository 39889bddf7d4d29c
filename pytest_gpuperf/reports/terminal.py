"""The report in the terminal."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from tabulate import tabulate

from ..gate.variants import groups
from ..records import Result, Run
from . import table, winners
from .text import log_safe, printable

_ROWS_PER_VERDICT, _REMARKS, _CASES = 20, 10, 12
_BOLD, _RED, _GREEN, _YELLOW, _CYAN = "1", "31", "32", "33", "36"
_COLOURS = {"pass": _GREEN, "improved": _CYAN, "reference": "2"}

# A line, and the colour of its last cell or, for a heading or a sentence, of all of it.
_Line = tuple[str, str, int]


def render(run: Run, width: int = 80, colour: bool = False, verbose: bool = False) -> list[str]:
    sections = [
        _header(run, width),
        _results(run, width, verbose),
        _details(run, width) if verbose else [],
        *(
            _variants(winners.title(g), winners.rows(g), width, verbose)
            for g in groups(run.results)
        ),
        _remarks(run, width, verbose),
        _ending(run, width),
    ]
    lines: list[str] = []
    for section in filter(None, map(list, sections)):
        lines += [""] * bool(lines)
        for text, code, start in section:
            painted = f"{text[:start]}\x1b[{code}m{text[start:]}\x1b[0m"
            lines.append(log_safe(painted if colour and code else text))
    return lines


def wrapped(text: str, width: int, indent: int = 2) -> list[str]:
    return textwrap.wrap(
        printable(text),
        width,
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _wrapped(text: str, width: int, code: str = "", indent: int = 2) -> Iterator[_Line]:
    return ((line, code, 0) for line in wrapped(text, width, indent))


def aligned(
    rows: Sequence[Sequence[str]], width: int, *, words_last: bool = True
) -> list[list[str]]:
    """The lines of each row. A name too long for its column gets a line of its own, uncut."""
    rows = [[printable(cell) for cell in row] for row in rows]
    columns = len(rows[0]) - 1
    alignment = ["right"] * (columns - 1) + ["left" if words_last else "right"]
    figures = tabulate(
        [row[1:] for row in rows], tablefmt="plain", colalign=alignment, disable_numparse=True
    ).splitlines()
    room = max(width - max(map(len, figures)) - 2, 0)
    names = [[row[0]] for row in rows]
    if max(len(row[0]) for row in rows) > room:
        names = list(_under_their_functions(row[0] for row in rows))
    room = min(room, max(len(name) for *_, name in names))
    filled = [lines if len(lines[-1]) <= room else [*lines, ""] for lines in names]
    return [
        [*above, f"{name:{room}}  {line}".rstrip()]
        for (*above, name), line in zip(filled, figures, strict=True)
    ]


def _under_their_functions(names: Iterable[str]) -> Iterator[list[str]]:
    """`test_a[1]` and `test_a[2]` become the heading `test_a`, then `[1]` and `[2]`."""
    heading = None
    for name in names:
        function, bracket, rest = name.partition("[")
        yield [*[function] * (function != heading), f"  [{rest}"] if bracket else [name]
        heading = function if bracket else None


def _header(run: Run, width: int) -> Iterator[_Line]:
    for name, text in table.header(run).items():
        yield from _wrapped(f"{name:9} {text}", width, _YELLOW * (name == "changed"), indent=10)


def _results(run: Run, width: int, verbose: bool) -> Iterator[_Line]:
    seen: Counter[str] = Counter()
    shown = []
    for result in table.worst_first(run.results):
        seen[result.verdict] += 1
        if verbose or seen[result.verdict] <= _ROWS_PER_VERDICT:
            shown.append(result)
    if not shown:
        return
    names = table.labels(run.results)
    rows = [["test", *table.HEADINGS], *([names[r.key], *table.cells(r)] for r in shown)]
    filled = [column for column in zip(*rows, strict=True) if set(column[1:]) != {"-"}]
    rows = [list(row) for row in zip(*filled, strict=True)]
    if not verbose:
        _add_details_that_fit(rows, shown, width)
    headings, *body = aligned(rows, width)
    yield from ((line, _BOLD, 0) for line in headings)
    for result, row, lines in zip(shown, rows[1:], body, strict=True):
        code = _RED if result.fails else _COLOURS.get(result.verdict, _YELLOW)
        yield from ((line, "", 0) for line in lines[:-1])
        yield lines[-1], code, len(lines[-1]) - len(row[-1])
    hidden = seen - Counter(result.verdict for result in shown)
    if hidden:
        tally = ", ".join(f"{number} more {verdict}" for verdict, number in hidden.items())
        yield from _wrapped(f"... and {tally} (-v lists all)", width)


def _detail_columns(results: Sequence[Result]) -> Iterator[list[str]]:
    for heading, cell in table.DETAILS.items():
        column = [cell(r.measurement) if r.measurement else "" for r in results]
        if any(column):
            yield [heading, *(text or "-" for text in column)]


def _add_details_that_fit(rows: list[list[str]], results: Sequence[Result], width: int) -> None:
    used = sum(max(map(len, column)) + 2 for column in zip(*rows, strict=True)) - 2
    for column in _detail_columns(results):
        used += max(map(len, column)) + 2
        if used > width:
            return
        for row, cell in zip(rows, column, strict=True):
            row.insert(-1, cell)


def _details(run: Run, width: int) -> Iterator[_Line]:
    results = table.worst_first(run.results)
    names = table.short_names(result.key for result in results)
    first = ["test", *(names[result.key] for result in results)]
    tables: list[list[list[str]]] = []
    for column in _detail_columns(results):
        if not tables or sum(max(map(len, c)) + 2 for c in [*tables[-1], column]) > width:
            tables.append([])
        tables[-1].append(column)
    for columns in tables:
        rows = list(zip(first, *columns, strict=True))
        for number, lines in enumerate(aligned(rows, width, words_last=False)):
            yield from ((line, _BOLD * (number == 0), 0) for line in lines)


def _variants(title: str, rows: list[list[str]], width: int, verbose: bool) -> Iterator[_Line]:
    yield from _wrapped(title, width, _BOLD)
    hidden = 0 if verbose else max(len(rows) - 2 - _CASES, 0)
    *body, means = aligned(rows[: len(rows) - 1 - hidden] + rows[-1:], width)
    yield from ((line, "", 0) for lines in body for line in lines)
    if hidden:
        yield f"... and {hidden} more (-v lists all)", "", 0
    yield from ((line, "", 0) for line in means)


def _remarks(run: Run, width: int, verbose: bool) -> Iterator[_Line]:
    remarks = table.remarks(run)
    for text, names in remarks if verbose else remarks[:_REMARKS]:
        yield from _wrapped(f"{table.some(names, len(names) if verbose else 3)}: {text}", width)
    if not verbose and len(remarks) > _REMARKS:
        yield f"... and {len(remarks) - _REMARKS} more remarks (-v lists all)", "", 0


def _ending(run: Run, width: int) -> Iterator[_Line]:
    for note in run.notes:
        yield from _wrapped(note, width, indent=4)
    for problem in run.problems:
        for line in f"error: {problem}".splitlines():
            yield from _wrapped(line, width, _RED)
    all_checked = run.results and not run.missing and all(r.checked for r in run.results)
    code = _RED if run.fails else _GREEN if all_checked or run.mode == "update" else _YELLOW
    yield from _wrapped(table.conclusion(run), width, f"{_BOLD};{code}")
