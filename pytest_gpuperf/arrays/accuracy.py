"""`assert_close`: a comparison that a wrong result cannot slip through."""

import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import GpuperfError, called_as
from .convert import children, holds_only_numbers, is_narrow, to_numpy

# (rtol, atol) by the dtype of the actual result. Integers and booleans must be equal.
_TOLERANCES = {
    "float64": (1e-7, 1e-7),
    "complex128": (1e-7, 1e-7),
    "float32": (1e-4, 1e-5),
    "complex64": (1e-4, 1e-5),
    "float16": (2e-3, 1e-3),
    "bfloat16": (1.6e-2, 1e-2),
}
# The default atol is for results near 1. A smaller result gets a share of its largest value.
_SHARE_PER_ATOL, _LARGEST_SHARE = 100, 0.05
# What float64 leaves of terms that cancel. Such a result stands for zero, and has no scale.
_RESIDUE = (1e-18, 1e-14)
_SCALED = "atol was scaled to the small expected values. If they stand for zero, give your own"
_CHUNK = 1 << 16  # compared a piece at a time, so float64 copies stay small


class Observed:
    """What the current test compared. The plugin empties it."""

    def __init__(self) -> None:
        self.dtypes: set[str] = set()
        self._by_place: dict[object, float] = {}

    def add(self, dtype: str, error: float) -> None:
        frame = sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("pytest_gpuperf."):
            frame = frame.f_back
        place = frame.f_code, frame.f_lineno
        self._by_place[place] = max(error, self._by_place.get(place, 0))
        self.dtypes.add(dtype)

    @property
    def errors(self) -> list[float]:
        """The largest at each line that asserted, least first."""
        return sorted(self._by_place.values())

    def clear(self) -> None:
        self.dtypes.clear()
        self._by_place.clear()


observed = Observed()


@called_as("assert_close(actual, expected, rtol=, atol=)")
def assert_close(
    actual: Any, expected: Any, rtol: float | None = None, atol: float | None = None
) -> None:
    """Require equal shapes and `|actual - expected| <= atol + rtol * |expected|` throughout.

    Dicts, tuples and lists are compared leaf by leaf. NaN never passes, on either side.
    Tolerances default by the dtype of `actual`, and `atol` shrinks with a small `expected`.
    """
    __tracebackhide__ = True
    for name, limit in (("rtol", rtol), ("atol", atol)):
        is_number = hasattr(limit, "__float__") and not getattr(limit, "shape", ())
        if limit is not None and not (is_number and 0 <= limit < np.inf):
            raise GpuperfError(f"{name} must be a number from 0 up, such as 0.01, got {limit!r}")
    leaves = list(_leaves(actual, expected, ""))
    if not leaves:
        raise AssertionError(f"actual holds no array of numbers: {actual!r:.80}")
    for place, got, want in leaves:
        if fault := _fault(got, want, rtol, atol):
            raise AssertionError(f"in {place}: {fault}" if place else fault)


def _leaves(actual: Any, expected: Any, place: str) -> Iterator[tuple[str, Any, Any]]:
    """Each pair of arrays, with the subscripts that lead to it."""
    __tracebackhide__ = True
    got, want, where = children(actual), children(expected), f"in {place}: " if place else ""
    if isinstance(actual, Mapping) != isinstance(expected, Mapping):
        kinds = (type(side).__name__ for side in (actual, expected))
        raise AssertionError(where + "actual is a {}, and expected a {}".format(*kinds))
    are_arrays = holds_only_numbers(actual) and holds_only_numbers(expected) and _is_uniform(actual)
    if got is None or want is None or are_arrays:
        if place and type(actual) is int and isinstance(expected, float):  # as in (0, 0.5)
            yield place, float(actual), expected
        elif not place or not isinstance(actual, str | None):
            yield place, actual, expected
        elif type(actual) is not type(expected) or actual != expected:
            raise AssertionError(f"{where}actual {actual!r:.80}, expected {expected!r:.80}")
        return
    if got.keys() != want.keys():
        what = "keys" if isinstance(actual, Mapping) else "lengths"
        ours, theirs = (list(side) if what == "keys" else len(side) for side in (got, want))
        raise AssertionError(f"{where}{what} differ: actual {ours}, expected {theirs}")
    for key in got:
        yield from _leaves(got[key], want[key], f"{place}[{key!r}]")


def _is_uniform(value: object) -> bool:
    """Numbers of different types, as in `(loss, count)`, each need their own tolerance."""
    if not isinstance(value, list | tuple):
        return True
    types = set(map(type, value))
    is_one_type = len(types) <= 1 or (isinstance(value, list) and types == {int, float})
    return is_one_type and all(map(_is_uniform, value))


def _default_tolerances(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.name.startswith("float") and is_narrow(dtype.name):  # one step of such a type
        limits = import_module("ml_dtypes").finfo(dtype)
        # A type with no fraction has steps of 100%, which any smaller number would be within.
        return min(float(limits.eps), 0.5), float(limits.smallest_subnormal)
    return _TOLERANCES.get(dtype.name, (0.0, 0.0))


def _scaled_atol(atol: float, dtype: np.dtype[Any], want: NDArray[Any]) -> float:
    """So that zeros or a constant cannot pass for a result whose values are all small."""
    if not atol or not want.size:
        return atol
    # A few values may all be small by chance, as a sum of mixed signs is.
    share, largest = max(min(_SHARE_PER_ATOL * atol, _LARGEST_SHARE), 0.5 / want.size), 0.0
    for start in range(0, want.size, _CHUNK):
        piece = want[start : start + _CHUNK]
        largest = max(largest, float(_gap_and_scale(piece, piece)[1].max()))
        if share * largest >= atol:
            return atol
    if largest == 0 or _RESIDUE[0] < largest < _RESIDUE[1]:
        return atol
    finfo = import_module("ml_dtypes").finfo if is_narrow(dtype.name) else np.finfo
    return min(atol, max(share * largest, float(finfo(dtype).smallest_subnormal)))


def _fault(actual: Any, expected: Any, rtol: float | None, atol: float | None) -> str:
    try:
        got, want = _as_array(actual), _as_array(expected)
    except ValueError:
        return "one side is an array, and the other a list of unequal parts"
    are_text = got.ndim and got.dtype.kind == want.dtype.kind == "U"
    for name, array, given in (("actual", got, actual), ("expected", want, expected)):
        if array.dtype.kind in "OSU" and not are_text:
            return f"{name} is not an array of numbers: {given!r:.80}"
    if got.shape != want.shape:
        return f"shapes differ: actual {got.shape}, expected {want.shape}"
    if are_text:
        pairs = zip(got.flat, want.flat, strict=True)
        return next((f"actual {a!r}, expected {b!r}" for a, b in pairs if a != b), "")
    return _difference(got, want, rtol, atol)


def _as_array(value: object) -> NDArray[Any]:
    array = to_numpy(value, briefly=True)
    fields = array.dtype.names  # OpenCL's vector types are records in NumPy
    return np.stack([array[name] for name in fields], axis=-1) if fields else array


def _difference(
    got: NDArray[Any], want: NDArray[Any], rtol: float | None, atol: float | None
) -> str:
    default_rtol, default_atol = _default_tolerances(got.dtype)
    rtol = default_rtol if rtol is None else rtol
    flat_got, flat_want = got.reshape(-1), want.reshape(-1)
    hint = ""
    if atol is None:
        atol = _scaled_atol(default_atol, got.dtype, flat_want)
        hint = f"\n{_SCALED}" if atol < default_atol else ""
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
        observed.add(got.dtype.name, error)
    if not wrong:
        return ""
    index = tuple(int(i) for i in np.unravel_index(worst, got.shape))
    nans = int(np.count_nonzero((got != got) | (want != want)))
    return (
        f"{wrong} of {got.size} elements differ ({wrong / got.size:.2%})"
        f"{f', {nans} of them NaN' if nans else ''}, with rtol={rtol:g} and atol={atol:g}\n"
        f"worst at {index}: actual {got[index]}, expected {want[index]}{hint}"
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
