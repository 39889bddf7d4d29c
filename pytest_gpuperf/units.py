"""Quantities with units, read from settings and written for people."""

import math
import re
from functools import cache

from .errors import GpuperfError

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_BYTES = {"GB": 1e9, "MB": 1e6, "kB": 1e3, "B": 1.0, "GiB": 2.0**30, "MiB": 2.0**20, "KiB": 2.0**10}
_TIME = re.compile(
    r"([nuµμm]|nano|micro|milli)?(s|secs?|seconds?)|min(ute)?s?|h|hours?|(clock )?cycles"
)
_RATE = re.compile(r"[kmgtp]?(hz|flops|bps)|[kmgtp]ops|[fqrti]ps|rp[mh]")


@cache
def is_time_or_rate(unit: str) -> bool:
    """As `ms`, `token/s`, `ms per step` and `TFLOPS` are."""
    words = re.split(r"\s*(?:/|[ _]per[ _])\s*", unit.strip())
    is_time = any(_TIME.fullmatch(word.lower()) for word in words)
    # `GFLOPs` counts operations, where `GFLOPS` counts them in a second.
    return is_time or any(_RATE.fullmatch(w.lower()) and not w.endswith("OPs") for w in words)


def _parse(value: object, units: dict[str, float], example: str) -> float:
    """Read a number with one of `units`; a number that is not text is in the base unit."""
    amount = math.nan
    if isinstance(value, int | float) and not isinstance(value, bool):
        amount = float(value)
    elif match := re.fullmatch(r"\s*(\d*\.?\d+(?:e[+-]?\d+)?)\s*(\S*)\s*", str(value)):
        number = float(match[1])
        amount = number * units.get(match[2], math.nan if number or match[2] else 0)
    if not 0 <= amount < math.inf:
        raise GpuperfError(f"expected an amount with a unit, such as {example!r}, got {value!r}")
    return amount


def parse_seconds(value: object) -> float:
    return _parse(value, _SECONDS, "200ms")


def parse_bytes(value: object) -> float:
    return _parse(value, _BYTES, "512MB")


def parse_fraction(value: object) -> float:
    # Read as a fraction, `tolerance=5` would let a sixfold slowdown through.
    if isinstance(value, int | float) and value >= 1:
        raise GpuperfError(f"{value!r} is ambiguous: write '{value:g}%' or '{100 * value:g}%'")
    return _parse(value, {"%": 0.01}, "5%")


def _scaled(amount: float, units: dict[str, float], names: tuple[str, ...]) -> str:
    rounded = float(f"{amount:.3g}")
    unit = next((name for name in names if rounded >= units[name]), names[-1])
    return f"{three_digits(rounded / units[unit])} {unit}"


def three_digits(number: float) -> str:
    return f"{number:.0f}" if number >= 99.95 else f"{number:#.3g}"


def seconds(amount: float) -> str:
    return _scaled(amount, _SECONDS, ("s", "ms", "us", "ns"))


def size(amount: float) -> str:
    return _scaled(amount, _BYTES, ("GB", "MB", "kB", "B"))


def amount(value: float, unit: str) -> str:
    if unit in ("s", "B") and value > 0:
        return seconds(value) if unit == "s" else size(value)
    number = f"{value:z.0f}" if value == int(value) or abs(value) >= 1000 else f"{value:.4g}"
    return f"{number} {unit}".rstrip()


def change(ratio: float) -> str:
    """A ratio as a signed percentage, or as a factor once percentages stop being readable."""
    return f"{ratio - 1:+z.1%}" if ratio < 3 else f"{three_digits(ratio)}x"


def interval(ratio: float, low: float, high: float) -> str:
    """Bounds on a ratio, in the notation that `change` would give it."""
    if ratio >= 3:
        return f"{three_digits(low)}x to {three_digits(high)}x"
    digits = 1 if max(high - 1, 1 - low) < 0.1 else 0
    return f"{100 * (low - 1):+z.{digits}f} to {100 * (high - 1):+z.{digits}f}"


def percent(fraction: float) -> str:
    return f"{100 * fraction:.2g}%" if fraction < 0.1 else f"{fraction:.0%}"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def timeout(limit_s: float) -> str:
    """How long something was awaited in vain, and how to wait longer."""
    return f"{seconds(limit_s)} (the ini key gpuperf_timeout sets this)"
