"""Keeping users' text as text."""

import re
from collections.abc import Iterable


def printable(text: str) -> str:
    """One line, with control characters shown as escapes instead of being obeyed."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.splitlines()))


def log_safe(line: str) -> str:
    """CI runners obey a log line that starts with `::`, or holds `##[`, as a command."""
    return re.sub(r"^(\s*):(?=:)", r"\1\\:", line).replace("##[", "##\\[")


def log_lines(blocks: Iterable[str]) -> list[str]:
    return [log_safe(line) for block in blocks for line in block.split("\n")]


def markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$#@!]|:(?=/|\w+:)|(?<=www)\.", r"\\\g<0>", printable(text))


def in_natural_order(text: str) -> list[tuple[int, str]]:
    """A key by which `size2` sorts before `size10`."""
    return [(int(digits or 0), rest) for digits, rest in re.findall(r"(\d{0,30})(\D*)", text)]
