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


def check_targets(files: Mapping[str, Path]) -> None:
    """A forgotten or mistaken file name must not cost a test, a baseline or a run."""
    for kind, path in files.items():
        if not path.is_file():
            continue
        if (
            path.suffix == ".py"
            or (path.suffix == ".json" and kind != "json")
            or _is_baseline(path)
        ):
            raise GpuperfError(f"the {kind} report would overwrite {path}. Name another file.")


def _is_baseline(path: Path) -> bool:
    """Without decoding it, so that one with a merge conflict is safe too."""
    return bool(re.search(rb'"entries"\s*:\s*\[', read_bytes(path)))


def write(run: Run, files: Mapping[str, Path]) -> None:
    check_targets(files)
    for kind, path in files.items():
        write_text(path, RENDERERS[kind](run))
