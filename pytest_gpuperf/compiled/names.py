"""Names for kernels, which stay the same from one build to the next."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from ..devices.base import import_vendor
from ..model import FLOAT64, MATRIX, RECURSION, without_versions
from . import toolkit
from .resources import Kernel

# The symbol of a kernel that is private to a file may hold that file's name, after its length.
_FILE = re.compile(r"(?:_GLOBAL__N__|^__nv_static_\d+__)[0-9a-f]{8}_(\d+)_(\w+)")


def by_name(kernels: Sequence[Kernel], name: str | None) -> dict[tuple[str, str], list[Kernel]]:
    """With their architecture. Only overloads keep their arguments, so a new one is no new name."""
    both = [_names_of(kernel.symbol) for kernel in kernels]
    overloads = Counter(short for short, _ in set(both))
    names = [whole if overloads[short] > 1 else short for short, whole in both]
    if name is not None:
        names = [name] * len(names) if len(set(names)) == 1 else [f"{name}.{own}" for own in names]
    found = defaultdict(list)
    for own, kernel in zip(names, kernels, strict=True):
        found[own + kernel.configuration, kernel.arch].append(kernel)
    return found


def told_apart(namesakes: Sequence[Kernel]) -> dict[str, list[Kernel]]:
    """The copies of each kernel, by what follows its name: nothing, its file, or its rank."""
    first = namesakes[0]
    # Several objects may each hold one template's kernel. Any other symbol that recurs is static.
    is_template = _names_of(first.symbol)[0].endswith(">")
    is_private = any(_file_of(kernel.symbol) for kernel in namesakes)
    if len(namesakes) == 1 or first.configuration or (is_template and not is_private):
        return {"": list(namesakes)}
    by_file = defaultdict(list)
    for kernel in namesakes:
        file = _file_of(kernel.symbol) or kernel.member
        by_file[f" in {file}" if file else ""].append(kernel)
    return {
        label if label and len(kernels) == 1 else f"{label} #{number}": [kernel]
        for label, kernels in by_file.items()
        for number, kernel in enumerate(sorted(kernels, key=_rank), 1)
    }


def _rank(kernel: Kernel) -> tuple[object, ...]:
    """By what is gated, and the best first, so that the order of linking changes no verdict."""
    has = [bool(kernel.counts.get(name)) for name in (MATRIX, FLOAT64, RECURSION)]
    return kernel.threads, has, -kernel.fitting, kernel.local_bytes


def is_called(kernel: Kernel, name: str) -> bool:
    own = _names_of(kernel.symbol)[0]
    return name == kernel.symbol or name.replace(" ", "") == own.replace(" ", "")


def _file_of(symbol: str) -> str:
    match = _FILE.search(symbol)
    return ".".join(match[2][: int(match[1])].rsplit("_", 1)) if match else ""


@cache
def _names_of(symbol: str) -> tuple[str, str]:
    """Without its arguments, and with them."""
    cxxfilt = import_vendor("cxxfilt", toolkit.EXTRA)
    # Separate compilation puts a digest of the file's path in front of a static kernel's symbol.
    name = re.sub(r"^__nv_static_.*?_(?=_Z)", "", symbol)
    with suppress(cxxfilt.InvalidName):
        name = cxxfilt.demangle(name).removeprefix("void ").replace("(anonymous namespace)::", "")
    name, depth = without_versions(name), 0
    for at in reversed(range(len(name)) if name.endswith(")") else ()):
        depth += (name[at] == ")") - (name[at] == "(")
        if depth == 0:
            return name[:at], name
    return name, name
