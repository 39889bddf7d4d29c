"""Copies of arrays that keep their strides and broadcasts, and the memory that they share."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .copies import copy_of, library_of, overwrite

_ALIGNMENT = 16


class _Span(NamedTuple):
    """From an array's lowest address to past its highest. `origin` is its first element's."""

    space: str
    low: int
    high: int
    origin: int


def copies_of(arrays: Sequence[Any]) -> list[Any]:
    spans = {at: span for at, array in enumerate(arrays) if (span := _span(array))}
    copies = [None if at in spans else copy_of(array) for at, array in enumerate(arrays)]
    for group in _overlapping(spans):
        low = spans[group[0]].low // _ALIGNMENT * _ALIGNMENT
        block = _block(arrays[group[0]], max(spans[at].high for at in group) - low)
        for at in group:
            copies[at] = _view(block, spans[at].origin - low, arrays[at])
            overwrite(copies[at], arrays[at])
    return copies


def _span(array: Any) -> _Span | None:
    """None for what is more than strides over memory, such as a masked or a quantised array."""
    library = library_of(array)
    if library == "torch" and type(array).__name__ in ("Tensor", "Parameter"):
        if array.is_quantized or array.is_nested or array.is_meta:
            return None
        origin, size = array.data_ptr(), array.element_size()
        strides = [size * stride for stride in array.stride()]
    elif type(array).__name__ == "ndarray" and not array.dtype.hasobject:
        origin = array.ctypes.data if library == "numpy" else array.data.ptr
        size, strides = array.itemsize, array.strides
    else:
        return None
    reach = [(length - 1) * stride for length, stride in zip(array.shape, strides, strict=True)]
    low, high = sum(min(r, 0) for r in reach), sum(max(r, 0) for r in reach) + size
    space = f"{library} {getattr(array, 'device', '')}"
    return _Span(space, origin + low, origin + high, origin) if all(array.shape) else None


def _overlapping(spans: dict[int, _Span]) -> list[list[int]]:
    groups: list[list[int]] = []
    space, end = "", 0
    for at, span in sorted(spans.items(), key=lambda item: item[1]):
        if span.space != space or span.low >= end:
            groups.append([])
            space, end = span.space, 0
        groups[-1].append(at)
        end = max(end, span.high)
    return groups


def _block(like: Any, size: int) -> Any:
    if library_of(like) == "cupy":
        with like.device:
            return sys.modules["cupy"].zeros(size, np.uint8)
    if library_of(like) == "torch":
        return like.new_zeros(size, dtype=sys.modules["torch"].uint8)
    return np.zeros(size, np.uint8)


def _view(block: Any, offset: int, like: Any) -> Any:
    if library_of(like) == "cupy":
        return type(like)(like.shape, like.dtype, block.data + offset, like.strides)
    if library_of(like) == "torch":
        layout = offset // like.element_size(), like.shape, like.stride()
        view = like.detach().new_empty(0).set_(block.untyped_storage(), *layout)
        return view.requires_grad_(like.requires_grad)
    return np.ndarray(like.shape, like.dtype, block, offset, like.strides)
