"""GitHub Actions: the job summary, and annotations on the failing tests' lines."""

import os
from pathlib import Path

from ..errors import GpuperfError
from ..model import Run
from . import markdown
from .summary import Summary
from .text import printable

_SUMMARY_BYTES = 2**20 - 1024  # GitHub drops a step's whole summary past 1 MiB
SUMMARY = "GITHUB_STEP_SUMMARY"
_ANNOTATIONS, _MESSAGE_CHARACTERS = 10, 4000  # GitHub shows no more


def append_summary(run: Run) -> None:
    if name := os.environ.get(SUMMARY):
        try:
            with open(name, "ab") as summary:
                room = _SUMMARY_BYTES - summary.tell()
                text = f"\n{markdown.render(run, room - 1)}".encode()
                summary.write(text if len(text) <= room else b"")
        except OSError as error:
            raise GpuperfError(f"cannot write {SUMMARY}: {error}") from None


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def annotations(run: Run, rootdir: Path) -> list[str]:
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return []
    workspace = os.environ.get("GITHUB_WORKSPACE", rootdir)
    lines = [f"::error title=gpuperf::{_data(text[:_MESSAGE_CHARACTERS])}" for text in run.problems]
    for failure in list(Summary(run).failures.values())[:_ANNOTATIONS]:
        result, message = failure.worst, str(failure)[:_MESSAGE_CHARACTERS]
        file = Path(os.path.relpath(rootdir / result.path, workspace)).as_posix()
        title = printable(f"{failure.kind}: {result.id}")
        place = f"file={_property(file)},line={result.line or 1},title={_property(title)}"
        lines.append(f"::error {place}::{_data(message)}")
    return lines[:_ANNOTATIONS]
