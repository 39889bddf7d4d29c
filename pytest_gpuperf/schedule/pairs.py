"""A round between two sides: a fresh process for each, taking turns test by test."""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from ..checkout.proof.check import Proof
from ..checkout.side import Side
from ..model import Trial
from ..processes.cleanup import Cleanup
from ..processes.messages import Collected, Finished, Launch, RunTest
from ..processes.worker import Worker, WorkerBlocked, WorkerLost
from .case import Case
from .round import Round, Step, replay
from .turns import alternate

# glibc adapts these as a process runs, and where they end up can make a call ten times as slow
# for that process's whole life. Both sides start at the highest that it adapts to.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


@dataclass(frozen=True)
class Meeting:
    """How one test ended on each side, and which of its timers took turns."""

    case: Case
    old: Finished
    new: Finished
    paired: set[str]

    @property
    def old_trial(self) -> Trial | None:
        return self.old.trial if self.old.status == "passed" else None


class Pairs:
    """It treats both sides alike. `proof` stops it as soon as they turn out to share code."""

    def __init__(self, old: Side, new: Side, proof: Proof, cleanup: Cleanup) -> None:
        self.old, self._new, self.proof, self._cleanup = old, new, proof, cleanup
        self._collected: Collected | None = None
        self._replays_untimed = True
        self.has_met = False

    def collected(self) -> Collected:
        """What the old side has. If pytest cannot start there, its whole tree counts as broken."""
        if self._collected is None:
            with self.old_worker([]) as worker:
                self._collected = _collected_by(worker)
        return self._collected

    def old_worker(self, plan: list[str]) -> Worker:
        return Worker(self.old.launch, self._cleanup, plan)

    def run(self, round: Round) -> Iterator[Meeting]:
        """A test that the old side lacks is passed over."""
        # The order of sets can change a speed, so a pair shares its seed, and the next has another.
        shared = _ALLOCATOR | {"PYTHONHASHSEED": str(random.SystemRandom().randrange(1, 2**32))}
        with (
            Worker(_with(shared, self.old.launch), self._cleanup, round.addresses) as old,
            Worker(_with(shared, self._new.launch), self._cleanup, round.addresses) as new,
        ):
            self._collected = _collected_by(old)
            _collected_by(new)  # if it failed, each test will say so
            self.proof.check()
            if not any(case.trial.address in old.addresses for case in round.measured):
                return
            for step, case in round.walk():
                if case and step.address in old.addresses:
                    is_first = not all(
                        case.old_sides.get(t) is self.old for t in round.measured[case]
                    )
                    only = round.timers_of(case)
                    command = RunTest(step.address, slot=step.slot, only=only, is_first=is_first)
                    meeting = Meeting(case, *alternate(old, new, case, command))
                    case.old_sides |= dict.fromkeys(round.measured[case], self.old)
                    self.proof.check()
                    self.has_met = True
                    yield meeting
                elif round.in_order and (step.case or self._replays_untimed):
                    self._replay(old, new, step)
            old.dismiss()  # so that both end at once
        self.proof.check_libraries()

    def _replay(self, old: Worker, new: Worker, step: Step) -> None:
        began = time.monotonic()
        replay(old, step)
        old.pause()
        try:
            replay(new, step, max(step.duration_s, time.monotonic() - began))
        except WorkerBlocked:  # a fixture that only untimed tests use must not stop the gate
            self._replays_untimed = False
        new.pause()


def _with(defaults: dict[str, str], launch: Launch) -> Launch:
    return replace(launch, environ=defaults | launch.environ)


def _collected_by(worker: Worker) -> Collected:
    try:
        collected = worker.collected()
    except WorkerLost as lost:
        return Collected([], {}, {"": f"pytest could not start there: it {lost}"})
    worker.pause()
    return collected
