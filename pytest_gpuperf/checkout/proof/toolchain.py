"""What a compiled file shows of how it was built."""

import os
import re
from pathlib import Path

from .builds import search

# Only debugging information has the last two.
_TRACES = {
    "compiler": rb"(?:GCC: \([^\0)]*\)|clang version) \d[\d.]*",
    "optimisation": rb"GNU C[^\0]* (-O\w+)",
    "Python": rb"\0(/[^\0]{1,200})/include/python3\.\d+\w*\0",
}
_CMAKE = re.compile(r"^(CMAKE_(?:BUILD_TYPE|C_FLAGS|CXX_FLAGS|CUDA_FLAGS)):\w+=(.*)", re.M)


def difference(old: Path, new: Path) -> str:
    """Empty unless both show something, and that differs."""
    if old == new:
        return ""
    before, now = _traces(old), _traces(new)
    for name in (name for name in before if before[name] != now.get(name, before[name])):
        return f"its {name} is {before[name] or 'unset'} there, and {now[name] or 'unset'} here"
    return ""


def _traces(built: Path) -> dict[str, str]:
    found = {}
    for name, pattern in _TRACES.items():
        if values := {os.fsdecode(value) for value in search(built, pattern)}:
            real = map(os.path.realpath, values) if name == "Python" else values
            found[name] = ", ".join(sorted(set(real)))
    for cache in (folder / "CMakeCache.txt" for folder in built.parents):
        if cache.is_file():
            return found | dict(_CMAKE.findall(cache.read_text(errors="replace")))
    return found
