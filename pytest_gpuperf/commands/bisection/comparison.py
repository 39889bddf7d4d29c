"""Today's tests on the code of two commits, judged as a run against a ref would be."""

import os
import sys
import time
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from ...errors import GpuperfError
from ...gate.evidence import Terms, Want
from ...records import Key, Result
from ...reruns.case import Case
from ...reruns.pairs import Pairs
from ...reruns.proof.check import Proof
from ...reruns.round import Round, Step
from ...reruns.rounds import Rounds
from ...reruns.sides import checkout, lending
from ...reruns.sides.side import Side, WorkingTree
from ...reruns.suite import Suite
from ...reruns.workers.cleanup import Cleanup
from ...reruns.workers.messages import Collected, Launch, RunTest
from ...reruns.workers.worker import Worker, WorkerLost

_START_S = 300
_HOW_TO_SELECT = "Name some after --, with --gpuperf-benchmark if they are pytest-benchmark's."


class Unusable(GpuperfError):
    """A commit does not build, or the tests do not run on it."""


class _Silent:
    def say(self, text: str) -> None: ...

    def advance(self, label: str, done: int, total: int) -> None: ...


class _Unexplained(Suite):
    """For choosing a half, which needs no causes."""

    def wants(self, case: Case, exhausted: str = "") -> dict[Want, set[str]]:
        is_watched = any(found.settings.watch for found in case.trial.measurements)
        wanted = super().wants(case, exhausted).items()
        return {
            want: timers for want, timers in wanted if is_watched or want in ("process", "pair")
        }


def _pair(pairs: Pairs, new: Side, round: Round) -> None:
    unmet = set(round.measured)
    for meeting in pairs.run(round):
        case, old = meeting.case, meeting.old
        unmet.remove(case)
        case.add(meeting.new, round.in_order, old.trial, meeting.paired)
        if meeting.new.status != "passed":
            case.failure = f"in {new.name}: {meeting.new.message}"
        elif old.status != "passed" or not meeting.paired >= round.measured[case]:
            case.failure = f"in {pairs.old.name}: {old.message or 'it ran other timers'}"
    for case in unmet:
        cause = pairs.collected().why_missing(case.trial.id) or "it was not collected"
        case.failure = f"in {pairs.old.name}: {cause}"


class Comparisons:
    def __init__(self, repository: Path, pytest_args: Sequence[str], cleanup: Cleanup) -> None:
        self._repository, self._cleanup = repository, cleanup
        self._sides: dict[str, Side] = {}
        self._steps: list[Step] = []
        self._launch = Launch(
            args=["--gpuperf", f"--override-ini=cache_dir={cleanup.folder}/cache", *pytest_args],
            cwd=os.getcwd(),
            sys_path=list(map(os.path.abspath, sys.path)),
            environ=dict(os.environ),
            anchor=str(repository),
            trees=[str(repository)],
            timeout_s=_START_S,
        )

    @cached_property
    def _today(self) -> Collected:
        """The working tree is only read: it gets no bytecode, and none of its tests runs there."""
        environ = self._launch.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        with Worker(replace(self._launch, environ=environ), self._cleanup, []) as worker:
            try:
                found = worker.collected()
            except WorkerLost as lost:
                raise GpuperfError(f"pytest could not start: it {lost}") from None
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

    def _side(self, commit: str) -> Side:
        if commit not in self._sides:
            project = self._today.project
            code = checkout.OldCode("commit", self._repository, commit)
            try:
                side = checkout.prepare(code, self._working, project.build, self._cleanup)
            except GpuperfError as error:
                raise Unusable(str(error)) from None
            files = {self._repository / id.partition("::")[0] for id in self._today.timed.values()}
            ini_file = Path(project.ini_file) if project.ini_file else None
            self._sides[commit] = lending.with_todays_tests(side, self._working, files, ini_file)
        return self._sides[commit]

    def select(self, commit: str) -> list[str]:
        """Run each timed test once on that commit. Returns why any is left out."""
        addresses, left_out = list(self._today.timed), []
        with Worker(self._side(commit).launch, self._cleanup, addresses) as worker:
            for address in addresses:
                began = time.monotonic()
                done = worker.run(RunTest(address, brief=True, is_first=True), 0)
                if done.status == "passed" and done.trial and done.trial.measurements:
                    duration_s = time.monotonic() - began
                    self._steps.append(Step(address, duration_s, 0, Case(done.trial, duration_s)))
                else:
                    left_out.append(f"{address}: {done.message or 'it timed nothing'}")
        return left_out

    def keep_only(self, key: Key) -> None:
        self._steps = [step for step in self._steps if step.case and step.case.trial.id == key.id]

    def compare(self, old: str, new: str, *, with_causes: bool) -> list[Result]:
        sides = self._side(old), self._side(new)
        proof = Proof(self._working, sides[1], sides[0], bool(self._today.project.build))
        pair = partial(_pair, Pairs(*sides, proof, self._cleanup), sides[1])
        suite, steps = (Suite if with_causes else _Unexplained)(Terms("against")), []
        for step in self._steps:
            assert step.case
            suite.add(case := Case(step.case.trial, step.duration_s))
            steps.append(Step(step.address, step.duration_s, step.slot, case))
        try:
            exhausted = Rounds(suite, sides[1].launch, pair, self._cleanup, _Silent()).settle(
                suite.cases, steps, beside_run=False
            )
        except GpuperfError as error:
            raise Unusable(str(error)) from None
        return [result for case in suite.cases for result in suite.results(case, exhausted)]
