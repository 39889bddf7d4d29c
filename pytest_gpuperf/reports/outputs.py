"""The files that a run can be written to."""

from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from ..files import write_text
from ..records import Run
from . import html, markdown


def _json(run: Run) -> str:
    return msgspec.json.encode(run).decode() + "\n"


RENDERERS: dict[str, Callable[[Run], str]] = {
    "json": _json,
    "html": html.render_run,
    "markdown": markdown.render,
}


def write(run: Run, files: Mapping[str, Path]) -> None:
    for kind, path in files.items():
        write_text(path, RENDERERS[kind](run))
