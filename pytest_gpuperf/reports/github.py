"""GitHub Actions: the job summary, and annotations on the failing tests' lines."""

import os
from pathlib import Path

from ..errors import GpuperfError
from ..model import Run
from . import failures, markdown, table
from .text import printable

_SUMMARY_BYTES = 2**20 - 1024  # GitHub drops a step's whole summary past 1 MiB
_ANNOTATIONS, _MESSAGE_CHARACTERS = 10, 4000  # GitHub shows no more


def append_summary(run: Run) -> None:
    if name := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(name, "ab") as summary:
                room = _SUMMARY_BYTES - summary.tell()
                text = f"\n{markdown.render(run, room - 1)}".encode()
                summary.write(text if len(text) <= room else b"")
        except OSError as error:
            raise GpuperfError(f"cannot write GITHUB_STEP_SUMMARY: {error}") from None


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def annotations(run: Run, rootdir: Path) -> list[str]:
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return []
    workspace = os.environ.get("GITHUB_WORKSPACE", rootdir)
    context = failures.Context.of(run)
    lines = [f"::error title=gpuperf::{_data(text[:_MESSAGE_CHARACTERS])}" for text in run.problems]
    failing = [result for result in table.worst_first(run.results) if result.fails]
    for result in failing[:_ANNOTATIONS]:
        file = Path(os.path.relpath(rootdir / result.path, workspace)).as_posix()
        title = printable(f"{result.verdict}: {result.key}")
        message = failures.explain(result, context)[:_MESSAGE_CHARACTERS]
        place = f"file={_property(file)},line={result.line},title={_property(title)}"
        lines.append(f"::error {place}::{_data(message)}")
    return lines[:_ANNOTATIONS]
