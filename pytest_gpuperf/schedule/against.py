"""Gating against a ref: which old side each test meets, and what it means if none has it."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ..checkout import export, new_tests
from ..checkout.build import Builder
from ..checkout.differences import Differences, holding, same_content
from ..checkout.export import OldCode
from ..checkout.side import Side, WorkingTree
from ..errors import GpuperfError
from ..formats.locks import lock_devices
from ..model import BRIEFLY, DEFAULT_TIMER, Key, Trial
from ..processes.messages import Launch, RunTest
from ..processes.worker import Worker, collect, together
from .case import Case
from .old_side import Absence, OldSide
from .starter import Starter

_REORDERED = "its timers run in another order now. Restore it, or pass --gpuperf-allow"
_NOT_BUILT = (
    "If the old code lacks something that is built, have the ini key gpuperf_build build it"
)
# Both sides run in today's environment, whatever these say.
_OF_THE_ENVIRONMENT = re.compile(r"(.*/)?(Dockerfile[^/]*|\.python-version)")


class AgainstRef:
    def __init__(
        self, old: OldCode, launch: Launch, rootdir: Path, builder: Builder, ini_file: Path | None
    ) -> None:
        self.old, self._launch, self._builder = old, launch, builder
        self._rootdir, self._ini_file, self._cleanup = rootdir, ini_file, builder.cleanup
        # The cases that the old code lacks, and today's tests on the old code.
        self._lacking: set[Case] = set()
        self._with_todays_tests: list[OldSide] = []
        self._todays_files: set[Path] = set()
        # The cases that it has, in a file that cannot be collected there.
        self._broken: set[Case] = set()

    @cached_property
    def _working(self) -> WorkingTree:
        others = [self.old.folder] if self.old.folder else []
        return WorkingTree(self.old.tree, self._rootdir, self._launch, self._cleanup.folder, others)

    @cached_property
    def _as_it_was(self) -> OldSide:
        side = export.write_out(self.old, self._working)
        self._builder.prepare(side, self._working)
        return self._old_side(side)

    def _old_side(self, side: Side) -> OldSide:
        return OldSide(side, self._working.own_side, self._working, self._builder)

    def start_early(self, starter: Starter) -> None:
        """Not with a build, which the user would wait for before seeing a single test pass."""
        if not self._builder.command:
            starter.start_early(self._as_it_was)

    def side_for(self, case: Case, timer: str) -> OldSide:
        if case not in self._lacking:
            return self._as_it_was
        if self._file(case, self._launch) not in self._todays_files:
            files = self._todays_files = {self._file(each, self._launch) for each in self._lacking}
            side = new_tests.copy_onto(self._as_it_was.old, self._working, files, self._ini_file)
            self._with_todays_tests.append(self._old_side(side))
        return self._with_todays_tests[-1]

    def unpaired(self, case: Case, timer: str, side: OldSide, how: Absence, cause: str) -> None:
        """Only a test that this change adds or enables is new. Any other would be so for ever."""
        files = [self._file(case, launch) for launch in (self._launch, self._as_it_was.old.launch)]
        if lacking := side.packages[side.old].lacking:
            case.no_pairs[timer] = lacking
            return
        if how == "absent" and side is self._as_it_was:
            self._lacking.add(case)
            function = case.trial.id.partition("[")[0].rpartition("::")[2]
            if cause and not cause.startswith("Skipped") and holding(f"def {function}(", files[1:]):
                self._broken.add(case)
            return
        usual = "pytest does not collect it there" if how == "absent" else "it is not timed there"
        reason = f"it does not run in {self.old}: {cause or usual}"
        was_there = case in self._broken or (how == "failed" and case not in self._lacking)
        # A script, program or library names its own timers, so a change can add one elsewhere.
        is_kernel = case.trial.measurement_of(timer).compiler
        is_named_there = is_kernel or case.trial.runs_a_program or holding("gpu_script", files)
        may_be_added = how == "untimed" and is_named_there and side.proof.differing()
        if how == "reordered":
            case.no_pairs[timer] = _REORDERED
        elif any(timer in result.paired for result in case.results):  # a crash clears no suspect
            case.no_pairs[timer] = f"it ran only some times in {self.old}: {cause}"
        elif was_there or (same_content(*files) and not may_be_added):
            hint = f"\n{_NOT_BUILT}" if how != "failed" or "such file" in cause else ""
            case.no_pairs[timer] = reason + hint
        else:
            case.no_old[timer] = reason

    def void(self, side: OldSide, error: GpuperfError) -> None:
        raise error

    def unlike(self, case: Case) -> str:
        """Why its pairs leave part of the change unchecked."""
        sides = (self._as_it_was, *self._with_todays_tests)
        is_paired = any(result.paired for result in case.results)
        return max(side.packages[side.old].unlike for side in sides) if is_paired else ""

    def notes_on(self, case: Case) -> list[str]:
        if case in self._lacking and any(result.old for result in case.results):
            return [f"{self.old} lacks this test, so today's ran there. Check that it applies"]
        return []

    @staticmethod
    def _file(case: Case, launch: Launch) -> Path:
        return Path(launch.anchor, case.trial.id.partition("::")[0])

    def loaded_files(self) -> tuple[int, int]:
        """How many of the project's files that were loaded differ, and of how many."""
        used = [side for side in (self._as_it_was, *self._with_todays_tests) if side.has_met]
        files = {
            name: differs for side in used[::-1] for name, differs in side.proof.files().items()
        }
        return sum(files.values()), len(files)

    def notes(self) -> Iterator[str]:
        """What this comparison leaves out."""
        yield from filter(None, [self.old.note])
        differences = Differences(self._working.own_side, self._as_it_was.old)
        for file in sorted(
            differences.among(filter(_OF_THE_ENVIRONMENT.fullmatch, differences.names))
        ):
            yield f"warning: {file} changed, but both sides ran in today's environment"

    def removed(self, cases: Sequence[Case], is_accounted_for: Callable[[str], bool]) -> list[Key]:
        """The latencies that the old code measures and the new does not.

        A test that is gone, or skipped now, is run on the old side to see whether it counted.
        """
        removed = {
            Key(case.trial.id, found.timer, found.backend)
            for case in cases
            for old in _old_trials(case)
            for found in old.measurements
            if found.timer not in case.trial.by_timer
        }
        side = self._as_it_was
        if side.collected is None:
            (side.collected,) = collect([side.old.launch], self._cleanup)
        gone = {at: id for at, id in side.collected.unsharded.items() if not is_accounted_for(id)}
        if not gone:
            return sorted(removed)
        self._builder.say(f"looking for removed tests in {self.old}")
        locks = [lock for case in cases for lock in case.trial.locks]
        old = Worker(side.old.launch, self._cleanup)
        with together([old]), lock_devices(locks, self._builder.say):
            for address, id in gone.items():
                done = old.run(RunTest(address, BRIEFLY))
                if trial := done.passed_trial:
                    removed |= {Key(id, m.timer, m.backend) for m in trial.measurements}
                elif done.status == "failed":
                    removed.add(Key(id, DEFAULT_TIMER, "unknown"))
        return sorted(removed)

    def whole_suite(self) -> set[str]:
        """The ids of either side's timed tests, in a run with no selection of its own."""
        launches = (self._launch, self._as_it_was.old.launch)
        new, old = collect((replace(each, whole_suite=True) for each in launches), self._cleanup)
        if new.lost:
            raise GpuperfError(f"pytest could not list the whole suite: it {new.lost}")
        return {*new.unsharded.values(), *old.unsharded.values()}


def _old_trials(case: Case) -> list[Trial]:
    return [result.old for result in case.results if result.old]


def old_environment(cases: Sequence[Case]) -> dict[str, str]:
    olds = (old for case in cases for old in _old_trials(case))
    return {name: version for old in olds for name, version in old.environment.items()}
