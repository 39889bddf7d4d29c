"""What each side loaded, and from where."""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from ...inputs import built
from .startup.sitecustomize import append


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
            # Not getattr: a lazy module would import on being asked.
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            top = name.partition(".")[0]
            is_ours = top in ("pytest_gpuperf", "__main__", "__mp_main__", "sitecustomize")
            if isinstance(file, str) and os.path.isabs(file) and not is_ours:
                events.append(("loaded", name, os.path.realpath(file)))
        append(self._log, events)


class Origins:
    """In the run: all that the processes of one side have logged."""

    def __init__(self, log: str) -> None:
        self._log, self._offset = Path(log), 0
        self.loaded: set[Origin] = set()
        # Modules that were not found, each with the file that asked for it.
        self.missing: set[Origin] = set()

    def read(self) -> set[Origin]:
        """Returns what has been loaded since the last call."""
        if not self._log.exists():
            return set()
        with self._log.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        events = [
            (what, Origin(name, Path(path))) for what, name, path in map(json.loads, set(lines))
        ]
        added = {origin for what, origin in events if what == "loaded"} - self.loaded
        self.loaded |= added
        self.missing |= {origin for what, origin in events if what == "missing"}
        return added
