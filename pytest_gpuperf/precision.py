"""How precise a result's type is, whichever library made it."""

from collections.abc import Iterable, Mapping

# The bits of each floating-point type's fraction.
BITS = {
    "float64": 52,
    "complex128": 52,
    "float32": 23,
    "complex64": 23,
    "float16": 10,
    "bfloat16": 7,
    **dict.fromkeys(["float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3"], 3),
    **dict.fromkeys(["float8_e5m2", "float8_e5m2fnuz"], 2),
}
_DEPTH, _WIDTH = 3, 64


def narrowest(dtypes: Iterable[str | None]) -> str | None:
    known = [name for name in dtypes if name is not None and name in BITS]
    return min(known, key=BITS.__getitem__, default=None)


def dtype_in(result: object, depth: int = _DEPTH) -> str | None:
    """The narrowest floating-point type of an array, or of the first few in a container."""
    if isinstance(result, Mapping):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return narrowest(dtype_in(part, depth - 1) for part in result[:_WIDTH]) if depth else None
    # Asked of the class first: an object that answers to any name is no array.
    has_dtype = hasattr(type(result), "dtype") or "dtype" in getattr(result, "__dict__", {})
    return (
        narrowest([str(getattr(result, "dtype", "")).removeprefix("torch.")]) if has_dtype else None
    )
