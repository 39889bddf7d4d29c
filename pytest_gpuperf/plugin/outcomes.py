"""From pytest's reports to cases, and from results back to the outcomes of their tests."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import pytest

from ..model import Result, Trial
from ..reports import table
from ..reports.failures import Context, Failure
from ..reports.rows import Row
from ..schedule.case import Case, Step
from ..units import count
from . import options, withholding
from .worker import brief_failure


class _Message(str):
    """Plugins that write files take it as text. The terminal asks it to print itself."""

    in_full = ""

    def toterminal(self, writer: Any) -> None:
        writer.line(self.in_full)


class Outcomes:
    """Withholds the reports of each measured test, from its call until its results are in."""

    def __init__(self, config: pytest.Config, on_measured: Callable[[Case], None]) -> None:
        self.results: list[Result] = []
        self.history: list[Step] = []
        # Node ids of the tests that failed by themselves, in order; and the ids of the timed ones.
        self.failed_tests: dict[str, None] = {}
        self.failed_ids: set[str] = set()
        # Of each failed test, unless its results have taken it over.
        self.errors: dict[str, str] = {}
        # Timed tests that measured nothing: skipped, expected to fail, or broken.
        self.idle: list[Trial] = []
        # By test and timer: the benchmarks that a program skipped.
        self.skipped: set[tuple[str, str]] = set()
        self.finished = 0
        self._config, self._on_measured = config, on_measured
        self._junit, self._private = options.flag(config, "junit"), options.private(config)
        self._gate = withholding.ReportGate(config, self._claim)
        self._reports: dict[Case, list[pytest.TestReport]] = {}
        self._awaiting_teardown: dict[str, Case] = {}
        self._reruns: Counter[str] = Counter()
        self._durations: dict[str, float] = {}

    @property
    def withheld(self) -> int:
        return len(self._reports)

    def call_report(self, case: Case) -> pytest.TestReport:
        return self._reports[case][0]

    def is_xfail(self, call: pytest.TestReport) -> bool:
        is_marked = call.skipped or getattr(call, "gpuperf_xpassed", False)
        return is_marked and call.nodeid not in self.failed_tests

    def add_failure(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        self.errors.setdefault(report.nodeid, brief_failure(report))
        self.failed_tests[report.nodeid] = None

    def _claim(self, report: pytest.TestReport) -> bool:
        nodeid = report.nodeid
        payload = vars(report).pop("gpuperf_trial", None)
        if str(report.outcome) == "rerun":
            self._reruns[nodeid] += 1
            self.errors.pop(nodeid, None)
            return False
        if report.failed and not getattr(report, "gpuperf_xpassed", False):
            self.add_failure(report)
        self._durations[nodeid] = self._durations.get(nodeid, 0) + report.duration
        if report.when not in ("setup", "call"):  # a crashed worker's report has no phase
            return self._claim_teardown(report)
        return bool(payload) and self._claim_call(report, msgspec.json.decode(payload, type=Trial))

    def _claim_call(self, report: pytest.TestReport, trial: Trial) -> bool:
        expected_failure = report.skipped and hasattr(report, "wasxfail")
        if report.failed:
            self.failed_ids.add(trial.id)
        self.skipped |= {(trial.id, timer) for timer in trial.skipped}
        if not trial.measurements or (report.skipped and not expected_failure):
            self.idle.append(trial)
            return False
        case = Case(trial, "it is expected to fail" if expected_failure else "")
        self._awaiting_teardown[report.nodeid], self._reports[case] = case, [report]
        return True

    def _claim_teardown(self, report: pytest.TestReport) -> bool:
        self.finished += 1
        case = self._awaiting_teardown.pop(report.nodeid, None)
        duration_s = self._durations.pop(report.nodeid)
        place = vars(report).pop("gpuperf_place", None)
        if place and (case or report.nodeid not in self.failed_tests):
            self.history.append(Step(place[0], duration_s, place[1], case))
        if case is None:
            return False
        self._reports[case].append(report)
        case.failure = self.errors.pop(report.nodeid, case.failure)
        if times := self._reruns[report.nodeid]:
            rerun = f"it was rerun {count(times, 'time')} after failing. Find out why it failed"
            case.notes.append(rerun)
        self._on_measured(case)
        return True

    def release(
        self, case: Case, results: Sequence[Result], context: Context, *, late: bool
    ) -> None:
        call, teardown = reports = self._reports.pop(case)
        failing = [result for result in results if result.fails]
        if self.is_xfail(call):
            failing = [result for result in results if result.allowed]
        if failing and call.nodeid not in self.failed_tests and not call.skipped:
            withholding.fail(call, self._message(failing, results, context))
        elif call.failed and not failing:  # a strict xfail that passed
            self.add_failure(call)
        for result in results if self._junit else ():
            public = self._private.result(result) if result.reason else result
            teardown.user_properties += Row.of(public).junit_properties()
        self.results += results
        self._gate.release(reports, late=late)

    def _message(
        self, failing: Sequence[Result], every: Sequence[Result], context: Context
    ) -> _Message:
        private, failing = self._private, table.worst_first(failing)
        public = replace(context, options=private.public_options)
        message = _Message(Failure.of(list(map(private.result, failing)), every, public))
        message.in_full = str(Failure.of(failing, every, context))
        return message
