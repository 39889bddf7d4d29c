"""Which of the project's files differ between two trees."""

import filecmp
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from .proof.builds import Builds, is_build_file, is_source
from .side import Side


def same_content(first: Path, second: Path) -> bool:
    return first.is_file() and second.is_file() and filecmp.cmp(first, second, shallow=False)


def holding(text: str, files: Iterable[Path]) -> list[Path]:
    found = []
    for file in sorted(files):
        with suppress(OSError):
            found += [file] if text.encode(errors="replace") in file.read_bytes() else []
    return found


def _tools(pyproject: Path) -> object:
    with suppress(OSError, ValueError):
        tables = tomllib.loads(pyproject.read_text(encoding="utf-8-sig"))
        return tables.get("build-system"), tables.get("tool")
    return None


class Differences:
    def __init__(self, new: Side, old: Side) -> None:
        self._new, self._old = new, old
        self.names = new.files | old.files

    def among(self, names: Iterable[str]) -> set[str]:
        old, new = self._old.tree, self._new.tree
        return {n for n in self.names.intersection(names) if not same_content(new / n, old / n)}

    @cached_property
    def sources(self) -> set[str]:
        """Those of a compiler."""
        return self.among(filter(is_source, self.names))

    @cached_property
    def build_files(self) -> set[str]:
        return self.among(filter(is_build_file, self.names))

    @cached_property
    def changes_the_build(self) -> bool:
        """A project's version or its dependencies say nothing of how it is compiled."""
        projects = self.among(name for name in self.names if name.endswith("pyproject.toml"))
        old, new = self._old.tree, self._new.tree
        return bool(self.build_files) or any(_tools(old / n) != _tools(new / n) for n in projects)

    def may_be_in(self, built: Path, builds: Builds) -> str:
        """One that this compiled file may have been built from, if any."""
        source = builds.may_hold(built, self.sources)
        is_affected = not source and self.build_files and builds.is_surely_ours(built)
        return min(self.build_files) if is_affected else source
