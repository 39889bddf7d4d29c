"""Text and tables fitted to a terminal's width."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from tabulate import tabulate

from .text import printable


def wrapped(text: str, width: int, indent: int = 2) -> list[str]:
    """A command at its end is never broken, so that it can be pasted."""
    words, *command = re.split(
        r"(?<=:) (?=(?:pytest -|gpuperf bisect |git fetch ))", printable(text), maxsplit=1
    )
    lines = textwrap.wrap(
        words, width, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )
    if command and len(lines[-1]) + len(command[0]) < width:
        return [*lines[:-1], f"{lines[-1]} {command[0]}"]
    return lines + [" " * indent + line for line in command]


def width_of(columns: Iterable[Iterable[str]]) -> int:
    return sum(max(map(len, column)) + 2 for column in columns) - 2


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
        names = list(under_their_functions(row[0] for row in rows))
    room = min(room, max(len(name) for *_, name in names))
    filled = [lines if len(lines[-1]) <= room else [*lines, ""] for lines in names]
    return [
        [*above, f"{name:{room}}  {line}".rstrip()]
        for (*above, name), line in zip(filled, figures, strict=True)
    ]


def under_their_functions(names: Iterable[str]) -> Iterator[list[str]]:
    """`test_a[1]` and `test_a[2]` become the heading `test_a`, then `[1]` and `[2]`."""
    heading = None
    for name in names:
        function, bracket, rest = name.partition("[")
        if not bracket:
            yield [name]
        else:
            yield [f"  [{rest}"] if function == heading else [function, f"  [{rest}"]
        heading = function if bracket else None
