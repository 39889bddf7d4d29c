"""Arrays of any back end as NumPy's, and the leaves of the containers that hold them."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from itertools import islice
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..errors import GpuperfError

# Types that NumPy knows only through ml_dtypes.
_NARROW = ("bfloat16", "float8_", "float6_", "float4_", "int4", "uint4", "int2", "uint2")
_FEW = 64


def is_narrow(name: str) -> bool:
    return name.startswith(_NARROW)


def dtype_of(name: DTypeLike) -> np.dtype[Any]:
    if type(name).__module__ == "torch":
        name = str(name).removeprefix("torch.")
    if is_narrow(str(name)):
        import_module("ml_dtypes")  # teaches NumPy the name; it can take a second, so only now
    return np.dtype(name)


def to_numpy(array: Any, *, briefly: bool = False) -> NDArray[Any]:
    """Bring an array of NumPy, CuPy, PyOpenCL, PyTorch or JAX, or a list of them, to the host.

    A tensor can never be resized afterwards, unless it is read `briefly`: the result is not kept.
    """
    libraries = {cls.__module__.partition(".")[0] for cls in type(array).__mro__}
    if "torch" in libraries and hasattr(array, "detach"):
        if array.is_meta:
            raise GpuperfError("a tensor on the meta device has no values. Use a real device.")
        return _from_torch(array.detach().cpu(), briefly)
    if isinstance(array, list | tuple) and not holds_only_numbers(array):
        return np.asarray(list(map(to_numpy, array)))
    if "jax" in libraries and str(getattr(array, "dtype", "")).startswith("key<"):
        array = sys.modules["jax"].random.key_data(array)
    host = np.asarray(array.get() if libraries & {"cupy", "pyopencl"} else array)
    # ONNX Runtime gives text as objects.
    is_text = host.dtype == object and host.size and all(isinstance(x, str) for x in host.flat)
    return host.astype(str) if is_text else host


def _from_torch(tensor: Any, briefly: bool) -> NDArray[Any]:
    torch = sys.modules["torch"]
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    if briefly and type(tensor) is torch.Tensor:
        with suppress(BufferError, RuntimeError):  # DLPack lacks a few types
            tensor = torch.from_dlpack(tensor.resolve_conj().resolve_neg())
    name = str(tensor.dtype).removeprefix("torch.")
    if name == "complex32":
        tensor = tensor.to(torch.complex64)
    elif name.endswith("_x2"):  # two numbers to a byte, which must then be equal
        tensor = tensor.view(torch.uint8)
    elif is_narrow(name):
        bits = tensor.view(torch.int16 if tensor.element_size() == 2 else torch.uint8)
        return np.asarray(bits.numpy(force=True).view(dtype_of(name)))
    return np.asarray(tensor.numpy(force=True))


def holds_only_numbers(value: object) -> bool:
    """As a vector or a matrix that is written out in lists does."""
    if not isinstance(value, list | tuple):
        return isinstance(value, Number | np.generic)
    lengths = {len(part) if isinstance(part, list | tuple) else None for part in value}
    return len(lengths) <= 1 and all(map(holds_only_numbers, value))


def children(value: Any) -> dict[Any, Any] | None:
    """Of a dict, a tuple or a list, by key or index. None for a leaf."""
    if isinstance(value, Mapping):
        return dict(value)
    if getattr(type(value), "is_nested", None) and value.is_nested:  # PyTorch's rows of any length
        return dict(enumerate(value.unbind()))
    return dict(enumerate(value)) if isinstance(value, list | tuple) else None


def is_array(value: object) -> bool:
    # Asked of the class first: an object that answers to any name is no array.
    return hasattr(type(value), "dtype") or "dtype" in getattr(value, "__dict__", {})


def leaves(value: Any, depth: int = 3) -> Iterator[Any]:
    """The value itself or, of a container, its first few leaves."""
    if not isinstance(value, Mapping | list | tuple):
        yield value
    elif depth:
        for part in islice(value.values() if isinstance(value, Mapping) else value, _FEW):
            yield from leaves(part, depth - 1)


def require_array(value: object) -> None:
    if isinstance(value, Mapping | str | None):
        raise GpuperfError(f"put takes one array, got {type(value).__name__}. Put each in turn.")
