"""Reading `@pytest.mark.gpuperf(...)`."""

from collections.abc import Collection
from string import Formatter
from typing import Any

import pytest

from ..errors import GpuperfError
from ..model import DEFAULT_TIMER, Variant
from ..reports.variants import PASS
from ..settings import SETTINGS, Settings, parse_count
from .keys import REPEAT_PARAMETER, is_timed, parameters

_WHERE = "@pytest.mark.gpuperf"
_OWN = ("devices", "variant", "reference", "group", "speedup", "sync", "ranks")
_PROMISES = ("budget", "memory_budget", "speedup")
# Each is a process on this one machine.
_MOST_RANKS = 128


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

    @property
    def promise(self) -> str | None:
        """A setting of this very test that is void unless something is timed."""
        own = {name for m in self._item.own_markers if m.name == "gpuperf" for name in m.kwargs}
        given = self._values if is_timed(self._item) else own
        return next((name for name in _PROMISES if name in given), None)

    @property
    def ranks(self) -> int:
        return parse_count(self._values.get("ranks", 1), _MOST_RANKS, f"{_WHERE}: ranks")

    @property
    def sync(self) -> Any:
        return self._values.get("sync")

    def settings(self, defaults: Settings) -> Settings:
        return defaults.overridden({k: v for k, v in self._values.items() if k in SETTINGS}, _WHERE)

    def variants(self, timers: Collection[str]) -> dict[str, Variant]:
        """`variant` and `group` may name parameters in braces; the others make up the case."""
        if "reference" not in self._values:
            return {}
        group, variant = self._values.get("group", ""), self._values.get("variant", "")
        name = getattr(self._item, "originalname", self._item.name)
        function = f"{self._item.listchain()[-2].nodeid}::{name}"
        given = {n: value for n, value in parameters(self._item).items() if n != REPEAT_PARAMETER}
        ids = _ids(self._item)
        labels = {name: _label(value) or ids.get(name, name) for name, value in given.items()}
        named = _fields(group) | _fields(variant)
        if variant in labels:
            raise GpuperfError(f"{_WHERE}: {variant} is a parameter. Write variant='{{{variant}}}'")
        if unknown := named - {*labels}:
            raise GpuperfError(f"{_WHERE}: the test has no parameter {unknown.pop()!r}")
        case = [_of_a_case(n, label, ids[n]) for n, label in labels.items() if n not in named]
        reference, found = str(self._values["reference"]), {}
        # Timers such as "fused forward" and "fused backward" are one variant in two cases.
        by_pass = not variant and _name_several_passes(timers)
        reference = _without_pass(reference) if by_pass else reference
        for timer in timers:
            name = variant.format(**labels) or timer
            own_case = [*case, timer] if variant and timer != DEFAULT_TIMER else case
            if by_pass:
                name, own_case = _without_pass(timer), [*case, *PASS.findall(timer)]
            speedup = self._values.get("speedup")
            required = float(speedup) if speedup and name != reference else None
            own_group = group.format(**labels) or function
            found[timer] = Variant(own_group, "-".join(own_case), name, reference, required)
        return found


def _name_several_passes(timers: Collection[str]) -> bool:
    passes = {tuple(PASS.findall(timer)) for timer in timers}
    return len(passes) > 1 and all(passes) and all(map(_without_pass, timers))


def _without_pass(name: str) -> str:
    return PASS.sub("", name).strip(" _-.,:/()[]")


def _fields(template: Any) -> set[str]:
    try:
        return {field for _, field, _, _ in Formatter().parse(template) if field is not None}
    except (TypeError, ValueError):
        raise GpuperfError(
            f"{_WHERE}: expected text such as '{{size}}', got {template!r}"
        ) from None


def _label(value: object) -> str:
    """Empty if it is unstable or unreadable, or if others may share it, as closures do."""
    text = str(getattr(value, "__name__", value))
    is_shared = "<" in str(getattr(value, "__qualname__", ""))
    return "" if is_shared or " at 0x" in text or len(text) > 80 or not text.isprintable() else text


def _ids(item: pytest.Item) -> dict[str, str]:
    """Each parameter's part of the test's id. Those of one `parametrize` share theirs."""
    firsts: dict[str, str] = {}
    for mark in item.iter_markers("parametrize"):
        names = mark.args[0] if mark.args else mark.kwargs["argnames"]
        names = names.replace(",", " ").split() if isinstance(names, str) else names
        firsts |= dict.fromkeys(names, names[0])
    groups = list(dict.fromkeys(firsts.get(name, name) for name in parameters(item)))
    parts = getattr(getattr(item, "callspec", None), "_idlist", ())
    by_group = dict(zip(groups, parts, strict=False))
    return {name: by_group.get(firsts.get(name, name), name) for name in parameters(item)}


def _of_a_case(name: str, label: str, id: str) -> str:
    """With the pass that it stands for, if only its name or its id says which."""
    if PASS.search(label) or not (PASS.search(name) or PASS.search(id)):
        return label
    return f"{name}={label}" if PASS.search(name) else f"{label} ({PASS.findall(id)[0]})"
