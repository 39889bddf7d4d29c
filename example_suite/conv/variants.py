"""The host side of the five kernels: constants, filter layout and grid."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_gpuperf import Device

from .. import portable
from ..portable import ceil_div
from . import tiles as tunings
from .cases import Case, Inputs
from .tiles import Tiles

VARIANTS = ("conv", "conv_simd", "tconv", "k1conv", "k1conv_simd")
_POINTWISE = ("k1conv", "k1conv_simd")
_KERNELS = Path(__file__).with_name("kernels")


def applies(variant: str, case: Case) -> bool:
    return variant not in _POINTWISE or (case.is_pointwise and case.height * case.width >= 16)


def fitted(tiles: Tiles, variant: str, case: Case) -> Tiles:
    """Tiles no larger than the case."""
    *_, rows, columns = case.out_shape
    if variant in _POINTWISE:
        return replace(tiles, vectors=min(tiles.vectors, rows * columns // tiles.width))
    tiles = replace(tiles, vectors=min(tiles.vectors, ceil_div(case.out_channels, tiles.width)))
    if variant == "conv":
        return tiles
    even = ceil_div(columns, ceil_div(columns, tiles.scalars))  # equal pieces of a row
    return replace(tiles, scalars=even, depth=min(tiles.depth, case.in_channels))


def source(variant: str, case: Case, tiles: Tiles) -> str:
    """The shape is compiled in; the batch size is not."""
    _, out_c, out_h, out_w = case.out_shape
    shape = {
        **{"in_c": case.in_channels, "in_h": case.height, "in_w": case.width},
        **{"out_c": out_c, "out_h": out_h, "out_w": out_w},
        **{"filter": case.kernel, "stride": case.stride, "pad": case.pad},
    }
    return portable.source([_KERNELS / "tile.h", _KERNELS / f"{variant}.cl"], shape | asdict(tiles))


def _layout(variant: str, case: Case, tiles: Tiles) -> tuple[int, tuple[int, int, int]]:
    """The output channels that one group computes, and the grid of groups."""
    batch, channels, rows, columns = case.out_shape
    lanes, scalars = tiles.across * tiles.vectors * tiles.width, tiles.down * tiles.scalars
    if variant in _POINTWISE:
        return scalars, (ceil_div(channels, scalars), ceil_div(rows * columns, lanes), batch)
    pieces = ceil_div(columns, tiles.scalars)
    along_pixels = {
        "conv": ceil_div(rows * columns, scalars),
        "conv_simd": ceil_div(rows * pieces, tiles.down),
        "tconv": ceil_div(rows, tiles.down) * pieces,
    }
    return lanes, (along_pixels[variant], ceil_div(channels, lanes), batch)


def _blocked(per_channel: NDArray[Any], block: int) -> NDArray[Any]:
    """[channel][tap] becomes [block][tap][channel in block], filled up with zeros."""
    rows = per_channel.reshape(len(per_channel), -1)
    rows = np.pad(rows, [(0, -len(rows) % block), (0, 0)])
    return rows.reshape(-1, block, rows.shape[1]).transpose(0, 2, 1)


class KernelConvolution:
    """Filters are laid out once, as in inference. All work on the images is inside `run`."""

    clock = "device"

    def __init__(
        self, device: Device, variant: str, case: Case, inputs: Inputs, tiles: Tiles | None = None
    ) -> None:
        tiles = tiles or (tunings.GPU if device.info.is_gpu else tunings.CPU)[variant]
        tiles = fitted(tiles, variant, case)
        code, threads = source(variant, case, tiles), tiles.across * tiles.down
        block, groups = _layout(variant, case, tiles)
        self._device, self._out_shape = device, case.out_shape
        self._weights = [device.put(_blocked(array, block)) for array in inputs[1:]]
        self._convolve = portable.kernel(device, code, variant, groups, threads)
        self._padded = None
        if variant == "conv_simd" and case.pad:
            border = [(0, 0)] * 2 + [(case.pad, case.pad)] * 2
            self._padded = device.put(np.pad(np.full_like(inputs.images, np.nan), border))
            planes = [case.batch * case.in_channels]
            self._pad = portable.kernel(device, code, "pad", planes, threads)

    def arguments(self, images: NDArray[Any]) -> tuple[Any, ...]:
        # An element that the kernel skips stays NaN, which never passes.
        output = np.full(self._out_shape, np.nan, np.float32)
        return self._device.put(images), self._device.put(output)

    def run(self, images: Any, output: Any) -> list[Any] | None:
        events = []
        if self._padded is not None:
            events, images = [self._pad(images, self._padded)], self._padded
        return portable.events([*events, self._convolve(images, *self._weights, output)])
