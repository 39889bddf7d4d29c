"""What each side loaded, and from where."""

import json
import os
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ...inputs import built
from ...inputs.packages import file_of
from .startup.sitecustomize import append

_OURS = ("pytest_gpuperf", "sitecustomize", "__main__", "__mp_main__")


class Origin(NamedTuple):
    # Empty for a library that ctypes or the linker loaded.
    module: str
    path: Path


class OriginWriter:
    """In a worker. It adds to the log what no import hook sees."""

    def __init__(self, log: str) -> None:
        self._log = log
        self._modules: set[str] = set()
        self._libraries: set[str] = set()

    def write(self) -> None:
        names, libraries = sys.modules.keys() - self._modules, built.files() - self._libraries
        self._modules |= names
        self._libraries |= libraries
        events = [("loaded", "", path) for path in libraries]
        for name in names:
            top, file = name.partition(".")[0], file_of(name)
            if os.path.isabs(file) and top not in _OURS:
                events.append(("loaded", name, _real(file)))
        append(self._log, events)


def _real(file: str) -> str:
    """There are thousands, in few folders."""
    folder, name = os.path.split(file)
    return os.path.realpath(file) if os.path.islink(file) else f"{_real_folder(folder)}/{name}"


_real_folder = cache(os.path.realpath)


class Origins:
    """In the run: all that the processes of one side log from now on."""

    def __init__(self, log: str) -> None:
        self._log = Path(log)
        self._log.touch()
        self._offset = self._log.stat().st_size
        self.loaded: set[Origin] = set()
        # Modules that were not found, each with the file that asked for it.
        self.missing: set[Origin] = set()
        # Whether each file was first `read`, or the side `wrote` it.
        self.opened: dict[Path, str] = {}
        # The module of the tree that opened it, if one did.
        self.openers: dict[Path, Path] = {}
        # The commands that started a Python which nothing could keep on this side.
        self.escaped: set[str] = set()

    def read(self) -> None:
        with self._log.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        for what, name, path in map(json.loads, dict.fromkeys(lines)):
            if what in ("read", "wrote"):
                self.opened.setdefault(Path(path), what)
                self.openers |= {Path(path): Path(name)} if name else {}
            elif what == "escaped":
                self.escaped.add(os.path.basename(path))
            else:
                (self.loaded if what == "loaded" else self.missing).add(Origin(name, Path(path)))
