"""Rounds against a baseline: one fresh process each."""

from contextlib import suppress

from . import profiles
from .rounds import Round, replay
from .workers.cleanup import Cleanup
from .workers.messages import Launch, RunTest
from .workers.worker import Worker, WorkerLost

# A process takes a second to start, so a few suspects may as well look for a quiet moment.
_LINGER_PER_ROUND_S, _LINGER_PER_TIMER_S = 1.2, 0.4


class SingleProcess:
    def __init__(self, launch: Launch, cleanup: Cleanup, *, may_linger: bool) -> None:
        self._launch, self._cleanup, self._may_linger = launch, cleanup, may_linger

    def run(self, round: Round) -> None:
        timers = sum(len(case.timers) for case in round.measured)
        linger_s = min(_LINGER_PER_ROUND_S / timers, _LINGER_PER_TIMER_S) if self._may_linger else 0
        with Worker(self._launch, self._cleanup, round.addresses) as worker:
            with suppress(WorkerLost):  # each test will say so
                worker.collected()
            expected_s = max(s.duration_s for s in round.steps) if round.beside_run else None
            for step, case in round.walk():
                if case is None:
                    replay(worker, step, expected_s)
                    continue
                command = RunTest(step.address, slot=step.slot, linger_s=linger_s)
                case.add(worker.run(command, case.patience_s, expected_s), round.in_order)

    def profile(self, round: Round) -> None:
        for case, done in profiles.profile(self._launch, self._cleanup, round).items():
            case.profiled.append(done)
