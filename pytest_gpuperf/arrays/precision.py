"""How precise a result's type is, whichever library made it."""

from collections.abc import Iterable

from .convert import is_array, leaves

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
# What a quantised result has in place of a floating-point type.
_QUANTISED = ("int8", "uint8")


def describe(dtypes: Iterable[str]) -> str | None:
    """The distinct floating-point types, widest first, as in `float32+float16`."""
    found = set(dtypes)
    floats = sorted(found & BITS.keys(), key=lambda name: (-BITS[name], name))
    return "+".join(floats or sorted(found.intersection(_QUANTISED))) or None


def bits(described: str | None) -> tuple[int, int] | None:
    """Of the widest type and of the narrowest."""
    each = [BITS.get(name, 1) for name in described.split("+")] if described else []
    return (max(each), min(each)) if each else None


def dtypes_in(result: object) -> list[str]:
    """Of an array, or of the first few in a container."""
    return [str(leaf.dtype).removeprefix("torch.") for leaf in leaves(result) if is_array(leaf)]
