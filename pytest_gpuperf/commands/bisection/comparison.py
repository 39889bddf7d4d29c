"""The tests on the code of two commits, judged as a run against a ref would be."""

import os
import sys
import time
from collections.abc import Sequence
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
from ...processes.worker import Worker, collect, together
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


def _collect(launch: Launch, cleanup: Cleanup) -> Collected:
    """The working tree is only read: it gets no bytecode, and none of its tests runs there."""
    environ = launch.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    (found,) = collect([replace(launch, environ=environ)], cleanup)
    if found.lost:
        raise GpuperfError(f"pytest could not start: it {found.lost}")
    if not found.timed:
        cause = next(iter(found.broken.values()), _HOW_TO_SELECT)
        raise GpuperfError(f"pytest selects no timed test in the working tree. {cause}")
    return found


class Comparisons:
    def __init__(self, repository: Path, pytest_args: Sequence[str], cleanup: Cleanup) -> None:
        self._repository, self._cleanup = repository, cleanup
        self._sides: dict[tuple[str, Tests], Side] = {}
        # The one timer to compare. The other tests still run, for the state that they leave.
        self.only: Key | None = None
        launch = Launch(
            args=["--gpuperf", f"--override-ini=cache_dir={cleanup.folder}/cache", *pytest_args],
            cwd=os.getcwd(),
            sys_path=list(map(os.path.abspath, sys.path)),
            environ=dict(os.environ),
            anchor=str(repository),
            trees=[str(repository)],
            timeout_s=_START_S,
            began=time.time(),
        )
        self._today = _collect(launch, cleanup)
        self._project = project = self._today.project
        launch = replace(launch, timeout_s=project.timeout_s, built=set(project.built))
        self._working = WorkingTree(repository, Path(project.rootdir), launch, cleanup.folder, [])
        how = project.build, project.installs_old, project.timeout_s
        self._builder = Builder(*how, cleanup, _Silent().say)

    def _side(self, commit: str) -> Side:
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
                {self._repository / each.partition("::")[0] for each in self._today.selected},
                Path(self._project.ini_file) if self._project.ini_file else None,
                all_helpers=self._tests == "helpers",
            )
        return self._sides[commit, self._tests]

    def tests_differ(self, *commits: str) -> bool:
        """Whether today's tests replace anything in those commits."""
        trees = {self._sides[commit, "own"].tree for commit in commits}
        copied = {name for commit in commits for name in self._sides[commit, "today"].copied}
        return not all(
            same_content(tree / n, self._repository / n) for tree in trees for n in copied
        )

    def select(self, commit: str, tests: Tests) -> list[str]:
        """Run each test once on that commit. Returns why any timed one is left out."""
        self._tests, self._steps, left_out = tests, list[Step](), []
        selected, timed = self._today.selected, self._today.timed
        addresses = selected[: max(map(selected.index, timed)) + 1]
        with together([Worker(self._side(commit).launch, self._cleanup)]) as (worker,):
            worker.collected()
            for address, then in zip_longest(addresses, addresses[1:]):
                began = time.monotonic()
                done = worker.run(RunTest(address, _FIRST_LOOK, then))
                duration_s, trial = time.monotonic() - began, done.trial
                case = Case(trial) if trial and trial.measurements else None
                if done.status == "passed":
                    self._steps.append(Step(address, duration_s, 0, case))
                if address in timed and not (case and done.status == "passed"):
                    left_out.append(f"{address}: {done.message or 'it timed nothing'}")
        return left_out

    def _unmeasured(self, step: Step) -> Step:
        trial, only = step.case.trial if step.case else None, self.only
        if trial is None or (only and only.id != trial.id):
            return Step(step.address, step.duration_s, 0)
        if only:
            trial = replace(
                trial, measurements=[m for m in trial.measurements if m.timer == only.timer]
            )
        return Step(step.address, step.duration_s, 0, Case(trial, is_partial=bool(only)))

    def compare(self, old: str, new: str, *, with_causes: bool) -> list[Result]:
        side = OldSide(self._side(old), self._side(new), self._working, self._builder)
        suite = Suite(GateOptions("against", profiles="regressed" if with_causes else "none"))
        steps = list(map(self._unmeasured, self._steps))
        for case in filter(None, (step.case for step in steps)):
            suite.add(case)
        crew = Crew(Starter(side.new.launch, self._cleanup), _Silent(), is_against=True)
        scheduler = Scheduler(suite, _OneCommit(side), crew, _Silent(), self._project.at_once)
        try:
            exhausted = scheduler.settle(suite.cases, steps, beside_run=False)
        except GpuperfError as error:
            raise Unusable(str(error)) from None
        return [result for case in suite.cases for result in suite.results(case, exhausted)]
