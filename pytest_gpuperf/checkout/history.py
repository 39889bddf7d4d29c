"""Which commits may have the code that an entry recorded.

People update first and commit afterwards, and branches are squashed and rebased. So it may be the
commit that the entry names, or the one that brought it into the file, or neither.
"""

import re
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from ..errors import GpuperfError
from ..formats import store
from ..model import Entry, Key
from . import git

_NO_REPOSITORY = "there is no git repository to take the recorded code from"
_SHALLOW = (
    "this clone is too shallow to hold the recorded code. Fetch its history, with "
    "`git fetch --unshallow` or with `fetch-depth: 0` on actions/checkout"
)
_UNCOMMITTED = (
    "its entry names no clean commit, and is not committed itself. Commit the baseline, or "
    "record it in a clean tree"
)


class NoHistory(Exception):
    """The message says why, and how to get it."""


class History:
    def __init__(self, rootdir: Path, baseline: Path) -> None:
        self._rootdir, self._baseline = rootdir, baseline.resolve()
        # Most entries ask the same of git.
        self._is_ancestor, self._is_cut_off = cache(git.is_ancestor), cache(git.is_cut_off)
        self._why_no_repository = cache(git.why_no_repository)
        self._entries_at = cache(self._read_entries)

    @cached_property
    def _trees(self) -> list[Path]:
        return git.enclosing_trees(self._rootdir)

    @property
    def is_in_git(self) -> bool:
        return bool(self._trees)

    @property
    def tree(self) -> Path:
        if not self.is_in_git:
            raise NoHistory(f"{_NO_REPOSITORY}: {self._why_no_repository(self._rootdir)}")
        return self._trees[0]

    def candidates(self, entry: Entry) -> list[str]:
        """The likeliest comes first, and is the stand-in if none has the very code."""
        named, brought_in = self.named(entry), self._brought_in(entry)
        # Where a clone is cut off, its oldest commit seems to bring everything in.
        usable = None if brought_in and self._is_cut_off(self.tree, brought_in) else brought_in
        is_clean = entry.recording and entry.recording.clean
        # One that was made in a changed tree serves only if the digest shows that it was the same.
        found = [named, usable] if is_clean else [usable, named if entry.code else None]
        if not any(found):
            raise NoHistory(_SHALLOW if brought_in else _UNCOMMITTED)
        return list(dict.fromkeys(filter(None, found)))

    def named(self, entry: Entry) -> str | None:
        """Only a commit of this branch's history may be run: any other may be anyone's."""
        name = (entry.recording and entry.recording.commit) or ""
        is_hash = re.fullmatch(r"[0-9a-f]{40,}", name)
        return name if is_hash and self._is_ancestor(name, "HEAD", self.tree) else None

    @cached_property
    def _parents(self) -> dict[str, list[str]]:
        """Of the commits that changed the file, the newest first."""
        if not self._baseline.is_relative_to(self.tree):
            return {}
        listing = ["--literal-pathspecs", "rev-list", "--parents", "--topo-order", "HEAD", "--"]
        lines = git.run(self.tree, *listing, str(self._baseline)).stdout.splitlines()
        return {commit: parents for commit, *parents in map(str.split, lines)}

    def _brought_in(self, entry: Entry) -> str | None:
        found, candidates = None, list(self._parents)[:1]
        while commit := next((c for c in candidates if self._has(c, entry)), None):
            found, candidates = commit, self._parents[commit]
        return found

    def _has(self, commit: str, entry: Entry) -> bool:
        return self._entries_at(commit).get(entry.key) == _identity(entry)

    def _read_entries(self, commit: str) -> dict[Key, object]:
        name = self._baseline.relative_to(self.tree).as_posix()
        text = git.output(self.tree, "cat-file", "blob", f"{commit}:{name}").removeprefix("\ufeff")
        with suppress(GpuperfError, UnicodeError):  # it was absent or damaged there
            return {e.key: _identity(e) for e in store.parse(text, self._baseline).entries}
        return {}


def _identity(entry: Entry) -> object:
    """What stays the same through a change of format, and when an entry gains a figure."""
    return entry.recording, entry.each_typical
