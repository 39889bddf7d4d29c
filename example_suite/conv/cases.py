"""Boda's 69 convolutions, a few shapes that they lack, and the inputs of each."""

import json
import math
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

DATA = Path(__file__).with_name("data")


@dataclass(frozen=True, order=True)
class Case:
    batch: int
    in_channels: int
    height: int
    width: int
    out_channels: int
    kernel: int
    stride: int = 1
    pad: int = 0

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Case":
        return cls(*(int(row[field.name]) for field in fields(cls)))

    def __str__(self) -> str:
        shape = "x".join(map(str, self.in_shape))
        return f"{shape}-{self.out_channels}k{self.kernel}s{self.stride}"

    @property
    def in_shape(self) -> tuple[int, ...]:
        return self.batch, self.in_channels, self.height, self.width

    @property
    def out_shape(self) -> tuple[int, ...]:
        reach = 2 * self.pad - self.kernel
        rows, columns = ((side + reach) // self.stride + 1 for side in (self.height, self.width))
        return self.batch, self.out_channels, rows, columns

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.out_shape) * self.in_channels * self.kernel**2

    @property
    def is_pointwise(self) -> bool:
        return (self.kernel, self.stride, self.pad) == (1, 1, 0)


DIGESTS = {
    Case.of(op): op for op in json.loads((DATA / "conv-known-good.json").read_bytes())["ops"]
}
# 3x3 filters, inputs that are not square, and channel counts that fit no tile.
ADDED = [
    Case(1, 64, 56, 56, 64, 3, pad=1),
    Case(2, 17, 23, 37, 29, 3, pad=1),
    Case(3, 5, 41, 18, 7, 3, stride=2),
    Case(2, 37, 9, 13, 51, 1),
]
ALL = sorted([*DIGESTS, *ADDED])
DEFAULT = [
    Case(1, 3, 224, 224, 64, 7, stride=2, pad=3),
    Case(1, 3, 227, 227, 96, 11, stride=4),
    Case(5, 32, 14, 14, 64, 5, pad=2),
    Case(1, 96, 54, 54, 96, 1),
    Case(5, 192, 28, 28, 64, 1),
    Case(20, 832, 7, 7, 48, 1),
    *ADDED[:2],
]


class Inputs(NamedTuple):
    images: NDArray[np.float32]
    filters: NDArray[np.float32]
    biases: NDArray[np.float32]


@lru_cache(maxsize=1)
def inputs_of(case: Case) -> Inputs:
    """The values that Boda's digests were made from."""
    return Inputs(
        _hashed(case.in_shape, 234234567),
        _hashed((case.out_channels, case.in_channels, case.kernel, case.kernel), 8753985),
        _hashed((case.out_channels,), 39475612),
    )


def _hashed(shape: tuple[int, ...], salt: int) -> NDArray[np.float32]:
    """MurmurHash3's finaliser of each index, scaled to [-5, 5]."""
    bits = np.arange(salt, salt + math.prod(shape), dtype=np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits ^= bits >> np.uint32(shift)
        bits *= np.uint32(factor)
    return (bits.astype(np.float32) * np.float32(10 / 2**32) - np.float32(5)).reshape(shape)
