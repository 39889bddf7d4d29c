"""Runs once per pytest run: turns trials into verdicts, and verdicts into test outcomes."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import pytest
from msgspec.structs import replace

from ..devices import registry
from ..errors import GpuperfError
from ..gate import policy
from ..records import Result, Trial
from ..reports import failures
from ..reruns import checkout
from ..reruns.against import PairedReferee
from ..reruns.referee import Case, Recorder, Referee
from ..reruns.worker import Launch
from ..settings import parse_count
from ..units import count, parse_seconds
from . import options, withholding
from .ledger import Ledger
from .progress import Progress
from .runner import Collection, Runner
from .worker import brief_failure

T = TypeVar("T")


@dataclass
class _Held:
    case: Case
    reports: list[pytest.TestReport]  # the call's, then the teardown's


class Controller:
    def __init__(self, config: pytest.Config, runner: Runner) -> None:
        options.check_active(config)
        if (device := options.value(config, "device")) != "auto":
            registry.resolve(device)
        self._config, self._runner = config, runner
        self._junit = options.flag(config, "junit")
        self._progress = Progress(config)
        self._ledger = Ledger(config, runner)
        self._referee = self._make_referee()
        self._gate = withholding.ReportGate(config, self._claim)
        self._awaiting_teardown: dict[str, _Held] = {}
        self._unsettled: list[_Held] = []
        self._failures: dict[str, str] = {}
        self._reruns: Counter[str] = Counter()
        self._finished_tests = 0
        config.pluginmanager.register(self._ledger, "gpuperf-ledger")

    def _make_referee(self) -> Referee:
        config = self._config
        sys_path, environ = config.stash.get(options.PRISTINE, (sys.path, dict(os.environ)))
        cwd = config.invocation_params.dir
        args = list(map(str, config.invocation_params.args))
        if getattr(config.option, "cov_source", None):
            args.insert(0, "--no-cov")
        timeout_s = _parsed(parse_seconds, config, "timeout")
        absolute = [str(cwd / entry) for entry in sys_path]
        launch = Launch(args, cwd, absolute, environ, self._runner.anchor, timeout_s)
        if config.option.gpuperf_against:
            old = checkout.locate(config.option.gpuperf_against, config.rootpath, cwd)
            self._ledger.name = str(old)
            build = options.value(config, "build")
            return PairedReferee(launch, self._progress.advance, old, build, config.rootpath)
        if config.option.gpuperf_update:
            return Recorder(
                launch, self._progress.advance, _parsed(parse_count, config, "processes")
            )
        return Referee(launch, self._progress.advance)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session
        seed = getattr(self._config.option, "randomly_seed", None)
        if isinstance(seed, int):  # parameters may be drawn at random
            self._referee.launch.args.insert(0, f"--randomly-seed={seed}")

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if sent := getattr(node, "workeroutput", {}).get("gpuperf"):
            self._ledger.scope.collection = msgspec.json.decode(sent, type=Collection)

    def _claim(self, report: pytest.TestReport) -> bool:
        """Take a measured test's call report, and then its teardown report."""
        nodeid = report.nodeid
        payload = vars(report).pop("gpuperf_trial", None)
        if str(report.outcome) == "rerun":
            self._reruns[nodeid] += 1
            self._failures.pop(nodeid, None)
            return False
        if report.failed and not getattr(report, "gpuperf_xpassed", False):
            self._failures.setdefault(nodeid, brief_failure(report))
            self._ledger.failed_tests[nodeid] = None
        ended = report.when not in ("setup", "call")  # a crashed worker's report has no phase
        self._finished_tests += ended
        if payload:
            trial = msgspec.json.decode(payload, type=Trial)
            expected_failure = report.skipped and hasattr(report, "wasxfail")
            if report.failed:
                self._ledger.scope.failed_ids.add(trial.id)
            if not trial.measurements or (report.skipped and not expected_failure):
                self._ledger.scope.idle.append(trial)
                return False
            case = Case(trial, report.duration, "it is expected to fail" * expected_failure)
            self._awaiting_teardown[nodeid] = _Held(case, [report])
            return True
        if not ended or nodeid not in self._awaiting_teardown:
            return False
        held = self._awaiting_teardown.pop(nodeid)
        held.reports.append(report)
        held.case.failure = self._failures.pop(nodeid, held.case.failure)
        self._enrol(held)
        return True

    def _enrol(self, held: _Held) -> None:
        referee = self._referee
        if self._ledger.meet(held.case.trial):
            referee.use(self._ledger.baseline)
        referee.enrol(held.case)
        if referee.is_settled(held.case) and not referee.awaits_reference(held.case):
            self._release(held, late=False)
            return
        self._unsettled.append(held)
        self._progress.pending(held.reports[0].nodeid)
        maxfail = self._config.getoption("maxfail")
        if maxfail and type(referee) is Referee:  # -x must stop at a regression, not after all
            suspects = [h for h in self._unsettled if not referee.awaits_reference(h.case)]
            if suspects and len(suspects) + self._session.testsfailed >= maxfail:
                self._settle(suspects)

    def _settle(self, tests: list[_Held]) -> None:
        self._referee.settle([held.case for held in tests])
        for held in tests:
            self._release(held, late=True)
        released = set(map(id, tests))
        self._unsettled = [held for held in self._unsettled if id(held) not in released]

    def _release(self, held: _Held, *, late: bool) -> None:
        call, teardown = held.reports
        results = [self._enforce(judgement.result) for judgement in self._referee.judge(held.case)]
        if times := self._reruns[call.nodeid]:
            note = f"it was rerun {count(times, 'time')} after failing"
            results = [replace(result, notes=[*result.notes, note]) for result in results]
        failing = [result for result in results if result.fails]
        failed_by_itself = call.nodeid in self._ledger.failed_tests or call.skipped
        if failing and not failed_by_itself:
            withholding.fail(
                call, "\n\n".join(failures.explain(r, self._ledger.context) for r in failing)
            )
        if call.skipped and call.nodeid not in self._ledger.failed_tests:  # xfail
            results = [replace(r, fails=False, allowed=r.allowed or r.fails) for r in results]
        elif call.failed and not failing:  # a strict xfail that passed
            self._ledger.failed_tests[call.nodeid] = None
        if self._junit:
            teardown.user_properties += failures.junit_properties(results)
        self._ledger.results += results
        self._gate.release(held.reports, late=late)
        distributor = self._config.pluginmanager.get_plugin("dsession")
        if distributor and self._session.shouldfail:  # xdist counts only the failures it relays
            distributor.shouldstop = self._session.shouldfail

    def _enforce(self, result: Result) -> Result:
        ledger = self._ledger
        if ledger.mode == "update":
            return replace(result, fails=result.entry is None)
        return policy.enforce(
            result, strict=ledger.strict, allow=ledger.allow, against_ref=ledger.mode == "against"
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            try:
                outcome = yield
            except (session.Failed, KeyboardInterrupt) as stop:
                if type(stop) is not KeyboardInterrupt:  # -x and its kin, not Ctrl-C
                    self._settle(self._unsettled)
                raise
            self._referee.settle([held.case for held in self._unsettled])
            self._conclude(session)
            self._settle(self._unsettled)
            return outcome
        except GpuperfError as error:
            self._ledger.problems.append(str(error))
            headline = str(error).partition("\n")[0]  # the report has the rest
            raise pytest.UsageError(f"gpuperf: {headline}") from None
        finally:
            self._referee.close()
            if waiting := len(self._unsettled) + len(self._awaiting_teardown):
                self._ledger.problems.append(
                    f"the run stopped before {count(waiting, 'test')} had a verdict"
                )

    def _conclude(self, session: pytest.Session) -> None:
        ledger, referee = self._ledger, self._referee
        if ledger.is_dry:
            return
        ledger.complete = self._finished_tests >= session.testscollected
        if not ledger.complete and not ledger.failed_tests:
            ledger.problems.append("some tests were collected but never finished")
        if isinstance(referee, PairedReferee):
            ledger.old_environment = referee.old_environment
            ledger.removed = sorted(referee.removed_timers)
            if not ledger.scope.filter:
                present = {case.trial.id for case in referee.cases} | ledger.scope.failed_ids
                locks = [lock for case in referee.cases for lock in case.trial.locks]
                ledger.removed = referee.removed(present, locks)


def _parsed(parse: Callable[[object], T], config: pytest.Config, name: str) -> T:
    try:
        return parse(options.value(config, name))
    except GpuperfError as error:
        raise GpuperfError(f"gpuperf_{name}: {error}") from None
