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
# JSON, perhaps after a log; or the headings of a benchmark tool's CSV, Markdown or console table.
_MEASUREMENTS = re.compile(
    rb'^[\[ \t]*\{\s*"|^"?(build_commit|name"?[,;]"?(iterations|min))\b|GPU Time \(sec\)|'
    rb"\| +t/s \||^# Benchmark Results|Time +CPU +Iterations",
    re.MULTILINE,
)


def check_targets(files: Mapping[str, Path]) -> None:
    """A forgotten or mistaken file name must not cost a test, a baseline or a run."""
    for kind, path in files.items():
        if not path.is_file():
            continue
        is_by_its_name = path.suffix == ".py" or (path.suffix == ".json" and kind != "json")
        if is_by_its_name or _holds_measurements(path, runs_count=kind != "json"):
            raise GpuperfError(f"the {kind} report would overwrite {path}. Name another file.")


def _holds_measurements(path: Path, *, runs_count: bool) -> bool:
    """Without decoding it, so that one with a merge conflict or in UTF-16 is safe too."""
    content = read_bytes(path).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if re.match(rb"(?i)<(!doctype|html|\?xml)", content):
        return False
    if re.search(rb'"entries"\s*:\s*\[', content):
        return True
    if re.search(rb'"format"\s*:\s*\d', content) and re.search(rb'"results"\s*:', content):
        return runs_count
    return bool(re.search(_MEASUREMENTS, content))


def write(run: Run, files: Mapping[str, Path]) -> None:
    check_targets(files)
    for kind, path in files.items():
        write_text(path, RENDERERS[kind](run))
