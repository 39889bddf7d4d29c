"""The history between two commits, as lines that can be halved."""

from dataclasses import dataclass
from pathlib import Path

from ...checkout import git


@dataclass(frozen=True)
class Commits:
    repository: Path

    def _ask(self, *args: str) -> str:
        return git.run(self.repository, *args).stdout.strip()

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
