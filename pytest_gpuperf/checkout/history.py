"""Which commit has the code that an entry recorded.

People update first and commit afterwards, and branches are squashed. So the commit that an entry
names is used only if the tree was clean, and otherwise the one that brought it into the file.
"""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ..errors import GpuperfError
from ..formats import store
from ..model import Entry, Key
from . import git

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
        self._versions: dict[str, dict[Key, object]] = {}

    @cached_property
    def _trees(self) -> list[Path]:
        return git.enclosing_trees(self._rootdir)

    @property
    def tree(self) -> Path:
        if not self._trees:
            raise NoHistory("there is no git repository to take the recorded code from")
        return self._trees[0]

    def commit_of(self, entry: Entry) -> str:
        recording = entry.recording
        named = recording.commit if recording and recording.clean else None
        named = named and git.commit_of(named, self.tree)
        if named and git.is_ancestor(named, "HEAD", self.tree):
            return named
        brought_in = self._brought_in(entry)
        # Where a clone is cut off, its oldest commit seems to bring everything in.
        if brought_in and not git.is_cut_off(self.tree, brought_in):
            return brought_in
        if named:
            return named
        raise NoHistory(_SHALLOW if brought_in else _UNCOMMITTED)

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
        if commit not in self._versions:
            name = self._baseline.relative_to(self.tree).as_posix()
            text = git.run(self.tree, "cat-file", "blob", f"{commit}:{name}").stdout
            self._versions[commit] = {}
            with suppress(GpuperfError, UnicodeError):  # it was absent or damaged there
                entries = store.parse(text.removeprefix("\ufeff"), self._baseline).entries
                self._versions[commit] = {found.key: _identity(found) for found in entries}
        return self._versions[commit].get(entry.key) == _identity(entry)


def _identity(entry: Entry) -> object:
    """What stays the same through a change of format, and when an entry gains a figure."""
    return entry.recording, entry.each_typical
