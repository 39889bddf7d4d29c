"""Which of a tree's sources a compiled file was built from, and whether it is older than they."""

import mmap
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath

from ...formats.files import head
from ...inputs.reachable import reachable

_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".pyx", ".rs", ".f", ".f90")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".pxd", ".pxi")
# Compilers leave each source's name among the symbols. Cython and nvcc keep only its stem.
_ENDING = re.compile(rb"\.(?:c|cc|cpp|cxx|cu|hip|pyx|rs|f|f90|cudafe1\.cpp)\0")
# The linker keeps a name only once, so it may be the tail of its file's initialiser's.
_STEM = re.compile(rb"(?:_GLOBAL__sub_[ID]_(?:\d+_\d+_)?)?(?:tmpxft_\w+?-\d+_)?([\w+.-]+)\Z")
_BENCHMARK = rb"libbenchmark|benchmark_filter|nvbench"
_INCLUDE = re.compile(rb'^\s*#?\s*include\s*["<]([^">]+)', re.M)
_BUILD_FILE = re.compile(r"(.*/)?(CMakeLists\.txt|.*\.cmake|Makefile|meson\.build|setup\.py)")
_LONGEST_NAME = 120


def is_source(name: str) -> bool:
    return name.lower().endswith(_SOURCES + _HEADERS)


def is_build_file(name: str) -> bool:
    return bool(_BUILD_FILE.fullmatch(name))


def is_elf(file: Path) -> bool:
    return file.is_file() and head(file).startswith(b"\x7fELF")


class Builds:
    def __init__(self, tree: Path, files: Iterable[str]) -> None:
        self._tree = tree
        self.sources = {name for name in files if is_source(name)}
        self._headers: dict[str, set[str]] = defaultdict(set)
        for name in self.sources:
            self._headers[PurePosixPath(name).name].add(name)
        self.made_from = cache(self._made_from)

    def _made_from(self, built: Path) -> set[str]:
        """The sources that it names, and what those include. A stripped file names none."""
        stems = _stems_in(built) if self.sources else set()
        compiled = (name for name in self.sources if name.lower().endswith(_SOURCES))
        return reachable((n for n in compiled if PurePosixPath(n).stem in stems), self._included_by)

    def is_surely_ours(self, built: Path) -> bool:
        """Of a file outside the tree, which may share the name of a source by chance."""
        own = {PurePosixPath(name).stem for name in self.made_from(built)}
        others = _stems_in(built) - own - {"crtstuff"}
        is_program = ".so" not in built.name
        return len(own) > len(others) or (is_program and bool(search(built, _BENCHMARK)))

    def may_hold(self, built: Path, changed: Collection[str]) -> str:
        """One of these sources, if any. A stripped file may hold all that is older than it."""
        if own := self.made_from(built):
            return min(own.intersection(changed), default="")
        older = (name for name in changed if _modified(self._tree / name) < _modified(built))
        if changed and self.is_surely_ours(built):
            return min(changed)
        return "" if not changed or _stems_in(built) else min(older, default="")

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


@contextmanager
def _mapped(built: Path) -> Iterator[bytes | mmap.mmap]:
    if not built.is_file() or not built.stat().st_size or not os.access(built, os.R_OK):
        yield b""
        return
    with built.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


def search(built: Path, pattern: bytes) -> list[bytes]:
    with _mapped(built) as content:
        return re.findall(pattern, content)


def _stems_in(built: Path) -> set[str]:
    with _mapped(built) as content:
        ends = [ending.start() for ending in _ENDING.finditer(content)]
        before = (content[max(end - _LONGEST_NAME, 0) : end] for end in ends)
        return {match[1].decode() for text in before if (match := _STEM.search(text))}
