"""One test, run by the old code and the new at once, taking turns on the device."""

import os
import random
import time
from dataclasses import dataclass

from msgspec.structs import replace

from .. import policy
from ..processes.messages import (
    Command,
    EndTurns,
    Finished,
    Ready,
    Reply,
    RunTest,
    TakeTurn,
    TurnTaken,
)
from ..processes.worker import Worker
from ..timing.statistics import median_interval
from .case import Case

_shuffler = random.Random()  # tests may seed the global one


@dataclass
class _Running:
    """A side in the middle of a test. Only one ever runs: the other is paused."""

    worker: Worker
    patience_s: float
    said: Reply

    def tell(self, command: Command) -> None:
        self.said = self.worker.ask(command, self.patience_s)
        self.worker.pause()

    @property
    def timer(self) -> str | None:
        return self.said.timer if isinstance(self.said, Ready) else None


def _begin(worker: Worker, case: Case, command: RunTest, expected_s: float | None) -> _Running:
    reply = worker.start(replace(command, take_turns=True), case.patience_s, expected_s)
    worker.pause()
    return _Running(worker, case.patience_s, reply)


def alternate(
    old_worker: Worker, new_worker: Worker, case: Case, command: RunTest
) -> tuple[Finished, Finished, set[str]]:
    """How the test ended on each side, and the timers that took turns with each other."""
    began = time.monotonic()
    old = _begin(old_worker, case, command, None)
    expected_s = max(case.duration_s, time.monotonic() - began)
    new = _begin(new_worker, case, replace(command, rate_against_peak=not case.repeats), expected_s)
    taking_turns = (m for m in case.trial.measurements if m.source or not m.metric)
    tolerances = {m.source or m.timer: m.settings.tolerance for m in taking_turns}
    ahead, paired = set(tolerances), set()
    while new.timer or old.timer:
        if old.timer and old.timer == new.timer and old.timer in ahead:
            ahead.discard(old.timer)
            paired.add(old.timer)
            _give_turns([old, new], tolerances[old.timer], _calls_needed(case, old.timer))
        elif old.timer and not (new.timer and old.timer in ahead):
            _give_turns([old])
        else:
            ahead.discard(new.timer or "")
            _give_turns([new])
    assert isinstance(old.said, Finished) and isinstance(new.said, Finished)
    # A user's own figure takes no turns. Its pair is two processes that ran one after the other.
    olds = old.said.trial.measurements if old.said.trial else []
    figures = {m.timer for m in olds if m.metric and (m.source in paired or not m.source)}
    return old.said, new.said, (paired | figures) & set(case.timers)


def _calls_needed(case: Case, timer: str) -> int:
    """Many are needed only to show a rare stall, which an earlier process may have ruled out."""
    trials = [case.trial, *(repeat.new for repeat in case.repeats)]
    for found in (m for trial in trials for m in trial.measurements if m.timer == timer):
        if found.is_reported:
            return 0
        times = found.seconds[found.clock]
        is_even = times["mean"] <= times["median"] * (1 + policy.EVEN * found.settings.tolerance)
        if is_even and found.samples >= policy.CALLS_FOR_THE_MEAN:
            return 0
    return policy.CALLS_FOR_THE_MEAN


def _give_turns(sides: list[_Running], tolerance: float = 0.0, least_calls: int = 0) -> None:
    """Until there are enough, or a side fails; then let the tests go on."""
    core = None
    pinnable = all(isinstance(s.said, Ready) and s.said.single_threaded for s in sides)
    if pinnable and hasattr(os, "sched_getaffinity"):
        core = _shuffler.choice(sorted(os.sched_getaffinity(0)))
    ratios, calls, began = [], 0, time.monotonic()
    while True:
        for side in _shuffler.sample(sides, len(sides)):
            side.tell(TakeTurn(core))
        turns = [side.said for side in sides if isinstance(side.said, TurnTaken)]
        if len(turns) < len(sides):
            break
        ratios.append(turns[-1].seconds / turns[0].seconds)
        calls += turns[-1].calls
        if len(ratios) >= policy.FEW_TURNS and (
            len(sides) == 1 or time.monotonic() - began > policy.SLOW_PAIR_S
        ):
            break
        if _is_clear(ratios, calls >= least_calls, tolerance):
            break
    for side in sides:
        if isinstance(side.said, TurnTaken):
            side.tell(EndTurns())


def _is_clear(ratios: list[float], has_its_calls: bool, tolerance: float) -> bool:
    if len(ratios) < (policy.LEAST_TURNS if has_its_calls else policy.SLOW_CALLS):
        return False
    low, high = median_interval(ratios)
    return len(ratios) >= policy.MOST_TURNS or high < 1 + tolerance or low > 1 + tolerance
