"""The history between two commits, as lines that can be halved."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from ...checkout import git
from ...errors import GpuperfError


@dataclass(frozen=True)
class Commits:
    repository: Path

    def _ask(self, *args: str) -> str:
        return git.run(self.repository, *args).stdout.strip()

    def ends(self, good: str, bad: str) -> tuple[str, str]:
        first, last = self._named(good), self._named(bad)
        if first != last and git.is_ancestor(first, last, self.repository):
            return first, last
        remedy = f"If they have diverged, start from: git merge-base {shlex.join([good, bad])}"
        if first != last and git.is_shallow(self.repository):
            remedy = "This clone may lack the commits between them: git fetch --unshallow"
        rule = f"{good} must be an ancestor of {bad}, and not the same commit"
        raise GpuperfError(f"{rule}. {remedy}")

    def _named(self, name: str) -> str:
        if commit := git.commit_of(name, self.repository):
            return commit
        if Path(name.partition("::")[0]).exists():
            remedy = "Put pytest's arguments after --."
            raise GpuperfError(f"{name!r} is a path, not a commit. {remedy}")
        fetch = git.fetch_command(name, self.repository)
        raise GpuperfError(f"{name!r} is no commit in this clone. To fetch it: {fetch}")

    def describe(self, commit: str) -> str:
        return f"{commit[:12]} {self._ask('log', '-1', '--format=%s', commit)}"

    def parents(self, commit: str) -> list[str]:
        return self._ask("rev-parse", f"{commit}^@").split()

    def merge_base(self, first: str, second: str) -> str:
        return self._ask("merge-base", first, second)

    def line(self, good: str, bad: str) -> list[str]:
        """From `good` to `bad`, each a parent of the next. A merged branch counts as its merge."""
        between = set(self._ask("rev-list", "--ancestry-path", f"{good}..{bad}").split())
        listed = self._ask("rev-list", "--parents", f"{good}..{bad}").splitlines()
        parents = {commit: others for commit, *others in map(str.split, listed)}
        line = [bad]
        while line[-1] != good:
            line.append(next(c for c in parents[line[-1]] if c == good or c in between))
        return line[::-1]
