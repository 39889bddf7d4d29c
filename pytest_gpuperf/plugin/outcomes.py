"""From pytest's reports to cases, and from results back to the outcomes of their tests."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import msgspec
import pytest
from msgspec.structs import replace

from ..model import Result, Trial
from ..reports import failures
from ..schedule.case import Case
from ..schedule.round import Step
from ..units import count
from . import options, withholding
from .worker import brief_failure


@dataclass
class Tally:
    """What has become of the run's tests so far."""

    results: list[Result] = field(default_factory=list)
    history: list[Step] = field(default_factory=list)
    # Node ids of the tests that failed by themselves, in order; and the ids of the timed ones.
    failed_tests: dict[str, None] = field(default_factory=dict)
    failed_ids: set[str] = field(default_factory=set)
    # Timed tests that measured nothing: skipped, expected to fail, or broken.
    idle: list[Trial] = field(default_factory=list)
    finished: int = 0


class Outcomes:
    """Withholds the reports of each measured test, from its call until its results are in."""

    def __init__(self, config: pytest.Config, on_measured: Callable[[Case], None]) -> None:
        self.tally = Tally()
        self._on_measured = on_measured
        self._junit = options.flag(config, "junit")
        self._gate = withholding.ReportGate(config, self._claim)
        self._reports: dict[Case, list[pytest.TestReport]] = {}
        self._awaiting_teardown: dict[str, Case] = {}
        self._failures: dict[str, str] = {}
        self._reruns: Counter[str] = Counter()
        self._durations: dict[str, float] = {}

    @property
    def withheld(self) -> int:
        return len(self._reports)

    def call_report(self, case: Case) -> pytest.TestReport:
        return self._reports[case][0]

    def _claim(self, report: pytest.TestReport) -> bool:
        nodeid = report.nodeid
        payload = vars(report).pop("gpuperf_trial", None)
        if str(report.outcome) == "rerun":
            self._reruns[nodeid] += 1
            self._failures.pop(nodeid, None)
            return False
        if report.failed and not getattr(report, "gpuperf_xpassed", False):
            self._failures.setdefault(nodeid, brief_failure(report))
            self.tally.failed_tests[nodeid] = None
        self._durations[nodeid] = self._durations.get(nodeid, 0) + report.duration
        if report.when not in ("setup", "call"):  # a crashed worker's report has no phase
            return self._claim_teardown(report)
        return bool(payload) and self._claim_call(report, msgspec.json.decode(payload, type=Trial))

    def _claim_call(self, report: pytest.TestReport, trial: Trial) -> bool:
        expected_failure = report.skipped and hasattr(report, "wasxfail")
        if report.failed:
            self.tally.failed_ids.add(trial.id)
        if not trial.measurements or (report.skipped and not expected_failure):
            self.tally.idle.append(trial)
            return False
        case = Case(trial, report.duration, "it is expected to fail" if expected_failure else "")
        self._awaiting_teardown[report.nodeid], self._reports[case] = case, [report]
        return True

    def _claim_teardown(self, report: pytest.TestReport) -> bool:
        self.tally.finished += 1
        case = self._awaiting_teardown.pop(report.nodeid, None)
        duration_s = self._durations.pop(report.nodeid)
        place = vars(report).pop("gpuperf_place", None)
        if place and (case or report.nodeid not in self.tally.failed_tests):
            self.tally.history.append(Step(place[0], duration_s, place[1], case))
        if case is None:
            return False
        self._reports[case].append(report)
        case.failure = self._failures.pop(report.nodeid, case.failure)
        self._on_measured(case)
        return True

    def release(
        self, case: Case, results: Sequence[Result], context: failures.Context, *, late: bool
    ) -> None:
        call, teardown = reports = self._reports.pop(case)
        failed_tests = self.tally.failed_tests
        if times := self._reruns[call.nodeid]:
            note = f"it was rerun {count(times, 'time')} after failing. Find out why it failed"
            results = [replace(result, notes=[*result.notes, note]) for result in results]
        failing = [result for result in results if result.fails]
        if failing and call.nodeid not in failed_tests and not call.skipped:
            withholding.fail(call, "\n\n".join(failures.explain(r, context) for r in failing))
        if call.skipped and call.nodeid not in failed_tests:  # xfail
            results = [replace(r, fails=False, allowed=r.allowed or r.fails) for r in results]
        elif call.failed and not failing:  # a strict xfail that passed
            failed_tests[call.nodeid] = None
        if self._junit:
            teardown.user_properties += failures.junit_properties(results)
        self.tally.results += results
        self._gate.release(reports, late=late)
