"""What a pytest item says of itself: its parameters, its fixtures and its place."""

import math
import os
import unicodedata
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import pytest

REPEAT_PARAMETER = "__pytest_repeat_step_number"
_FIXTURES = {"gpu_timer", "gpu_model"}


def parameters(item: pytest.Item) -> dict[str, Any]:
    return getattr(getattr(item, "callspec", None), "params", {})


def short_parameters(item: pytest.Item) -> dict[str, Any]:
    """Those that a report can show: numbers, booleans, and short text that is no path."""
    found: dict[str, Any] = {}
    for name, value in parameters(item).items():
        if isinstance(value, bool) or value is None:
            found[name] = value
        elif isinstance(value, Integral) and abs(int(value)) < 2**63:
            found[name] = int(value)
        elif isinstance(value, Real) and math.isfinite(value):
            found[name] = float(value)
        elif isinstance(value, str) and len(value) <= 40 and value.isprintable():
            found |= {} if os.path.isabs(value) else {name: str(value)}
    found.pop(REPEAT_PARAMETER, None)
    return found


def takes_device(item: pytest.Item) -> bool:
    """As a fixture, or only through the marker's `devices`."""
    names = {*getattr(item, "fixturenames", ()), *parameters(item)}
    return not names.isdisjoint(("gpu_device", "gpu_session_device"))


def is_timed(item: pytest.Item) -> bool:
    return not _FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))


@cache
def relative(path: Path, anchor: Path) -> str:
    inside = os.path.relpath(os.path.realpath(path), os.path.realpath(anchor))
    text = Path(inside).as_posix().encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", text)
