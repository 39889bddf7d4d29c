"""Text and tables fitted to a terminal's width."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from tabulate import tabulate

from .text import printable

_BEFORE_A_COMMAND = re.compile(r"(?<=:) (?=(?:pytest -|gpuperf bisect |git fetch ))")


def wrapped(text: str, width: int, indent: int = 2) -> str:
    """A command at its end is never broken, so that it can be pasted."""
    words, *command = _BEFORE_A_COMMAND.split(printable(text), maxsplit=1)
    lines = textwrap.wrap(
        words, width, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )
    fits = command and len(lines[-1]) + len(command[0]) < width
    return (" " if fits else "\n" + " " * indent).join(["\n".join(lines), *command])


def width_of(columns: Iterable[Iterable[str]]) -> int:
    return sum(max(map(len, column)) + 2 for column in columns) - 2


def aligned(rows: Sequence[Sequence[str]], width: int) -> list[str]:
    """The text of each row. A name too long for its column gets a line of its own, uncut."""
    rows = [[printable(cell) for cell in row] for row in rows]
    alignment = ["right"] * (len(rows[0]) - 2) + ["left"]
    figures = tabulate(
        [row[1:] for row in rows], tablefmt="plain", colalign=alignment, disable_numparse=True
    ).splitlines()
    room = max(width - max(map(len, figures)) - 2, 0)
    names = [("", row[0]) for row in rows]
    if max(len(row[0]) for row in rows) > room:
        names = list(under_their_functions(row[0] for row in rows))
    room = min(room, max(len(name) for _, name in names))
    starts = (
        heading + (name.ljust(room) if len(name) <= room else f"{name}\n" + " " * room)
        for heading, name in names
    )
    return [f"{start}  {line}".rstrip() for start, line in zip(starts, figures, strict=True)]


def under_their_functions(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each after any line that heads it: `a[1]` and `a[2]` become `a`, then `[1]` and `[2]`."""
    last = None
    for name in names:
        function, bracket, rest = name.partition("[")
        heading = "" if function == last else f"{function}\n"
        yield (heading, f"  [{rest}") if bracket else ("", name)
        last = function if bracket else None
