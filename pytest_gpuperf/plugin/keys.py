"""Test ids that stay the same whatever the rootdir, the working directory or the plugins."""

import os
import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any

import pytest

REPEAT_PARAMETER = "__pytest_repeat_step_number"
_FIXTURES = {"gpu_timer", "gpu_model"}


def parameters(item: pytest.Item) -> dict[str, Any]:
    return getattr(getattr(item, "callspec", None), "params", {})


def takes_device(item: pytest.Item) -> bool:
    """As a fixture, or only through the marker's `devices`."""
    return "gpu_device" in (*getattr(item, "fixturenames", ()), *parameters(item))


def is_timed(item: pytest.Item) -> bool:
    return not _FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))


@cache
def relative(path: Path, anchor: Path) -> str:
    inside = os.path.relpath(os.path.realpath(path), os.path.realpath(anchor))
    return unicodedata.normalize("NFC", Path(inside).as_posix())


def id_of(item: pytest.Item, anchor: Path) -> str:
    name = item.name
    if REPEAT_PARAMETER in parameters(item):  # pytest-repeat appends `2-5`
        name = re.sub(r"-?\d+-\d+\]$", "]", name).removesuffix("[]")
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    return "::".join([relative(item.path, anchor), *classes, name])
