"""The files that a run can be written to."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from ..errors import GpuperfError
from ..formats.files import read_bytes, write_text
from ..model import Run
from . import html, markdown


def _json(run: Run) -> str:
    return msgspec.json.encode(run).decode() + "\n"


RENDERERS: dict[str, Callable[[Run], str]] = {
    "json": _json,
    "html": html.render_run,
    "markdown": markdown.render,
}
# How our CSV, a page and JUnit's XML start, and the heading of our Markdown.
_REPORT = re.compile(
    rb'\A("?source"?[,;]"?id"?[,;]"?timer|<(!doctype )?html|(<\?xml[^>]*>\s*)?<testsuite)|'
    rb"^### \S+ gpuperf: ",
    re.IGNORECASE | re.MULTILINE,
)


def check_targets(files: Mapping[str, Path]) -> None:
    """A forgotten or mistaken file name must not cost a test, a baseline or a run."""
    for kind, path in files.items():
        if not path.is_file():
            continue
        is_by_its_name = path.suffix == ".py" or (path.suffix == ".json" and kind != "json")
        if is_by_its_name or _may_hold_measurements(path, runs_count=kind != "json"):
            raise GpuperfError(
                f"the {kind} report would overwrite {path}. Name another file, or delete that one."
            )


def _may_hold_measurements(path: Path, *, runs_count: bool) -> bool:
    """Tools write them in any form and encoding, so all but a report does, if it has a digit."""
    content = read_bytes(path).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if _REPORT.search(content):
        return False
    if re.search(rb'"format"\s*:\s*\d', content) and re.search(rb'"results"\s*:', content):
        is_a_run = re.match(rb'{\s*"format"\s*:\s*\d+,\s*"mode"', content)
        return runs_count or bool(not is_a_run and re.search(rb'"entries"\s*:\s*\[', content))
    return bool(re.search(rb"\d", content))


def write(run: Run, files: Mapping[str, Path]) -> None:
    check_targets(files)
    for kind, path in files.items():
        write_text(path, RENDERERS[kind](run))
