"""Gating against a ref: which old side each test meets, and what it means if none has it."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ..checkout import export, new_tests, pins
from ..checkout.export import OldCode
from ..checkout.proof.check import Proof
from ..checkout.proof.ownership import same_content
from ..checkout.side import Side, WorkingTree
from ..errors import GpuperfError
from ..formats.locks import lock_devices
from ..inputs.packages import is_installed
from ..model import DEFAULT_TIMER, Key
from ..processes.cleanup import Cleanup
from ..processes.messages import Launch, RunTest
from ..processes.worker import Worker, WorkerLost
from ..reports import table
from .case import Case
from .pairs import Meeting, Pairs
from .round import Progress, Round

_IGNORED_FILES = (
    "The old code lacks files that git ignores. The ini key gpuperf_build can build them, or "
    'link data: ln -s "$GPUPERF_TREE/data" data'
)


class AgainstRef:
    def __init__(
        self,
        old: OldCode,
        launch: Launch,
        build: str,
        rootdir: Path,
        ini_file: Path | None,
        cleanup: Cleanup,
        progress: Progress,
    ) -> None:
        self.old, self._launch, self._build = old, launch, build
        self._rootdir, self._ini_file = rootdir, ini_file
        self._cleanup, self._progress = cleanup, progress
        # Today's tests on the old code, and the cases that need them.
        self._with_todays_tests: Pairs | None = None
        self._lacking: set[Case] = set()
        self.removed_timers: set[Key] = set()
        self.old_environment: dict[str, str] = {}

    @cached_property
    def _working(self) -> WorkingTree:
        others = [self.old.folder] if self.old.folder else []
        return WorkingTree(self.old.tree, self._rootdir, self._launch, self._cleanup.folder, others)

    @cached_property
    def _as_it_was(self) -> Pairs:
        self._progress.say(f"{'building' if self._build else 'preparing'} {self.old}")
        return self._pairs(export.prepare(self.old, self._working, self._build, self._cleanup))

    def _pairs(self, old: Side) -> Pairs:
        new = self._working.own_side()
        return Pairs(old, new, Proof(self._working, new, old, bool(self._build)), self._cleanup)

    def pair(self, round: Round) -> None:
        if present := round.measured.keys() - self._lacking:
            for meeting in self._as_it_was.run(round.only(present)):
                self._note(meeting, round.in_order)
            addresses = set(self._as_it_was.collected().addresses)
            self._lacking |= {case for case in present if case.trial.address not in addresses}
        if lacking := round.measured.keys() & self._lacking:
            self._run_with_todays_tests(round.only(lacking, "today's tests on the old code"))

    def _run_with_todays_tests(self, round: Round) -> None:
        if self._with_todays_tests is None:
            files = {self._file(case, self._launch) for case in self._lacking}
            side = new_tests.copy_onto(self._as_it_was.old, self._working, files, self._ini_file)
            self._with_todays_tests = self._pairs(side)
        for meeting in self._with_todays_tests.run(round):
            self._note(meeting, round.in_order)
        collected = self._with_todays_tests.collected()
        addresses = set(collected.addresses)
        for case in round.measured:
            if case.trial.address not in addresses:
                cause = collected.why_missing(case.trial.id) or "pytest does not collect it there"
                self._note_unpaired(case, case.timers, cause)

    def _note(self, meeting: Meeting, in_order: bool) -> None:
        case, old, before = meeting.case, meeting.old, meeting.old_trial
        olds = {m.timer: m for m in before.measurements} if before else {}
        asked = (meeting.new.trial and meeting.new.trial.only) or case.timers
        absent = [timer for timer in asked if timer not in olds and timer not in case.no_old]
        self._note_unpaired(
            case, absent, old.message or "it is not timed there", old.status == "failed"
        )
        case.add(meeting.new, in_order, before, olds.keys())
        if case.failure:
            return
        self.old_environment |= before.environment if before else {}
        for timer in olds.keys() & set(case.timers) - meeting.paired:
            case.no_pairs[timer] = (
                "its timers run in another order now. Restore it, or pass --gpuperf-allow"
            )
        gone = [m for m in olds.values() if m.timer not in case.timers]
        self.removed_timers |= {Key(case.trial.id, m.timer, m.backend) for m in gone}
        if case in self._lacking and before:
            case.notes = [
                f"{self.old} lacks this test, so today's ran there. Check that it applies"
            ]

    def _note_unpaired(
        self, case: Case, timers: list[str], cause: str, failed: bool = False
    ) -> None:
        """Only a test that this change adds or enables is new. Any other would be so for ever."""
        files = [self._file(case, side) for side in (self._launch, self._as_it_was.old.launch)]
        reason = f"it does not run in {self.old}: {cause}"
        for timer in timers:
            if any(
                timer in repeat.paired for repeat in case.repeats
            ):  # or a crash would clear a suspect
                case.no_pairs[timer] = f"it ran only some times in {self.old}: {cause}"
            elif same_content(*files) or (failed and case not in self._lacking):
                hint = f"\n{_IGNORED_FILES}" if not failed or "No such file" in cause else ""
                case.no_pairs[timer] = reason + hint
            else:
                case.no_old[timer] = reason

    @staticmethod
    def _file(case: Case, launch: Launch) -> Path:
        return Path(launch.anchor, case.trial.id.partition("::")[0])

    def loaded_files(self) -> tuple[int, int]:
        """How many of the project's files that were loaded differ, and of how many."""
        used = [
            pairs for pairs in (self._as_it_was, self._with_todays_tests) if pairs and pairs.has_met
        ]
        files = {
            name: differs
            for pairs in reversed(used)
            for name, differs in pairs.proof.files().items()
        }
        return sum(files.values()), len(files)

    def notes(self, environment: Mapping[str, str]) -> Iterator[str]:
        """What this comparison leaves out. `environment` is the new side's."""
        yield from filter(None, [self.old.note])
        old, new = self._as_it_was.old, self._working
        compared = {name for name, v in self.old_environment.items() if environment.get(name) != v}
        for file, changed in pins.changed(old.tree, new.path, set(old.files & new.files)):
            shared = {n: v for n, v in changed.items() if n not in compared and is_installed(n)}
            if not changed:
                yield f"warning: {file} changed, but both sides ran in today's environment"
            elif shared:
                first = sorted(shared, key=lambda name: name not in environment)
                each = [f"{name}{shared[name][0]} -> {shared[name][1].strip()}" for name in first]
                earlier = [name + pins.oldest(shared[name][0]) for name in first]
                yield (
                    f"warning: {file} changes {table.some(each, 3)}, which was not compared: both "
                    f"sides ran with what is installed. To compare it: "
                    f"{self._with_packages(earlier)}"
                )

    def _with_packages(self, requirements: list[str]) -> str:
        install = f'pip install --no-deps --target "$GPUPERF_SITE" {shlex.join(requirements)}'
        build = " && ".join(filter(None, [install, self._build]))
        return shlex.join(
            ["pytest", f"--gpuperf-against={self.old.name}", "-o", f"gpuperf_build={build}"]
        )

    def removed(self, is_accounted_for: Callable[[str], bool], locks: Sequence[str]) -> list[Key]:
        """The latencies that the old code measures and the new does not.

        A test that is gone, or skipped now, is run on the old side to see whether it counted.
        """
        timed = self._as_it_was.collected().unsharded
        gone = {address: id for address, id in timed.items() if not is_accounted_for(id)}
        removed = set(self.removed_timers)
        if not gone:
            return sorted(removed)
        self._progress.say(f"looking for removed tests in {self.old}")
        with self._as_it_was.old_worker(list(gone)) as old, lock_devices(locks, self._progress.say):
            for address, id in gone.items():
                done = old.run(RunTest(address, brief=True), 0)
                if done.status == "passed" and done.trial:
                    removed |= {Key(id, m.timer, m.backend) for m in done.trial.measurements}
                elif done.status == "failed":
                    removed.add(Key(id, DEFAULT_TIMER, "unknown"))
        return sorted(removed)

    def whole_suite(self) -> set[str]:
        """The ids of either side's timed tests, in a run with no selection of its own."""
        launches = (self._launch, self._as_it_was.old.launch)
        with ExitStack() as stack:
            new, old = (
                stack.enter_context(Worker(replace(launch, whole_suite=True), self._cleanup, []))
                for launch in launches
            )
            try:
                found = set(new.collected().unsharded.values())
            except WorkerLost as lost:
                raise GpuperfError(f"pytest could not list the whole suite: it {lost}") from None
            with suppress(WorkerLost):
                found |= set(old.collected().unsharded.values())
        return found
