"""Gating against the old code, run in alternation with the new."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..errors import GpuperfError
from ..locks import lock_devices
from ..records import DEFAULT_TIMER, Key
from . import checkout
from .case import Case
from .checkout import OldCode
from .cleanup import Cleanup
from .messages import Collected, Finished, RunTest
from .rounds import Progress, Round
from .turns import alternate
from .worker import Launch, Worker, WorkerLost

_IGNORED_FILES = (
    "The old code lacks files that git ignores. If the test needs some, link them with the ini "
    'key gpuperf_build: ln -s "$GPUPERF_TREE/data" data'
)


class PairsOfProcesses:
    """A round against a ref: one fresh process for each side."""

    def __init__(
        self,
        launch: Launch,
        old: OldCode,
        build: str,
        rootdir: Path,
        cleanup: Cleanup,
        progress: Progress,
    ) -> None:
        self._launch, self.old, self._build, self._rootdir = launch, old, build, rootdir
        self._cleanup, self._progress = cleanup, progress
        self._collected: Collected | None = None
        self.removed_timers: set[Key] = set()
        self.old_environment: dict[str, str] = {}

    @cached_property
    def _old_launch(self) -> Launch:
        self._progress.say(f"{'building' if self._build else 'preparing'} {self.old}")
        return checkout.prepare(self.old, self._launch, self._build, self._rootdir, self._cleanup)

    def run(self, round: Round) -> None:
        with (
            Worker(self._old_launch, self._cleanup, round.addresses) as old,
            Worker(self._launch, self._cleanup, round.addresses) as new,
        ):
            self._await(old)
            with suppress(WorkerLost):  # each test will say so
                new.collected()
            for step, case in round.walk():
                if case is None:
                    for worker in (old, new):
                        worker.replay(step.address, step.slot, step.duration_s)
                        worker.pause()
                    continue
                outcome = alternate(old if step.address in old.addresses else None, new, case)
                self._note(case, *outcome, round.in_order)

    def _await(self, old: Worker) -> None:
        try:
            self._collected = old.collected()
        except WorkerLost as lost:
            raise GpuperfError(f"pytest could not start in {self.old}: it {lost}") from None
        old.pause()

    def _note(
        self, case: Case, old: Finished | None, new: Finished, paired: set[str], in_order: bool
    ) -> None:
        if old and old.wrong_origin:
            raise GpuperfError(old.wrong_origin)
        before = old.trial if old and old.status == "passed" else None
        was_paired = any(repeat.old for repeat in case.repeats)
        case.add(new, in_order, before)
        if case.failure:
            return
        olds = {m.timer: m for m in before.measurements} if before else {}
        self.old_environment |= before.environment if before else {}
        for timer in case.timers:
            if timer in olds and timer not in paired:
                case.old_unusable[timer] = "its timers run in another order now"
            elif timer in olds or timer in case.no_old:
                continue
            elif was_paired:  # or one crash of the old side would clear a suspect
                case.old_unusable[timer] = f"it ran only some times in {self.old}"
            else:
                self._note_unpaired(case, timer, old)
        gone = [m for m in olds.values() if m.timer not in case.timers]
        self.removed_timers |= {Key(case.trial.id, m.timer, m.backend) for m in gone}

    def _note_unpaired(self, case: Case, timer: str, old: Finished | None) -> None:
        assert self._collected
        id = case.trial.id
        error = next((e for at, e in self._collected.broken.items() if id.startswith(at)), None)
        if old and old.status == "failed":
            error = old.message
        skipped = old and old.status == "skipped"
        files = [side.anchor / id.partition("::")[0] for side in (self._old_launch, self._launch)]
        if error is not None:
            hint = f"\n{_IGNORED_FILES}" if "No such file" in error else ""
            case.old_unusable[timer] = f"it is broken in {self.old}: {error}{hint}"
        elif skipped and files[0].is_file() and files[0].read_bytes() == files[1].read_bytes():
            # Not a test that this change enables: it would go unchecked in every run.
            case.old_unusable[timer] = f"it is skipped only in {self.old}\n{_IGNORED_FILES}"
        else:
            case.no_old[timer] = f"it is {'skipped' if skipped else 'not timed'} in {self.old}"

    def removed(self, accounted_for: Collection[str], locks: Sequence[str]) -> list[Key]:
        """The latencies that the old code measures and the new does not.

        A test that is gone, or skipped now, is run on the old side to see whether it counted.
        """
        if self._collected is None:
            with Worker(self._old_launch, self._cleanup, []) as old:
                self._await(old)
        assert self._collected
        gone = {at: id for at, id in self._collected.timed.items() if id not in accounted_for}
        removed = set(self.removed_timers)
        if gone:
            self._progress.say(f"looking for removed tests in {self.old}")
            with (
                Worker(self._old_launch, self._cleanup, list(gone)) as old,
                lock_devices(locks, self._progress.say),
            ):
                for address, id in gone.items():
                    done = old.run(RunTest(address, brief=True), 0)
                    if done.status == "passed" and done.trial:
                        removed |= {Key(id, m.timer, m.backend) for m in done.trial.measurements}
                    elif done.status == "failed":
                        removed.add(Key(id, DEFAULT_TIMER, "unknown"))
        return sorted(removed)

    def whole_suite(self) -> list[str]:
        """The ids of the timed tests that a run with no selection of its own would have."""
        with Worker(replace(self._launch, whole_suite=True), self._cleanup, []) as worker:
            try:
                return list(worker.collected().timed.values())
            except WorkerLost as lost:
                raise GpuperfError(f"pytest could not list the whole suite: it {lost}") from None
