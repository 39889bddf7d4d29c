"""What can be set for one timer: in its call, on the marker, or for the whole run."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from . import policy
from .errors import GpuperfError
from .units import parse_bytes, parse_fraction, parse_seconds


@dataclass(frozen=True)
class Settings:
    tolerance: float = 0.05
    floor_s: float = 0.0
    budget_s: float | None = None
    memory_budget_bytes: float | None = None
    clock: str = "device"
    cache: str = "warm"
    max_warmup_s: float = 0.5
    min_time_s: float = 0.1
    max_time_s: float = 0.25
    # Past the default `max_time`, slow calls go on for this long, to show a stall of some.
    slow_calls_s: float = policy.SLOW_CALLS_S
    min_samples: int = 5
    watch: tuple[str, ...] = ()
    # Exactly so many calls, all of them timed.
    calls: int | None = None
    # Of a kernel: the most that each of its figures may be.
    budgets: tuple[tuple[str, float], ...] = ()

    def overridden(self, values: Mapping[str, object], where: str) -> Self:
        """Apply settings as users write them; `where` says, in errors, where they stood."""
        changes = {}
        for name, value in values.items():
            if name not in SETTINGS:
                known = ", ".join(SETTINGS)
                raise GpuperfError(f"{where}: unknown setting {name!r}. Known: {known}")
            field, parse = SETTINGS[name]
            try:
                changes[field] = parse(value)
            except GpuperfError as error:
                raise GpuperfError(f"{where}: {name}: {error}") from None
        if "max_time_s" in changes:
            changes["slow_calls_s"] = 0.0
            changes.setdefault("min_time_s", min(self.min_time_s, changes["max_time_s"]))
        return replace(self, **changes)


def parse_count(value: object, most: int = 10**6, what: str = "") -> int:
    if not str(value).isdecimal() or not 1 <= int(str(value)) <= most:
        expected = f"expected a whole number from 1 up to the limit of {most:,}, got {value!r}"
        raise GpuperfError(f"{what}: {expected}" if what else expected)
    return int(str(value))


def _one_of(*choices: str) -> Callable[[object], object]:
    def parse(value: object) -> object:
        if value not in choices:
            raise GpuperfError(f"expected {' or '.join(map(repr, choices))}, got {value!r}")
        return str(value)

    return parse


def _parse_watch(value: object) -> tuple[str, ...]:
    names = value.replace(",", " ").split() if isinstance(value, str) else value
    if not isinstance(names, list | tuple | set):
        raise GpuperfError(f"expected a list such as ['memory', 'launches'], got {value!r}")
    parse = _one_of("memory", "first_call", "launches", "copies", "syncs", "compiles")
    return tuple(sorted({str(parse(name)) for name in names}))


# The name that users write -> (field, parser)
SETTINGS: dict[str, tuple[str, Callable[[object], Any]]] = {
    "tolerance": ("tolerance", parse_fraction),
    "floor": ("floor_s", parse_seconds),
    "budget": ("budget_s", parse_seconds),
    "memory_budget": ("memory_budget_bytes", parse_bytes),
    "clock": ("clock", _one_of("device", "host")),
    "cache": ("cache", _one_of("warm", "cold")),
    "max_warmup": ("max_warmup_s", parse_seconds),
    "min_time": ("min_time_s", parse_seconds),
    "max_time": ("max_time_s", parse_seconds),
    "min_samples": ("min_samples", parse_count),
    "watch": ("watch", _parse_watch),
    "calls": ("calls", parse_count),
}


def in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")
