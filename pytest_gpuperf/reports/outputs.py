"""The files that a run can be written to."""

from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from ..errors import GpuperfError
from ..files import head, write_text
from ..records import Run
from . import html, markdown


def _json(run: Run) -> str:
    return msgspec.json.encode(run).decode() + "\n"


RENDERERS: dict[str, Callable[[Run], str]] = {
    "json": _json,
    "html": html.render_run,
    "markdown": markdown.render,
}


def check_targets(files: Mapping[str, Path]) -> None:
    """A forgotten or mistaken file name must not cost a test, a baseline or a run."""
    for kind, path in files.items():
        if not path.is_file():
            continue
        is_baseline = b'"entries"' in head(path) and b'"results"' not in head(path)
        if is_baseline or path.suffix == ".py" or (path.suffix == ".json" and kind != "json"):
            raise GpuperfError(f"the {kind} report would overwrite {path}. Name another file.")


def write(run: Run, files: Mapping[str, Path]) -> None:
    check_targets(files)
    for kind, path in files.items():
        write_text(path, RENDERERS[kind](run))
