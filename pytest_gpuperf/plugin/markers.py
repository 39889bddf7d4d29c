"""Reading `@pytest.mark.gpuperf(...)`."""

from collections.abc import Iterable
from string import Formatter
from typing import Any

import pytest

from ..errors import GpuperfError, is_for_users
from ..records import DEFAULT_TIMER, Variant
from ..settings import SETTINGS, Settings
from .keys import REPEAT_PARAMETER, parameters

__tracebackhide__ = is_for_users

_WHERE = "@pytest.mark.gpuperf"
_OWN = ("devices", "variant", "reference", "group", "speedup")


class Marker:
    """All the markers of a test, merged: a parameter's wins, then the function's, and so on."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        marks = list(item.iter_markers("gpuperf"))[::-1]
        marks += [m for m in getattr(getattr(item, "callspec", None), "marks", []) if m in marks]
        self._values: dict[str, Any] = {}
        for mark in marks:
            if mark.args:
                raise GpuperfError(f"{_WHERE} takes keywords only, such as tolerance='5%'")
            self._values |= mark.kwargs
        if unknown := [name for name in self._values if name not in (*_OWN, *SETTINGS)]:
            known = ", ".join([*SETTINGS, *_OWN])
            raise GpuperfError(f"{_WHERE}: unknown setting {unknown[0]!r}. Known: {known}")
        is_variant = any(name in self._values for name in ("variant", "group", "speedup"))
        if is_variant and "reference" not in self._values:
            raise GpuperfError(f"{_WHERE}: name the variant to compare with, in reference=")
        speedup = self._values.get("speedup", 1)
        if not isinstance(speedup, int | float) or not speedup > 0:
            raise GpuperfError(f"{_WHERE}: speedup must be a factor such as 1.5, got {speedup!r}")

    def settings(self, defaults: Settings) -> Settings:
        return defaults.overridden({k: v for k, v in self._values.items() if k in SETTINGS}, _WHERE)

    def variants(self, timers: Iterable[str]) -> dict[str, Variant]:
        """`variant` and `group` may name parameters in braces; the others make up the case."""
        if "reference" not in self._values:
            return {}
        function = getattr(self._item, "originalname", self._item.name)
        group, variant = self._values.get("group", function), self._values.get("variant", "")
        labels = {
            name: _label(name, value, self._item)
            for name, value in parameters(self._item).items()
            if name != REPEAT_PARAMETER
        }
        named = {field for text in (group, variant) for _, field, _, _ in Formatter().parse(text)}
        if unknown := named - {None, *labels}:
            raise GpuperfError(f"{_WHERE}: the test has no parameter {unknown.pop()!r}")
        case = [label for name, label in labels.items() if name not in named]
        reference, found = str(self._values["reference"]), {}
        for timer in timers:
            name = variant.format(**labels) or timer
            own_case = case + [timer] * bool(variant and timer != DEFAULT_TIMER)
            required = None if name == reference else self._values.get("speedup")
            found[timer] = Variant(
                group.format(**labels), "-".join(own_case), name, reference, required
            )
        return found


def _label(name: str, value: object, item: pytest.Item) -> str:
    text = str(getattr(value, "__name__", value))
    if " at 0x" in text or len(text) > 80:  # not the same in every process, or not readable
        return f"{name}{item.callspec.indices[name]}"  # type: ignore[attr-defined]
    return text
