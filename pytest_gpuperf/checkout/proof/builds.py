"""Which of a tree's sources a compiled file was built from, and whether it is older than they."""

import mmap
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".pyx", ".rs", ".f", ".f90")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".pxd", ".pxi")
# Compilers leave each source's name among the symbols. Cython and nvcc keep only its stem.
_ENDING = re.compile(rb"\.(?:c|cc|cpp|cxx|cu|hip|pyx|rs|f|f90|cudafe1\.cpp)\0")
_STEM = re.compile(rb"(?:tmpxft_\w+?-\d+_)?([\w+.-]+)\Z")
_INCLUDE = re.compile(rb'^\s*#?\s*include\s*["<]([^">]+)', re.M)
_LONGEST_NAME = 120


class Builds:
    def __init__(self, tree: Path, files: Iterable[str]) -> None:
        self._tree = tree
        self.sources = {name for name in files if name.lower().endswith(_SOURCES + _HEADERS)}
        self._headers: dict[str, set[str]] = defaultdict(set)
        for name in self.sources:
            self._headers[PurePosixPath(name).name].add(name)
        self._made_from: dict[Path, set[str]] = {}

    def made_from(self, built: Path) -> set[str]:
        """The sources that it names, and what those include. A stripped file names none."""
        if built not in self._made_from:
            stems = _stems_in(built) if self.sources else set()
            compiled = (name for name in self.sources if name.lower().endswith(_SOURCES))
            found = {name for name in compiled if PurePosixPath(name).stem in stems}
            pending = list(found)
            while pending:
                included = self._included_by(pending.pop()) - found
                found |= included
                pending += included
            self._made_from[built] = found
        return self._made_from[built]

    def _included_by(self, source: str) -> set[str]:
        with suppress(OSError):
            names = _INCLUDE.findall((self._tree / source).read_bytes())
            short = (PurePosixPath(name.decode(errors="replace")).name for name in names)
            return {header for name in short for header in self._headers.get(name, ())}
        return set()

    def why_stale(self, built: Collection[Path], changed: Callable[[], Collection[str]]) -> str:
        """Empty unless one of the `changed` sources is newer than what was built from it."""
        ages = {file: _modified(file) for file in built}
        oldest = min(ages.values(), default=float("inf"))
        newer = {name for name in self.sources if _modified(self._tree / name, 0) > oldest}
        for source in sorted(newer.intersection(changed()) if newer else ()):
            owners = [file for file in built if source in self.made_from(file)]
            # Any file that names no source may hold it, so the newest of those must do.
            stripped = sorted((f for f in built if not self.made_from(f)), key=ages.__getitem__)
            for file in owners or stripped[-1:]:
                if ages[file] < _modified(self._tree / source, 0):
                    return (
                        f"{file.name} was built before {source} changed, so it is not this code. "
                        f"Build it again or, if it is up to date, touch {file}"
                    )
        return ""


def _modified(file: Path, if_absent: float = float("inf")) -> float:
    return file.stat().st_mtime if file.exists() else if_absent


def _stems_in(built: Path) -> set[str]:
    with (
        suppress(OSError, ValueError),
        built.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        ends = [ending.start() for ending in _ENDING.finditer(content)]
        before = (content[max(end - _LONGEST_NAME, 0) : end] for end in ends)
        return {match[1].decode() for text in before if (match := _STEM.search(text))}
    return set()
