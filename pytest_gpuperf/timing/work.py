"""How much one call does, from which its rates follow."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Self

from ..errors import GpuperfError


@dataclass(frozen=True)
class Work:
    flops: float | None
    bytes_moved: float | None
    items: float | None
    unit: str

    @classmethod
    def of(cls, flops: object, bytes_moved: object, items: object, unit: object) -> Self:
        if not isinstance(unit, str) or not unit or not unit.isprintable():
            raise GpuperfError(f"unit must be a word such as 'token', got {unit!r}")
        if items is None and unit != "item":
            raise GpuperfError(f"unit={unit!r} needs items=, the number of them in one call")
        amounts = _amount("flops", flops), _amount("bytes_moved", bytes_moved)
        return cls(*amounts, _amount("items", items), str(unit))


def _amount(name: str, value: object) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise GpuperfError(f"{name} must be a number that is not negative, got {value!r}")
    return float(value)
