"""Test ids that stay the same whatever the checkout, the working directory or the plugins."""

import hashlib
import os
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from .keys import REPEAT_PARAMETER, parameters, relative

_LONG_TEXT = 100
_FOLDERS = re.compile(r"(?<![\w./~>:])(?:/[^/\]]+)+/")


@dataclass(frozen=True)
class Names:
    # What tells the item from every other, in any process.
    address: str
    # What its entries are known by. The repetitions of pytest-repeat share it.
    id: str
    # Its id with the absolute paths still in it, as format 1 stored it; or empty.
    former_id: str


_NAMES = pytest.StashKey[Names]()


class Ids:
    def __init__(self, anchor: Path, trees: Sequence[str]) -> None:
        """The first tree holds the anchor. The others are other checkouts of it."""
        self.anchor = anchor
        self._seen: Counter[str] = Counter()
        down, up = os.path.relpath(anchor.resolve(), trees[0]), relative(Path(trees[0]), anchor)
        places = {os.path.expanduser("~"): "~", sys.prefix: "<prefix>"}
        places |= dict.fromkeys(trees, up)
        places |= {os.path.normpath(f"{tree}/{down}"): "." for tree in trees} | {str(anchor): "."}
        # pytest escapes what is not ASCII. The longest comes first, since one may hold another.
        escaped = {at.encode("unicode_escape").decode(): text for at, text in places.items()}
        self._places = sorted(escaped.items(), key=lambda place: -len(place[0]))

    def of(self, item: pytest.Item) -> Names:
        """Ask in the order of collection, which numbers any tests of one name."""
        if _NAMES not in item.stash:
            classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
            prefix = "::".join([relative(item.path, self.anchor), *classes, ""])
            address = prefix + self._portable(_with_long_paths(item))
            self._seen[address] += 1
            number = f" #{self._seen[address]}" if self._seen[address] > 1 else ""
            id, former = _once(address, item), _once(prefix + item.name, item)
            former_id = former if former != id else ""
            item.stash[_NAMES] = Names(address + number, id + number, former_id)
        return item.stash[_NAMES]

    def _portable(self, name: str) -> str:
        if "/" not in name:
            return name
        for place, text in self._places:
            if place != "/":
                start = rf"(?<![\w.]){re.escape(place)}"
                name = re.sub(f"{start}/", "" if text == "." else f"{text}/", name)
                name = re.sub(rf"{start}(?=[\]')]|-(?!\S*/))", text, name)
        return _FOLDERS.sub(_hidden, name)


def _with_long_paths(item: pytest.Item) -> str:
    """pytest numbers a long text instead of showing it, and a path is longer in some checkouts."""
    name = item.name
    for argument, value in parameters(item).items():
        if isinstance(value, str) and os.path.isabs(value) and len(value) > _LONG_TEXT:
            shown = value.encode("unicode_escape").decode().replace("\\", "\\\\")
            name = re.sub(rf"(?<=[\[-]){re.escape(argument)}\d+(?=[\]-])", shown, name, count=1)
    return name


def _hidden(match: re.Match[str]) -> str:
    """Any other folder of this machine becomes a digest. Text that only looks like one stays."""
    for folder in Path(match[0], "file").parents[:-1]:
        # `/media/a.jpg` may be a URL, although this machine has a folder /media.
        file = re.split(r"[\]-]", match.string[match.start() :])[0]
        if os.path.isdir(folder) and (len(folder.parts) > 2 or os.path.exists(file)):
            digest = hashlib.sha256(os.fsencode(folder)).hexdigest()[:6]
            return f"<{digest}>{match[0].removeprefix(str(folder))}"
    return match[0]


def _once(address: str, item: pytest.Item) -> str:
    if REPEAT_PARAMETER in parameters(item):  # pytest-repeat appends `2-5`
        return re.sub(r"-?\d+-\d+\]$", "]", address).removesuffix("[]")
    return address


def tree_of(rootdir: Path) -> Path:
    folder = rootdir.resolve()
    return next((tree for tree in (folder, *folder.parents) if (tree / ".git").exists()), folder)
