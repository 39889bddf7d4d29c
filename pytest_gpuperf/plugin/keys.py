"""What a pytest item says of itself: its parameters, its fixtures and its place."""

import math
import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import pytest

REPEAT_PARAMETER = "__pytest_repeat_step_number"
MEASURING_FIXTURES = {
    "gpu_timer",
    "gpu_model",
    "gpu_metric",
    "gpu_kernel",
    "gpu_program",
    "gpu_script",
}
_SHORT = 16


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


def numbered_parameters(item: pytest.Item) -> str | None:
    """A digest of those that the id only numbers, as in `shape0`: an insertion renumbers them."""
    from ..inputs.fingerprint import fingerprint  # it loads NumPy

    shown = item.name.partition("[")[2]
    return fingerprint(
        f"{name} {_described(value)}"
        for name, value in parameters(item).items()
        if not isinstance(value, str) and re.search(rf"(?:^|-){re.escape(name)}\d+[-\]]", shown)
    )


def _described(value: object, depth: int = 4) -> str:
    """The same in every process and checkout, so with no address and no folder in it."""
    if is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name, None) for field in fields(value)}
    if isinstance(value, Mapping | set | frozenset) and depth:
        members = value.items() if isinstance(value, Mapping) else value
        return str(sorted(_described(member, depth - 1) for member in members))
    if isinstance(value, list | tuple) and depth:
        # A long one is data, which may be drawn anew in each run, and not a shape or a setting.
        parts = value if len(value) <= _SHORT else ()
        return str([len(value), *(_described(part, depth - 1) for part in parts)])
    if isinstance(value, str | os.PathLike):
        return os.path.basename(value)
    if isinstance(value, Real | range | None):
        return str(value)
    shape = getattr(value, "shape", None)
    return f"{type(value).__name__} {tuple(shape) if isinstance(shape, tuple) else ''}"


def takes_device(item: pytest.Item) -> bool:
    """As a fixture, or only through the marker's `devices`."""
    names = {*getattr(item, "fixturenames", ()), *parameters(item)}
    return not names.isdisjoint(("gpu_device", "gpu_session_device"))


def is_timed(item: pytest.Item) -> bool:
    return not MEASURING_FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))


@cache
def relative(path: Path, anchor: Path) -> str:
    inside = os.path.relpath(os.path.realpath(path), os.path.realpath(anchor))
    text = Path(inside).as_posix().encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", text)
