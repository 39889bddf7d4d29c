"""The files that a run can be written to."""

from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from ..files import write_text
from ..records import Run
from . import markdown


def _json(run: Run) -> str:
    return msgspec.json.encode(run).decode() + "\n"


def _html(run: Run) -> str:
    from . import html  # Jinja is slow to import

    return html.render_run(run)


RENDERERS: dict[str, Callable[[Run], str]] = {
    "json": _json,
    "html": _html,
    "markdown": markdown.render,
}


def write(run: Run, files: Mapping[str, Path]) -> None:
    for kind, path in files.items():
        write_text(path, RENDERERS[kind](run))
