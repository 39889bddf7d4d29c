"""What the terminal may show and no file does. CI masks secrets in its log, and nowhere else."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ..errors import without_log
from ..model import Result, Run

_FOLDERS = re.compile(r"(?<![\w.:/~>$-])(/[^\s/'\"]+)(?:/[^\s/'\"]+)*/")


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

    def result(self, result: Result) -> Result:
        found = [replace(each, reason=self.text(each.reason)) for each in result.comparisons]
        notes = list(map(self.text, result.notes))
        return replace(result, reason=self.text(result.reason), notes=notes, comparisons=found)

    def run(self, run: Run) -> Run:
        return replace(
            run,
            options=self.public_options,
            baseline=run.baseline and self.text(run.baseline),
            results=list(map(self.result, run.results)),
            problems=list(map(self.text, run.problems)),
            notes=list(map(self.text, run.notes)),
        )
