"""Gating against a ref: which old side each test meets, and what it means if none has it."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ..checkout import export, new_tests, pins
from ..checkout.export import OldCode
from ..checkout.proof.ownership import same_content
from ..checkout.side import Side, WorkingTree
from ..errors import GpuperfError
from ..formats.locks import lock_devices
from ..inputs.packages import is_installed
from ..model import BRIEFLY, DEFAULT_TIMER, Key, Trial
from ..processes.cleanup import Cleanup
from ..processes.messages import Launch, RunTest
from ..processes.worker import Worker, together
from ..reports import table
from .case import Case
from .old_side import Absence, OldSide, Progress
from .starter import Starter

_REORDERED = "its timers run in another order now. Restore it, or pass --gpuperf-allow"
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
        # The cases that the old code lacks, and today's tests on the old code.
        self._lacking: set[Case] = set()
        self._with_todays_tests: list[OldSide] = []
        self._built_by_then: set[str] | None = None
        self._todays_files: set[Path] = set()

    @cached_property
    def _working(self) -> WorkingTree:
        others = [self.old.folder] if self.old.folder else []
        return WorkingTree(self.old.tree, self._rootdir, self._launch, self._cleanup.folder, others)

    @cached_property
    def _as_it_was(self) -> OldSide:
        self._progress.say(f"{'building' if self._build else 'preparing'} {self.old}")
        side = export.write_out(self.old, self._working)
        export.build(side, self._working, self._build, self._cleanup)
        return self._old_side(side)

    def _old_side(self, side: Side) -> OldSide:
        return OldSide(side, self._working.own_side, self._working, has_build=bool(self._build))

    def start_early(self, starter: Starter) -> None:
        """Not with a build, which the user would wait for before seeing a single test pass."""
        if not self._build:
            self._built_by_then = set(self._launch.built)
            starter.start_early(self._as_it_was)

    def start_anew_if_outdated(self, starter: Starter) -> None:
        """The old side must have caches of its own for all that the tests turned out to build."""
        if self._built_by_then is not None and self._launch.built - self._built_by_then:
            starter.dismiss_early()
            del self._working, self._as_it_was
        self._built_by_then = None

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
        if how == "absent" and side is self._as_it_was:
            self._lacking.add(case)
            return
        files = [self._file(case, launch) for launch in (self._launch, self._as_it_was.old.launch)]
        cause = cause or (
            "pytest does not collect it there" if how == "absent" else "it is not timed there"
        )
        reason = f"it does not run in {self.old}: {cause}"
        if how == "reordered":
            case.no_pairs[timer] = _REORDERED
        elif any(timer in result.paired for result in case.results):  # a crash clears no suspect
            case.no_pairs[timer] = f"it ran only some times in {self.old}: {cause}"
        elif same_content(*files) or (how == "failed" and case not in self._lacking):
            hint = f"\n{_IGNORED_FILES}" if how != "failed" or "No such file" in cause else ""
            case.no_pairs[timer] = reason + hint
        else:
            case.no_old[timer] = reason

    def void(self, side: OldSide, error: GpuperfError) -> None:
        raise error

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

    def notes(self, before: Mapping[str, str], environment: Mapping[str, str]) -> Iterator[str]:
        """What this comparison leaves out. It is given the software of each side."""
        yield from filter(None, [self.old.note])
        old, new = self._as_it_was.old, self._working
        compared = {name for name, v in before.items() if environment.get(name) != v}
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

    def removed(self, cases: Sequence[Case], is_accounted_for: Callable[[str], bool]) -> list[Key]:
        """The latencies that the old code measures and the new does not.

        A test that is gone, or skipped now, is run on the old side to see whether it counted.
        """
        removed = {
            Key(case.trial.id, found.timer, found.backend)
            for case in cases
            for old in _old_trials(case)
            for found in old.measurements
            if found.timer not in case.timers
        }
        side = self._as_it_was
        if side.collected is None:
            with Worker(side.old.launch, self._cleanup) as old:
                side.collected = old.collected()
        gone = {at: id for at, id in side.collected.unsharded.items() if not is_accounted_for(id)}
        if not gone:
            return sorted(removed)
        self._progress.say(f"looking for removed tests in {self.old}")
        locks = [lock for case in cases for lock in case.trial.locks]
        with Worker(side.old.launch, self._cleanup) as old, lock_devices(locks, self._progress.say):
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
        whole = (Worker(replace(each, whole_suite=True), self._cleanup) for each in launches)
        with together(whole) as workers:
            new, old = (worker.collected() for worker in workers)
        if new.lost:
            raise GpuperfError(f"pytest could not list the whole suite: it {new.lost}")
        return {*new.unsharded.values(), *old.unsharded.values()}


def _old_trials(case: Case) -> list[Trial]:
    return [result.old for result in case.results if result.old]


def old_environment(cases: Sequence[Case]) -> dict[str, str]:
    olds = (old for case in cases for old in _old_trials(case))
    return {name: version for old in olds for name, version in old.environment.items()}
