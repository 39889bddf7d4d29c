"""Old code that is ready to run, and what the scheduler asks of those who provide it."""

from typing import Literal, Protocol

from ..checkout.proof.check import Proof
from ..checkout.side import Side, WorkingTree
from ..errors import GpuperfError
from ..processes.messages import Collected
from .case import Case

# The old code lacks the test; fails or skips it; lacks the timer; or runs it in another place.
Absence = Literal["absent", "failed", "skipped", "untimed", "reordered"]


class OldSide:
    """With the new side that it is held against. `proof` finds out if the two share code."""

    def __init__(self, old: Side, new: Side, working: WorkingTree, *, has_build: bool) -> None:
        self.old, self.new, self.proof = old, new, Proof(working, new, old, has_build)
        self.collected: Collected | None = None
        self.has_met = False

    def check(self, *, is_over: bool) -> None:
        self.proof.check()
        if is_over and self.has_met:
            self.proof.check_libraries()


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
