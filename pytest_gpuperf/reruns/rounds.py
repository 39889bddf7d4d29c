"""Rounds of fresh processes, until every test is settled or the time for confirming is up."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from ..gate import watch
from ..gate.findings import MOST_PROCESSES
from ..storage.locks import lock_devices
from ..units import count, seconds
from .case import Case
from .suite import Suite
from .workers.messages import RunTest
from .workers.worker import Worker

# Some rounds may be lost to a disturbance, or to running without the tests before.
_MOST_ROUNDS = MOST_PROCESSES + 4
# With no gpuperf_confirm_time: this long, or so many times the run's own tests if that is more.
_CONFIRM_S, _CONFIRM_RUNS = 600, 10
_UNTIMED_REPLAY_S = 30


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
    measured: frozenset[Case]
    in_order: bool
    label: str
    progress: Progress
    deadline: float
    # Whether the run itself is still under way, and so holds its session's fixtures.
    beside_run: bool
    times_first_call: bool = False

    def only(self, cases: frozenset[Case], remark: str = "") -> "Round":
        return replace(
            self, measured=cases, label=f"{self.label} ({remark})" if remark else self.label
        )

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


def replay(worker: Worker, step: Step, expected_s: float | None = None) -> None:
    """Run a test for the state that it leaves. Its outcome is the run's own to give."""
    if step.address in worker.addresses:
        worker.run(
            RunTest(step.address, slot=step.slot, brief=True), 10 * step.duration_s, expected_s
        )


class RoundRunner(Protocol):
    def run(self, round: Round) -> None:
        """Add a repeat, or a failure, to each measured case."""

    def profile(self, round: Round) -> None:
        """Add a profile of each side to each measured case."""


class Rounds:
    """Each round serves all that is unsettled, so suspects share its start-up."""

    def __init__(
        self, suite: Suite, runner: RoundRunner, progress: Progress, confirm_s: float | None
    ) -> None:
        self._suite, self._runner, self._progress = suite, runner, progress
        self._confirm_s, self._spent_s = confirm_s, 0.0

    def settle(self, cases: Sequence[Case], history: Sequence[Step], *, beside_run: bool) -> str:
        """Returns why any case is left unsettled. `history` is every test so far, in order."""
        exhausted = self._time(cases, history, beside_run)
        for _ in range(watch.PROCESSES):
            if cases := [case for case in cases if self._suite.needs_profile(case, exhausted)]:
                self._profile(cases, history, beside_run)
        return exhausted

    def _profile(self, cases: Sequence[Case], history: Sequence[Step], beside_run: bool) -> None:
        def run(measured: frozenset[Case], label: str, *, alone: bool) -> None:
            steps = _steps(history, measured, in_order=not alone)
            self._runner.profile(
                Round(
                    steps, measured, not alone, label, self._progress, math.inf, beside_run, alone
                )
            )

        if together := frozenset(case for case in cases if not case.watches_first_call):
            run(together, f"profiling {count(len(together), 'test')}", alone=False)
        # After other tests, a first call would find part of its work done.
        for case in (case for case in cases if case.watches_first_call):
            run(frozenset([case]), f"timing the first call of {case.trial.id}", alone=True)

    def _time(self, cases: Sequence[Case], history: Sequence[Step], beside_run: bool) -> str:
        suite, terms = self._suite, self._suite.terms
        is_update = terms.mode == "update"
        required = {"update": terms.processes - 1, "against": 1}.get(terms.mode, 0)
        most = 2 * terms.processes - 1 if is_update else _MOST_ROUNDS
        allowed_s = self._confirm_s
        if allowed_s is None:
            allowed_s = max(_CONFIRM_S, _CONFIRM_RUNS * sum(step.duration_s for step in history))
        for number in range(1, most + 1):
            if not (cases := [case for case in cases if suite.needs_timing(case)]):
                return ""
            is_required, began = number <= required, time.monotonic()
            if not is_required and self._spent_s >= allowed_s:
                return f"gpuperf_confirm_time ({seconds(allowed_s)}) ran out. Raise that ini key"
            measured = frozenset(cases).union(*map(suite.references, cases))
            # A recording must see each test as the gate's own pass will.
            in_order = is_update or is_required
            in_order |= any(d.wants_earlier_tests for c in cases for d in suite.decisions(c))
            activity = "recording" if is_update else "comparing" if is_required else "confirming"
            label = f"{activity} {count(len(measured), 'test')}, round {number} of at most {most}"
            deadline = math.inf if is_required else began + allowed_s - self._spent_s
            steps = _steps(history, measured, in_order)
            in_order = in_order or list(history[: len(steps)]) == steps  # none came before
            self._runner.run(
                Round(steps, measured, in_order, label, self._progress, deadline, beside_run)
            )
            self._spent_s += 0 if is_required else time.monotonic() - began
        return f"{count(most, 'round')} of fresh processes did not settle it. Use a quieter machine"


def _steps(history: Sequence[Step], measured: frozenset[Case], in_order: bool) -> list[Step]:
    """In order, the tests before come too: all the timed ones, and the quickest of the rest."""
    last = max(index for index, step in enumerate(history) if step.case in measured)
    if not in_order:
        return [step for step in history if step.case in measured]
    steps, left_s, too_slow = history[: last + 1], float(_UNTIMED_REPLAY_S), set()
    for step in sorted((s for s in steps if not s.case), key=lambda s: s.duration_s):
        left_s -= step.duration_s
        if left_s < 0:
            too_slow.add(step.address)
    return [step for step in steps if step.address not in too_slow]
