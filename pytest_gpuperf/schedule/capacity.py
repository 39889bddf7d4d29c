"""How many fresh processes can run each test together. It only ever falls."""

from collections.abc import Sequence

from ..processes.messages import Finished
from .case import Step


class Capacity:
    def __init__(self, most: int) -> None:
        self._most, self._lowered = most, dict[str, int]()
        self._blocks = 0
        self._replays_untimed = True

    def of(self, step: Step) -> int:
        if step.case is None:
            return self._most if self._replays_untimed else 1
        room = step.case.trial.room
        fitting = self._most if room is None else max(room, 1)
        return min(self._most, fitting, self._lowered.get(step.address, fitting))

    def collided(self, step: Step, endings: Sequence[Finished]) -> None:
        """Other processes may have caused these failures, so the test is tried with fewer."""
        lacks_memory = all(ended.collision == "memory" for ended in endings)
        self._lowered[step.address] = 2 if lacks_memory and self.of(step) > 2 else 1

    def blocked(self, step: Step) -> None:
        """Each wait costs seconds, so a second one is taken to mean a fixture that many share."""
        if step.case is None:
            self._replays_untimed = False
            return
        self._blocks += 1
        if self._blocks == 1:
            self._lowered[step.address] = 1
        else:
            self.allow_only_one()

    def allow_only_one(self) -> None:
        self._most = 1
