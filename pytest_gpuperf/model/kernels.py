"""The figures and names of compiled kernels."""

import re

from .basics import Record

# What a compiler reports of a kernel, each with its unit. The last two must never grow.
KERNEL_FIGURES = {"registers": "", "shared memory": "B", "local memory": "B", "spills": "B"}
# Counts that are kept even at zero. Any other is left out then.
MATRIX, FLOAT64, RECURSION = "matrix instructions", "float64 instructions", "recursive calls"
FLOAT32, MULTIPLY_ADDS = "float32 instructions", "plain multiply-adds"
TOLD_APART = "its entry stood for several kernels of one name, which are now told apart"

# Namespaces that hold a version of CUB, Thrust or libcu++, in a name and in a mangled one.
_VERSIONED = re.compile(
    r"\b(?:CUB|THRUST|_V)_\d{6}\w*::|(?:(?<=cuda::)|(?<=cuda::std::))__\d+::"
    r"|\d+(?:CUB|THRUST|_V)_\d{6}(?:_SM)?(?:_\d+)*"
)
# CUB names each policy after the newest architecture that it has been tuned for.
_POLICY = re.compile(r"(?<=>::Policy)\d+")


def without_versions(name: str) -> str:
    """The same after a library's upgrade, or with another list of architectures."""
    return _VERSIONED.sub("", _POLICY.sub("", name) if "cub::" in name else name)


class FormerReading(Record):
    """How format 3 named and read a kernel, for the entries that it recorded."""

    timer: str
    threads: int
    # None if it read another kernel of that name.
    blocks: int | None


class Recompiled(Record):
    """What changed in a kernel whose entry is from another compiler."""

    # Such as `12.9.86 -> 13.0.88`, and `registers 64 -> 72`.
    versions: str
    changes: list[str]
