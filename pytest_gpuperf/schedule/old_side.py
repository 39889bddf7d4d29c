"""Old code that is ready to run, and what the scheduler asks of those who provide it."""

from collections.abc import Collection
from typing import Literal, Protocol

from ..checkout.build import Builder
from ..checkout.dependencies import Dependencies
from ..checkout.proof.check import Proof
from ..checkout.proof.files import SharedFiles
from ..checkout.side import Side, WorkingTree
from ..errors import GpuperfError
from ..processes.messages import Collected
from .case import Case

# The old code lacks the test; fails or skips it; lacks the timer; or runs it in another place.
Absence = Literal["absent", "failed", "skipped", "untimed", "reordered"]


class Outdated(Exception):
    """A side has been given other files or packages, so its processes must start again."""


class OldSide:
    """With the new side that it is held against. They must differ in the change alone."""

    def __init__(self, old: Side, new: Side, working: WorkingTree, builder: Builder) -> None:
        self.old, self.new, self._working, self._builder = old, new, working, builder
        self._files = SharedFiles(working, new, old)
        self.packages = {s: Dependencies(s, working, builder) for s in (old, new) if s.site}
        self.start_over()

    def start_over(self) -> None:
        """Once all the processes that it had have ended."""
        self.proof = Proof(self._working, self.new, self.old, bool(self._builder.command))
        self.collected: Collected | None = None
        self.has_met = False

    def check(self, imported: Collection[str], test: str | None, *, is_over: bool = False) -> None:
        """`imported` is the packages that the run's own tests use.

        Both sides have just run `test`. It is empty after collection, and None before a wave.
        """
        self.proof.read_logs()
        logs, changes = self.proof.logs, []
        for side, packages in self.packages.items():
            other = self.old if side is self.new else self.new
            changes.append(test is None and self._builder.hide_builds(side, self._working))
            changes.append(
                packages.arrange(imported, logs[side], None if test is None else logs[other])
            )
        if self._files.arrange(logs[self.new], logs[self.old], test) or any(changes):
            raise Outdated
        if test is not None:
            self.proof.check()
        if is_over and self.has_met:
            self.proof.check_libraries()
            self._files.refuse_what_is_lacking(logs[self.new], logs[self.old])


class OldSource(Protocol):
    """A ref, the recorded code, or the commits of a bisection."""

    def side_for(self, case: Case, timer: str) -> OldSide | None:
        """If there is none, the case is told why."""

    def unpaired(self, case: Case, timer: str, side: OldSide, how: Absence, cause: str) -> None:
        """That side gave the timer no pair."""

    def void(self, side: OldSide, error: GpuperfError) -> None:
        """That side is not the code that it should be."""


class Progress(Protocol):
    def say(self, text: str) -> None: ...

    def advance(self, label: str, done: int, total: int) -> None: ...
