"""The tests on the code of two commits, judged as a run against a ref would be."""

import os
import sys
import time
from collections.abc import Sequence
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from ...checkout import export, new_tests
from ...checkout.build import Builder
from ...checkout.differences import same_content
from ...checkout.side import Side, WorkingTree
from ...errors import GpuperfError
from ...judge.inputs import GateOptions
from ...model import Assignment, Key, Result
from ...processes.cleanup import Cleanup
from ...processes.messages import Collected, Launch, RunTest
from ...processes.worker import Worker
from ...schedule.case import Case, Step
from ...schedule.crew import Crew
from ...schedule.old_side import Absence, OldSide
from ...schedule.scheduler import Scheduler
from ...schedule.starter import Starter
from ...schedule.suite import Suite

# What runs on a commit's code: today's tests, those with all today's helpers, or its own.
Tests = Literal["today", "helpers", "own"]
_START_S = 300
_FIRST_LOOK = Assignment(brief=True, rate_against_peak=False, lists_packages=True)
_HOW_TO_SELECT = "Name some after --, with --gpuperf-benchmark if they are pytest-benchmark's."


class Unusable(GpuperfError):
    """A commit does not build, or the tests do not run on it."""


class _Silent:
    def say(self, text: str) -> None: ...

    def advance(self, label: str, done: int, total: int) -> None: ...


class _OneCommit:
    """A commit on which a test does not run says nothing of that test."""

    def __init__(self, side: OldSide) -> None:
        self._side = side

    def side_for(self, case: Case, timer: str) -> OldSide:
        return self._side

    def unpaired(self, case: Case, timer: str, side: OldSide, how: Absence, cause: str) -> None:
        usual = "it was not collected" if how == "absent" else "it ran other timers"
        case.failure = f"in {side.old.name}: {cause or usual}"

    def void(self, side: OldSide, error: GpuperfError) -> None:
        raise error


def _with_one_timer(case: Case | None, key: Key) -> Case | None:
    if case is None or case.trial.id != key.id:
        return None
    own = [found for found in case.trial.measurements if found.timer == key.timer]
    return Case(replace(case.trial, measurements=own), case.duration_s, is_partial=True)


def _anew(step: Step) -> Step:
    case = step.case and Case(step.case.trial, step.duration_s, is_partial=step.case.is_partial)
    return Step(step.address, step.duration_s, step.slot, case)


class Comparisons:
    def __init__(self, repository: Path, pytest_args: Sequence[str], cleanup: Cleanup) -> None:
        self._repository, self._cleanup = repository, cleanup
        self._sides: dict[tuple[str, Tests], Side] = {}
        self._tests: Tests = "today"
        self._steps: list[Step] = []
        self._launch = Launch(
            args=["--gpuperf", f"--override-ini=cache_dir={cleanup.folder}/cache", *pytest_args],
            cwd=os.getcwd(),
            sys_path=list(map(os.path.abspath, sys.path)),
            environ=dict(os.environ),
            anchor=str(repository),
            trees=[str(repository)],
            timeout_s=_START_S,
            began=time.time(),
        )

    @cached_property
    def _today(self) -> Collected:
        """The working tree is only read: it gets no bytecode, and none of its tests runs there."""
        environ = self._launch.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        with Worker(replace(self._launch, environ=environ), self._cleanup) as worker:
            found = worker.collected()
        if found.lost:
            raise GpuperfError(f"pytest could not start: it {found.lost}")
        if not found.timed:
            cause = next(iter(found.broken.values()), _HOW_TO_SELECT)
            raise GpuperfError(f"pytest selects no timed test in the working tree. {cause}")
        return found

    @cached_property
    def _working(self) -> WorkingTree:
        project = self._today.project
        launch = replace(self._launch, timeout_s=project.timeout_s, built=set(project.built))
        return WorkingTree(
            self._repository, Path(project.rootdir), launch, self._cleanup.folder, []
        )

    @cached_property
    def _builder(self) -> Builder:
        project = self._today.project
        how = project.build, project.installs_old, project.timeout_s
        return Builder(*how, self._cleanup, _Silent().say)

    def _side(self, commit: str) -> Side:
        project = self._today.project
        if (commit, "own") not in self._sides:
            code = export.OldCode("commit", self._repository, commit)
            try:
                own = export.write_out(code, self._working)
                self._builder.prepare(own, self._working)
            except GpuperfError as error:
                raise Unusable(str(error)) from None
            self._sides[commit, "own"] = own
        if (commit, self._tests) not in self._sides:
            self._sides[commit, self._tests] = new_tests.copy_onto(
                self._sides[commit, "own"],
                self._working,
                {self._repository / name for name in self._test_files},
                Path(project.ini_file) if project.ini_file else None,
                all_helpers=self._tests == "helpers",
            )
        return self._sides[commit, self._tests]

    @property
    def _test_files(self) -> set[str]:
        return {address.partition("::")[0] for address in self._today.selected}

    def tests_differ(self, *commits: str) -> bool:
        """Whether today's tests replace anything in those commits."""
        trees = {self._sides[commit, "own"].tree for commit in commits}
        copied = {name for commit in commits for name in self._sides[commit, "today"].copied}
        return not all(
            same_content(tree / n, self._repository / n) for tree in trees for n in copied
        )

    def select(self, commit: str, tests: Tests) -> list[str]:
        """Run each test once on that commit. Returns why any timed one is left out."""
        self._tests, self._steps, left_out = tests, [], []
        selected, timed = self._today.selected, self._today.timed
        addresses = selected[: max(map(selected.index, timed)) + 1]
        with Worker(self._side(commit).launch, self._cleanup) as worker:
            worker.collected()
            for address, then in zip_longest(addresses, addresses[1:]):
                began = time.monotonic()
                done = worker.run(RunTest(address, _FIRST_LOOK, then))
                duration_s, trial = time.monotonic() - began, done.trial
                case = Case(trial, duration_s) if trial and trial.measurements else None
                if done.status == "passed":
                    self._steps.append(Step(address, duration_s, 0, case))
                if address in timed and not (case and done.status == "passed"):
                    left_out.append(f"{address}: {done.message or 'it timed nothing'}")
        return left_out

    def keep_only(self, key: Key) -> None:
        """The other tests still run before it, for the state that they leave."""
        self._steps = [
            Step(step.address, step.duration_s, 0, _with_one_timer(step.case, key))
            for step in self._steps
        ]

    def compare(self, old: str, new: str, *, with_causes: bool) -> list[Result]:
        project, silent = self._today.project, _Silent()
        side = OldSide(self._side(old), self._side(new), self._working, self._builder)
        suite = Suite(GateOptions("against", profiles="regressed" if with_causes else "none"))
        steps = list(map(_anew, self._steps))
        for case in filter(None, (step.case for step in steps)):
            suite.add(case)
        crew = Crew(Starter(side.new.launch, self._cleanup), silent, is_against=True)
        scheduler = Scheduler(suite, _OneCommit(side), crew, silent, project.at_once)
        try:
            exhausted = scheduler.settle(suite.cases, steps, beside_run=False)
        except GpuperfError as error:
            raise Unusable(str(error)) from None
        return [result for case in suite.cases for result in suite.results(case, exhausted)]
