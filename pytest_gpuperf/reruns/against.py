"""Gating against the old code, run in alternation with the new."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ..errors import GpuperfError
from ..gate import comparison, limits, paired, verdicts
from ..gate.paired import Pair, Round
from ..gate.verdicts import Judgement
from ..locks import lock_devices
from ..records import DEFAULT_TIMER, Key, Measurement, Trial
from . import checkout
from .checkout import OldCode
from .messages import Collected, Finished, RunTest
from .referee import Case, Progress, Referee
from .turns import alternate
from .worker import Launch, Worker, WorkerLost

_IGNORED_FILES = (
    "The old code lacks files that git ignores. If the test needs some, link them with the ini "
    'key gpuperf_build: ln -s "$GPUPERF_TREE/data" data'
)


class PairedReferee(Referee):
    activity = "comparing"

    def __init__(
        self, launch: Launch, progress: Progress, old: OldCode, build: str, rootdir: Path
    ) -> None:
        super().__init__(launch, progress)
        self._old, self._build, self._rootdir = old, build, rootdir
        self._collected: Collected | None = None
        self.removed_timers: set[Key] = set()
        self.old_environment: dict[str, str] = {}

    @cached_property
    def _old_launch(self) -> Launch:
        self.progress(f"{'building' if self._build else 'preparing'} {self._old}", 0, 0)
        return checkout.prepare(self._old, self.launch, self._build, self._rootdir, self.cleanup)

    def measurements(self, case: Case, timer: str) -> list[Measurement]:
        """The run's own pass took only a few samples, so it counts only until there are others."""
        taken = super().measurements(case, timer)
        return taken[1:] or taken

    def _judge(self, case: Case, timer: str) -> Judgement:
        taken = self.measurements(case, timer)
        result = verdicts.unjudged(case.trial, taken)
        lead = limits.confirmations(self.suite_size)
        if timer in case.unpaired:
            verdict, reason = case.unpaired[timer]
            judgement = Judgement(replace(result, verdict=verdict, reason=reason))
        elif timer in case.pairs:
            judgement = paired.judge(result, case.pairs[timer], lead)
        else:
            waiting = replace(result, verdict="inconclusive", reason="not compared yet")
            return Judgement(waiting, wants_more=True)
        own = self._with_speedup(verdicts.on_own_terms(judgement.result, taken), taken)
        if own.binding:
            return verdicts.confirmed(own, taken, lead)
        return Judgement(own, judgement.wants_more)

    def run_round(self, cases: Sequence[Case], number: int) -> None:
        plan = [case.trial.id for case in cases]
        with (
            Worker(self._old_launch, self.cleanup, plan) as old,
            Worker(self.launch, self.cleanup, plan) as new,
        ):
            self._await(old)
            for case in self._in_turn(cases, f"pair of processes {number}"):
                self._note(case, *alternate(old if case.trial.id in old.ids else None, new, case))

    def _await(self, old: Worker) -> None:
        try:
            self._collected = old.collected()
        except WorkerLost as lost:
            raise GpuperfError(f"pytest could not start in {self._old}: it {lost}") from None
        old.child.pause()

    def _note(
        self, case: Case, old: Finished | None, new: Finished, rounds: dict[str, list[Round]]
    ) -> None:
        if old and old.wrong_origin:
            raise GpuperfError(old.wrong_origin)
        case.add(new)
        if case.failure or new.trial is None:
            return
        before = old.trial if old and old.status == "passed" else None
        olds = {m.timer: m for m in before.measurements} if before else {}
        self.old_environment |= before.environment if before else {}
        for measurement in new.trial.measurements:
            timer, partner = measurement.timer, olds.pop(measurement.timer, None)
            if before and partner and rounds.get(timer):
                pair = _pair(before, partner, new.trial, measurement, rounds[timer])
                case.pairs.setdefault(timer, []).append(pair)
            elif partner:
                case.unpaired[timer] = "inconclusive", "its timers run in another order now"
            elif timer in case.pairs:  # or one crash of the old side would clear a suspect
                case.unpaired[timer] = "inconclusive", f"it ran only some times in {self._old}"
            else:
                case.unpaired[timer] = self._why_unpaired(case.trial.id, old)
        self.removed_timers |= {Key(case.trial.id, m.timer, m.backend) for m in olds.values()}

    def _why_unpaired(self, id: str, old: Finished | None) -> tuple[str, str]:
        assert self._collected
        error = next((e for at, e in self._collected.broken.items() if id.startswith(at)), None)
        if old and old.status == "failed":
            error = old.message
        if error is not None:
            hint = f"\n{_IGNORED_FILES}" * ("No such file" in error)
            return "inconclusive", f"it is broken in {self._old}: {error}{hint}"
        skipped = old and old.status == "skipped"
        files = [side.anchor / id.partition("::")[0] for side in (self._old_launch, self.launch)]
        if skipped and files[0].is_file() and files[0].read_bytes() == files[1].read_bytes():
            # Not a test that this change enables: it would go unchecked in every run.
            return "inconclusive", f"it is skipped only in {self._old}\n{_IGNORED_FILES}"
        return "new", f"it is {'skipped' if skipped else 'not timed'} in {self._old}"

    def removed(self, accounted_for: Collection[str], locks: Sequence[str]) -> list[Key]:
        """The latencies that the old code measures and the new does not.

        A test that is gone, or skipped now, is run on the old side to see whether it counted.
        """
        if self._collected is None:
            with Worker(self._old_launch, self.cleanup, []) as old:
                self._await(old)
        assert self._collected
        gone = [id for id in self._collected.timed if id not in accounted_for]
        removed = set(self.removed_timers)
        if gone:
            self.progress(f"looking for removed tests in {self._old}", 0, 0)
            with (
                Worker(self._old_launch, self.cleanup, gone) as old,
                lock_devices(locks, lambda text: self.progress(text, 0, 0)),
            ):
                for id in gone:
                    done = old.start(RunTest(id, None, brief=True), 0)
                    assert isinstance(done, Finished)
                    if done.status == "passed" and done.trial:
                        removed |= {Key(id, m.timer, m.backend) for m in done.trial.measurements}
                    elif done.status == "failed":
                        removed.add(Key(id, DEFAULT_TIMER, "unknown"))
        return sorted(removed)


def _pair(
    old_trial: Trial, old: Measurement, new_trial: Trial, new: Measurement, rounds: list[Round]
) -> Pair:
    causes = [text for m in (old, new) for text in verdicts.doubts(m, "throttling", "tenant")]
    return Pair(
        comparison.entry_of(old_trial, [old]),
        comparison.entry_of(new_trial, [new]),
        rounds,
        next(iter(causes), ""),
    )
