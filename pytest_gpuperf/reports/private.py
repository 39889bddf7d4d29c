"""What the terminal may show and no file does. CI masks secrets in its log, and nowhere else."""

import os
import re
import socket
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import psutil
from msgspec.structs import replace

from ..errors import without_log
from ..model import Result, Run

_FOLDERS = re.compile(
    r"(?:(?<![\w./~>$-])|(?<=file://)|(?<=-[IL]))(/[^\s/:'\"]+)(?:/[^\s/:'\"]+)*/"
)
_SECRET_VARIABLE = re.compile(r"(TOKEN|SECRET|PASSWORD|KEY|CREDENTIAL)S?(_|$)")
# From an exception's name, or an assertion, to the end of its line.
_QUOTED_ERROR = re.compile(r"(?<![\w.])(?:(?=\w*[A-Z.])[\w.]+: |assert ).*")
_SHORTEST_SECRET, _LONGEST_MESSAGE = 8, 300


@dataclass(frozen=True)
class Private:
    # The values of the project's own options.
    secrets: Collection[str]
    rootdir: Path
    # Of the run's options, those that a file may repeat.
    public_options: list[str]

    def text(self, text: str) -> str:
        text = without_log(text).replace(f"{self.rootdir}/", "")
        for secret in sorted(self.secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return _FOLDERS.sub(lambda found: ".../" if os.path.isdir(found[1]) else found[0], text)

    def message(self, text: str) -> str:
        """A test's own error may hold anything, even a whole log in one line."""
        text = _anonymous(self.text(text))
        return text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}..."

    def remark(self, text: str) -> str:
        """Our own words, which may quote an error of the old code or of a fresh process."""
        return _QUOTED_ERROR.sub(lambda found: _anonymous(found[0]), self.text(text))

    def result(self, result: Result) -> Result:
        found = [replace(each, reason=self.remark(each.reason)) for each in result.comparisons]
        reason = (self.message if result.verdict == "failed" else self.remark)(result.reason)
        notes = list(map(self.remark, result.notes))
        return replace(result, reason=reason, notes=notes, comparisons=found)

    def run(self, run: Run) -> Run:
        return replace(
            run,
            options=self.public_options,
            baseline=run.baseline and self.text(run.baseline),
            results=list(map(self.result, run.results)),
            failed_tests=list(map(self.text, run.failed_tests)),
            failure_messages={
                self.text(t): self.message(said) for t, said in run.failures_with_no_result.items()
            },
            problems=list(map(self.remark, run.problems)),
            notes=list(map(self.remark, run.notes)),
        )


def _anonymous(text: str) -> str:
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name) and len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, "***")
    host, user = socket.gethostname(), psutil.Process().username()
    names = "|".join(re.escape(n) for n in (host, host.split(".")[0], user) if not n.isdigit())
    return re.sub(rf"(?<![\w-])({names})(?![\w-])", "***", text)
