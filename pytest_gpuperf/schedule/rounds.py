"""Rounds of whatever the decisions ask for, until all is settled or the time for that is up."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import get_args

from .. import policy
from ..judge.evidence import Want
from ..model import COMPILES
from ..processes.cleanup import Cleanup
from ..processes.messages import Finished, Launch, RunTest
from ..processes.worker import WorkerBlocked
from ..units import count, seconds
from . import profiles
from .case import Case
from .round import Progress, Round, Step, alone, needed
from .suite import Suite

# Some rounds may be lost to a disturbance, or to running without the tests before.
_SPARE_ROUNDS = 4
# A process takes a second to start, so a few suspects may as well look for a quiet moment.
_LINGER_PER_ROUND_S, _LINGER_PER_TIMER_S = 1.2, 0.4
_FAILS_PLAINLY = (
    "it passed on its last call's result, but fails on the first's, as under plain pytest"
)

Wanted = dict[Case, set[str]]


class Postponed(Exception):
    """A fresh process cannot run beside the run itself, which holds something that it needs."""


class Rounds:
    """Each round serves all that is unsettled, so suspects share its start-up."""

    def __init__(
        self,
        suite: Suite,
        launch: Launch,
        pair: Callable[[Round], None],
        cleanup: Cleanup,
        progress: Progress,
        confirm_s: float | None = None,
    ) -> None:
        """`launch` starts the new code. `pair` adds a pair to each timer, or why there is none."""
        self._suite, self._launch, self._pair = suite, launch, pair
        self._cleanup, self._progress = cleanup, progress
        self._confirm_s, self._spent_s = confirm_s, 0.0
        self._attempts: Counter[tuple[Case, Want]] = Counter()

    def settle(self, cases: Sequence[Case], history: Sequence[Step], *, beside_run: bool) -> str:
        """Returns why any case is left unsettled. `history` is every test so far, in order."""
        terms, allowed_s = self._suite.terms, self._confirm_s
        if allowed_s is None:
            tests_s = sum(step.duration_s for step in history)
            allowed_s = max(policy.CONFIRM_S, policy.CONFIRM_RUNS * tests_s)
        required = {"update": terms.processes - 1, "against": policy.GREEN_VOTES}.get(terms.mode, 0)
        # Against a ref, a pair also gives the process that a budget may want.
        timing: list[Want] = ["pair", "process"] if terms.mode == "against" else ["process", "pair"]
        while True:
            left_s = math.inf if required > 0 else allowed_s - self._spent_s
            exhausted = (
                ""
                if left_s > 0
                else f"gpuperf_confirm_time ({seconds(allowed_s)}) ran out. Raise that ini key"
            )
            wanted = self._wanted(cases, exhausted)
            if not (
                cases := [case for case in cases if any(case in some for some in wanted.values())]
            ):
                return exhausted
            began = time.monotonic()
            every = Round(history, {}, True, "", self._progress, began + left_s, beside_run)
            if want := next((want for want in timing if wanted[want]), None):
                self._time(want, wanted[want], every)
                self._spent_s += 0 if required > 0 else time.monotonic() - began
                required -= 1
            elif wanted["plain"]:
                self._run_plainly(wanted["plain"], replace(every, deadline=math.inf))
            else:
                self._profile(
                    wanted["profile"], wanted["profiles"], replace(every, deadline=math.inf)
                )

    def _wanted(self, cases: Sequence[Case], exhausted: str) -> dict[Want, Wanted]:
        most = max(policy.MOST_PAIRS, self._suite.terms.processes) + _SPARE_ROUNDS
        wanted: dict[Want, Wanted] = {want: {} for want in get_args(Want)}
        for case in cases:
            for want, timers in self._suite.wants(case, exhausted).items():
                if self._attempts[case, want] < most:
                    wanted[want][case] = timers
        return wanted

    def _time(self, want: Want, wanted: Wanted, every: Round) -> None:
        suite, mode = self._suite, self._suite.terms.mode
        self._attempts.update((case, want) for case in wanted)
        numbers = [self._attempts[case, want] for case in wanted]
        if want == "process" or mode == "against":
            rivals = (rival for case in wanted for rival in suite.references(case))
            wanted = {rival: set(rival.timers) for rival in rivals} | wanted
        # The first round shows whether the tests before matter. A recording must see each test as
        # the gate's own pass will.
        is_recording = mode == "update" and want == "process"
        in_order = is_recording or 1 in numbers or any(map(suite.depends_on_order, wanted))
        steps = needed(every.steps, wanted, in_order)
        in_order = in_order or list(every.steps[: len(steps)]) == steps  # none came before
        activity = "recording" if is_recording else "comparing" if want == "pair" else "confirming"
        label = (
            f"{activity} {count(len(wanted), 'test')}, {want} {max(numbers) + (want == 'process')}"
        )
        round = replace(every, steps=steps, measured=wanted, in_order=in_order, label=label)
        if want == "pair":
            self._pair(round)
        else:
            self._alone(round)

    def _alone(self, round: Round) -> None:
        timers = sum(len(case.timers) for case in round.measured)
        linger_s = min(_LINGER_PER_ROUND_S / timers, _LINGER_PER_TIMER_S)

        linger_s = linger_s if self._suite.terms.mode == "gate" else 0

        def command(step: Step, case: Case) -> RunTest:
            only = round.timers_of(case)
            return RunTest(step.address, slot=step.slot, only=only, linger_s=linger_s)

        for case, finished in self._endings(round, command):
            case.add(finished, round.in_order)

    def _run_plainly(self, wanted: Wanted, every: Round) -> None:
        """The tests before are replayed only for those that fail without them."""
        in_order = any(self._attempts[case, "plain"] for case in wanted)
        self._attempts.update((case, "plain") for case in wanted)
        label = f"checking the first result of {count(len(wanted), 'test')}"
        round = replace(every, measured=wanted, in_order=in_order, label=label).only(wanted)

        def command(step: Step, case: Case) -> RunTest:
            return RunTest(step.address, slot=step.slot, measured=case.trial.measurements)

        for case, finished in self._endings(round, command):
            case.passed_plainly = finished.status == "passed"
            has_had_all = in_order or needed(every.steps, [case], True) == list(round.steps)
            if not case.passed_plainly and has_had_all:
                case.failure = f"{_FAILS_PLAINLY}: {finished.message}"

    def _endings(
        self, round: Round, command: Callable[[Step, Case], RunTest]
    ) -> Iterator[tuple[Case, Finished]]:
        try:
            with closing(alone(self._launch, self._cleanup, round, command)) as endings:
                for case, finished in endings:
                    if round.beside_run and finished.status != "passed":
                        raise Postponed
                    yield case, finished
        except WorkerBlocked:
            raise Postponed from None

    def _profile(self, of_new: Wanted, of_both: Wanted, every: Round) -> None:
        self._attempts.update((case, "profile") for case in of_new)
        self._attempts.update((case, "profiles") for case in of_both)
        wanted = of_new | of_both
        # After other tests, a first call would find part of its work done, and compiled.
        apart = [case for case in wanted if case.watches("first_call") or case.watches(COMPILES)]
        together = [case for case in wanted if case not in apart]
        every = replace(every, measured=wanted)
        rounds = [replace(every, label=f"profiling {count(len(together), 'test')}").only(together)]
        for case in apart:
            label = f"watching the first calls of {case.trial.id}"
            rounds.append(replace(every, in_order=False, label=label).only([case]))
        for round in rounds:
            for case, done in profiles.profile(self._launch, self._cleanup, round).items():
                case.profiled.append(done)
            profiles.profile_old_code(self._cleanup, round.only(round.measured.keys() & of_both))
