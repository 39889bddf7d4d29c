"""Copying and overwriting arrays where they are, in whichever library made them."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

_ARRAY_TYPES = {"torch": "Tensor", "cupy": "ndarray", "pyopencl.array": "Array", "jax": "Array"}


def library_of(value: Any) -> str | None:
    kind = type(value)
    if issubclass(kind, np.ndarray | np.generic):
        return "numpy"
    for library, name in _ARRAY_TYPES.items():
        if issubclass(kind, getattr(sys.modules.get(library), name, ())):
            # A sparse tensor could only be read by filling in its zeros.
            is_dense = library != "torch" or str(value.layout) == "torch.strided"
            return library if is_dense else None
    return None


def size_of(array: Any) -> int:
    is_tensor = library_of(array) == "torch"
    return int(array.numel() * array.element_size() if is_tensor else array.nbytes)


def copy_of(array: Any) -> Any:
    library = library_of(array)
    if library == "torch":
        return array.detach().clone().requires_grad_(array.requires_grad)
    return array.copy(order="K") if library in ("numpy", "cupy") else array.copy()


def overwrite(target: Any, source: Any, *, tells_autograd: bool = False) -> Any:
    """Returns `target` with the values of `source` or, if it cannot take them, a copy of that.

    A graph refuses a tensor that it knows to have been written, even with the same values.
    """
    library = library_of(target)
    if library == "jax" or (target.shape, target.dtype) != (source.shape, source.dtype):
        return copy_of(source)
    try:
        if library == "torch":
            # It refuses to write to one place twice, as it would along a broadcast.
            once = tuple(slice(None if stride else 1) for stride in target.stride())
            with sys.modules["torch"].inference_mode():
                (target if tells_autograd else target.data)[once].copy_(source[once])
        else:
            target[...] = source
    except (IndexError, NotImplementedError, RuntimeError, TypeError, ValueError):  # read-only
        # It may be a view of another array, which has been restored.
        is_equal = library == "numpy" and target.tobytes() == source.tobytes()
        return target if is_equal else copy_of(source)
    return target


def blank_maker(array: Any) -> Callable[[], object] | None:
    """Makes blocks of this array's size, from its allocator, with every bit set: NaN, or -1.

    It holds no reference to the array.
    """
    library, size = library_of(array), size_of(array)
    if library == "torch" and not array.is_meta:
        torch = sys.modules["torch"]
        return partial(torch.full, (size,), 255, dtype=torch.uint8, device=array.device)
    if library == "numpy":
        return partial(np.full, size, 255, np.uint8)
    if library == "cupy":
        return partial(_cupy_blank, array.device, size)
    if library == "pyopencl.array" and array.queue and size:
        to_device = partial(sys.modules[library].to_device, array.queue, allocator=array.allocator)
        return lambda: to_device(np.full(size, 255, np.uint8))
    return None  # JAX has no unwritten arrays


def _cupy_blank(device: Any, size: int) -> object:
    with device:
        blank = sys.modules["cupy"].empty(size, np.uint8)
        blank.data.memset_async(255, size, sys.modules["cupy"].cuda.get_current_stream())
    return blank
