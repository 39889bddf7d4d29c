"""The proof that the working tree's compiled files were built from its sources as they are now."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from .. import git
from .builds import Builds, is_elf


class Freshness:
    """A fresh checkout is newer than any restored build, so only a changed source counts."""

    def __init__(self, tree: Path) -> None:
        self._tree = tree
        self._said: dict[tuple[str, ...], str] = {}

    @cached_property
    def _builds(self) -> Builds:
        return Builds(self._tree, git.listing(self._tree))

    @cached_property
    def _tracked(self) -> set[Path]:
        return {self._tree / name for name in git.tracked(self._tree)}

    def fault(self, used: Sequence[str], commit: Callable[[], str]) -> str:
        """Empty if all is well. `commit` gives that of the code which the run compares with."""
        own = tuple(used)
        if own and own not in self._said:
            # A committed binary's time is that of its checkout, and says nothing.
            built = [f for f in map(Path, own) if f not in self._tracked and self._is_built(f)]
            self._said[own] = self._builds.why_stale(
                built, lambda: self._builds.sources - git.unchanged_since(commit(), self._tree)
            )
        return self._said.get(own, "")

    def _is_built(self, file: Path) -> bool:
        is_inside = file.is_relative_to(self._tree) or "-packages/" in str(file)
        return is_elf(file) and (is_inside or self._builds.is_surely_ours(file))
