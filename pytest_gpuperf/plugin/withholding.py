"""Holds a test's reports back until its latency has a verdict.

Fresh processes settle all suspects together, after the last test. Releasing the reports only
then makes a regression an ordinary failure to the terminal, JUnit XML and `--lf` alike.
"""

from collections.abc import Callable, Generator, Sequence

import pytest


class _Withheld(Exception):
    pass


class _Catcher:
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self) -> Generator[None, object, object]:
        try:
            return (yield)
        except _Withheld:
            return []


class ReportGate:
    """Offers each report to `claim`. No other plugin hears of one that is claimed.

    A hook cannot be cancelled, but a wrapper that raises before it yields skips the rest, and
    another wrapper around it can swallow the exception.
    """

    def __init__(self, config: pytest.Config, claim: Callable[[pytest.TestReport], bool]) -> None:
        self._config, self._claim = config, claim
        self._releasing = False
        config.pluginmanager.register(self)
        config.pluginmanager.register(_Catcher())  # the later, the further out

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(
        self, report: pytest.TestReport
    ) -> Generator[None, object, object]:
        if not self._releasing and self._claim(report):
            raise _Withheld
        return (yield)

    def release(self, reports: Sequence[pytest.TestReport], *, late: bool) -> None:
        hook = self._config.hook
        test = {"nodeid": reports[0].nodeid, "location": reports[0].location}
        self._releasing = True
        try:
            if late:
                hook.pytest_runtest_logstart(**test)
            for report in reports:
                hook.pytest_runtest_logreport(report=report)
            if late:
                hook.pytest_runtest_logfinish(**test)
        finally:
            self._releasing = False


def fail(report: pytest.TestReport, message: str) -> None:
    """Give a passed call the outcome it would have had by raising an AssertionError."""
    report.longrepr = message
    if getattr(report, "gpuperf_xpassed", False):
        report.outcome = "skipped"
        vars(report).setdefault("wasxfail", "")
    else:
        report.outcome = "failed"
        vars(report).pop("wasxfail", None)
