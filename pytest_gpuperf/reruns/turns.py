"""One test, run by the old code and the new at once, taking turns on the device."""

import random
import time
from dataclasses import dataclass

from ..gate import paired
from ..gate.paired import Round
from .messages import Command, EndTurns, Finished, Ready, Reply, RunTest, TakeTurn, TurnTaken
from .referee import Case
from .worker import Worker, usable_cores

_shuffler = random.Random()  # tests may seed the global one


@dataclass
class _Player:
    """Only one side is ever running: the other is paused, with its last reply here."""

    side: Worker
    patience_s: float
    said: Reply

    def tell(self, command: Command) -> None:
        self.said = self.side.ask(command, self.patience_s)
        self.side.child.pause()

    @property
    def timer(self) -> str | None:
        return self.said.timer if isinstance(self.said, Ready) else None


def _begin(side: Worker, case: Case, rate_against_peak: bool) -> _Player:
    command = RunTest(case.trial.id, None, case.trial.slot, True, rate_against_peak)
    player = _Player(side, case.patience_s, side.start(command, case.patience_s))
    side.child.pause()
    return player


def alternate(
    old_side: Worker | None, new_side: Worker, case: Case
) -> tuple[Finished | None, Finished, dict[str, list[Round]]]:
    """How the test ended on each side, and the rounds of every timer that both have."""
    old = _begin(old_side, case, False) if old_side else None
    new = _begin(new_side, case, rate_against_peak=not case.repeats)
    tolerances = {m.timer: m.settings.tolerance for m in case.trial.measurements}
    ahead, rounds = set(tolerances), {}
    while new.timer or (old and old.timer):
        if old and old.timer and old.timer == new.timer and old.timer in ahead:
            timer = old.timer
            ahead.discard(timer)
            rounds[timer] = _play([old, new], tolerances[timer])
        elif old and old.timer and not (new.timer and old.timer in ahead):
            _play([old])
        else:
            ahead.discard(new.timer or "")
            _play([new])
    assert isinstance(new.said, Finished)
    return old.said if old and isinstance(old.said, Finished) else None, new.said, rounds


def _play(players: list[_Player], tolerance: float = 0.0) -> list[Round]:
    """Give turns until there are enough, or a side fails; then let the tests go on."""
    pinnable = all(isinstance(p.said, Ready) and p.said.single_threaded for p in players)
    core = _shuffler.choice(usable_cores() or [None]) if pinnable else None
    rounds: list[Round] = []
    began = time.monotonic()
    while True:
        for player in _shuffler.sample(players, len(players)):
            player.tell(TakeTurn(core))
        blocks = [player.said.block for player in players if isinstance(player.said, TurnTaken)]
        if len(blocks) < len(players):
            break
        rounds.append((blocks[0], blocks[-1]))
        if len(players) == 1 and len(rounds) >= 8:
            break
        if len(players) == 2 and paired.enough_rounds(rounds, tolerance, time.monotonic() - began):
            break
    for player in players:
        if isinstance(player.said, TurnTaken):
            player.tell(EndTurns())
    return rounds
