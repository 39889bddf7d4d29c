"""A round: one fresh process, or one pair of them, that runs the tests which need it."""

import time
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

from .. import policy
from ..formats.locks import lock_devices
from ..processes.cleanup import Cleanup
from ..processes.messages import Finished, Launch, RunTest
from ..processes.worker import Worker, WorkerLost
from .case import Case


class Progress(Protocol):
    def say(self, text: str) -> None: ...

    def advance(self, label: str, done: int, total: int) -> None: ...


@dataclass(frozen=True)
class Step:
    """A test as the run itself ran it."""

    address: str
    duration_s: float
    slot: int
    case: Case | None = None


@dataclass(frozen=True)
class Round:
    """Tests in the run's order. One that is not `measured` runs only for the state it leaves."""

    steps: Sequence[Step]
    # Each with the timers that the round is for.
    measured: Mapping[Case, set[str]]
    in_order: bool
    label: str
    progress: Progress
    deadline: float
    # Whether the run itself is still under way, and so holds its session's fixtures.
    beside_run: bool

    def only(self, cases: Iterable[Case], remark: str = "") -> "Round":
        measured = {case: self.measured[case] for case in cases}
        label = f"{self.label} ({remark})" if remark else self.label
        return replace(
            self, steps=needed(self.steps, measured, self.in_order), measured=measured, label=label
        )

    def watches(self, name: str) -> bool:
        return any(case.watches(name) for case in self.measured)

    def timers_of(self, case: Case) -> list[str] | None:
        """Those that the round is for. None if it is for all, and so for any that a side adds."""
        wanted = [timer for timer in case.timers if timer in self.measured[case]]
        return case.trial.only if wanted == case.timers else wanted

    @property
    def addresses(self) -> list[str]:
        return [step.address for step in self.steps]

    def walk(self) -> Iterator[tuple[Step, Case | None]]:
        """Each step with its device locked and the progress shown, until time is up."""
        done, total = 0, len(self.measured)
        self.progress.advance(self.label, done, total)
        for step in self.steps:
            if time.monotonic() > self.deadline:
                break
            case = step.case if step.case in self.measured else None
            with lock_devices(step.case.trial.locks if step.case else [], self.progress.say):
                yield step, case
            if case and (done := done + 1) < total:
                self.progress.advance(self.label, done, total)
        self.progress.advance(self.label, total, total)


def needed(history: Sequence[Step], measured: Collection[Case], in_order: bool) -> list[Step]:
    """In order, the tests before come too: all the timed ones, and the quickest of the rest."""
    if not in_order or not measured:
        return [step for step in history if step.case in measured]
    last = max(index for index, step in enumerate(history) if step.case in measured)
    steps, left_s, too_slow = history[: last + 1], float(policy.UNTIMED_REPLAY_S), set()
    for step in sorted((s for s in steps if not s.case), key=lambda s: s.duration_s):
        left_s -= step.duration_s
        if left_s < 0:
            too_slow.add(step.address)
    return [step for step in steps if step.address not in too_slow]


def replay(worker: Worker, step: Step, expected_s: float | None = None) -> None:
    """Run a test for the state that it leaves. Its outcome is the run's own to give."""
    if step.address in worker.addresses:
        command = RunTest(step.address, slot=step.slot, only=[], brief=True)
        worker.run(command, 10 * step.duration_s, expected_s)


def alone(
    launch: Launch, cleanup: Cleanup, round: Round, command: Callable[[Step, Case], RunTest]
) -> Generator[tuple[Case, Finished], None, None]:
    """Run the round in one process, and give how each measured test ended."""
    expected_s = max(step.duration_s for step in round.steps) if round.beside_run else None
    with Worker(launch, cleanup, round.addresses) as worker:
        with suppress(WorkerLost):  # each test will say so
            worker.collected()
        for step, case in round.walk():
            if case:
                yield case, worker.run(command(step, case), case.patience_s, expected_s)
            else:
                replay(worker, step, expected_s)
