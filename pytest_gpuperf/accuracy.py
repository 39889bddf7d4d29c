"""`assert_close`: a comparison that a wrong result cannot slip through."""

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .errors import GpuperfError

# (rtol, atol) by the dtype of the actual result. Integers and booleans must be equal.
_TOLERANCES = {
    "float64": (1e-7, 1e-7),
    "complex128": (1e-7, 1e-7),
    "float32": (1e-4, 1e-5),
    "complex64": (1e-4, 1e-5),
    "float16": (2e-3, 1e-3),
    "bfloat16": (1.6e-2, 1e-2),
}
_CHUNK = 1 << 16  # compared a piece at a time, so float64 copies stay small

# The type and error of each result that the current test compared; the plugin empties it.
observed: list[tuple[str, float]] = []


def dtype_of(name: DTypeLike) -> np.dtype[Any]:
    if str(name) == "bfloat16":
        import_module("ml_dtypes")  # teaches NumPy the name; it can take a second, so only now
    return np.dtype(name)


def to_numpy(array: Any) -> NDArray[Any]:
    """Bring an array of NumPy, CuPy, PyOpenCL, PyTorch or JAX to the host."""
    libraries = {cls.__module__.partition(".")[0] for cls in type(array).__mro__}
    if "torch" in libraries:
        tensor = array.detach().cpu()
        if str(tensor.dtype) == "torch.bfloat16":  # NumPy cannot take it directly
            return np.asarray(tensor.float()).astype(dtype_of("bfloat16"))
        return np.asarray(tensor.numpy(force=True))
    return np.asarray(array.get() if libraries & {"cupy", "pyopencl"} else array)


def assert_close(
    actual: Any, expected: Any, rtol: float | None = None, atol: float | None = None
) -> None:
    """Require equal shapes and `|actual - expected| <= atol + rtol * |expected|` throughout.

    NaN never passes, on either side. Tolerances default by the dtype of `actual`.
    """
    __tracebackhide__ = True
    got, want = to_numpy(actual), to_numpy(expected)
    for name, array, given in (("actual", got, actual), ("expected", want, expected)):
        if array.dtype.kind in "OSU":
            raise AssertionError(f"{name} is not an array of numbers: {given!r:.80}")
    if got.shape != want.shape:
        raise AssertionError(f"shapes differ: actual {got.shape}, expected {want.shape}")
    default_rtol, default_atol = _TOLERANCES.get(got.dtype.name, (0.0, 0.0))
    rtol = default_rtol if rtol is None else rtol
    atol = default_atol if atol is None else atol
    for name, limit in (("rtol", rtol), ("atol", atol)):
        if isinstance(limit, str) or not 0 <= limit < np.inf:
            raise GpuperfError(f"{name} must be a number from 0 up, such as 0.01, got {limit!r}")

    flat_got, flat_want = got.reshape(-1), want.reshape(-1)
    wrong, worst, worst_excess, error = 0, 0, 0.0, 0.0
    for start in range(0, got.size, _CHUNK):
        piece = slice(start, start + _CHUNK)
        gap, scale = _gap_and_scale(flat_got[piece], flat_want[piece])
        error = max(error, float((gap / np.maximum(scale, 1)).max()))
        excess = gap - (atol + rtol * scale)
        wrong += int(np.count_nonzero(excess > 0))
        if excess.max() > worst_excess:
            worst, worst_excess = start + int(excess.argmax()), float(excess.max())
    if np.isfinite(error):
        observed.append((got.dtype.name, error))
    if wrong:
        index = tuple(int(i) for i in np.unravel_index(worst, got.shape))
        nans = int(np.count_nonzero((got != got) | (want != want)))
        raise AssertionError(
            f"{wrong} of {got.size} elements differ ({wrong / got.size:.2%})"
            f"{f', {nans} of them NaN' if nans else ''}, with rtol={rtol:g} and atol={atol:g}\n"
            f"worst at {index}: actual {got[index]}, expected {want[index]}"
        )


def _gap_and_scale(got: NDArray[Any], want: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """`|got - want|`, infinite at a NaN, and `|want|`, zero where it is not finite."""
    wide = np.complex128 if "c" in (got.dtype.kind, want.dtype.kind) else np.float64
    wide_got, wide_want = got.astype(wide), want.astype(wide)
    with np.errstate(invalid="ignore", over="ignore"):
        gap, scale = np.abs(wide_got - wide_want), np.abs(wide_want)
    if not np.isfinite(gap).all():
        gap[np.isnan(gap)] = np.inf
        gap[wide_got == wide_want] = 0
        scale[~np.isfinite(scale)] = 0
    if got.dtype.kind in "iu" and want.dtype.kind in "iu":
        gap = np.maximum(gap, got != want)  # float64 cannot tell large neighbours apart
    return gap, scale
