"""Signs of life on the terminal while verdicts are pending."""

from typing import Any

import pytest

from ..reports.text import printable_lines


class Progress:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._dots = 0
        # The label whose line of dots is still open.
        self._open = ""
        self._said: set[str] = set()

    @property
    def _terminal(self) -> Any:
        return self._config.pluginmanager.get_plugin("terminalreporter")

    def pending(self, report: pytest.TestReport) -> None:
        """The terminal alone hears of a stand-in, so that the test counts towards its progress."""
        if self._terminal:
            stand_in = pytest.TestReport(
                report.nodeid, report.location, {}, "passed", None, "call", gpuperf_pending=True
            )
            self._terminal.pytest_runtest_logreport(stand_in)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: object) -> tuple[str, str, str] | None:
        """With no category, it is in no tally."""
        return ("", "~", "MEASURED") if hasattr(report, "gpuperf_pending") else None

    def say(self, text: str) -> None:
        """Once only: two runs that take turns with a lock would say so at every test."""
        if text not in self._said:
            self._said.add(text)
            self.advance(text, 0, 0)

    def advance(self, label: str, done: int, total: int) -> None:
        """Appends only, so that it reads the same in a terminal and in a CI log."""
        if not self._terminal:
            return
        if done == 0:
            self._dots, self._open = 0, label
            self._terminal.ensure_newline()
            if self._config.get_terminal_writer().width_of_current_line:
                self._terminal.write("\n")
            self._terminal.write(f"gpuperf: {printable_lines(label)} ")
        if label == self._open:  # or other lines have come since, and show the progress
            dots = min(total, 20) * done // max(total, 1)
            self._terminal.write("." * (dots - self._dots) + "\n" * (done == total), flush=True)
            self._dots = dots
