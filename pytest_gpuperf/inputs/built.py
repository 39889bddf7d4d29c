"""The compiled files that this process has used."""

import os
from pathlib import Path

from ..errors import GpuperfError, is_for_users

__tracebackhide__ = is_for_users

_named: set[str] = set()


def use(path: Path) -> Path:
    """For a file that a fixture runs or reads, and that is therefore not mapped."""
    if not path.is_file():
        raise GpuperfError(
            f"there is no file {path}. A relative path starts at the test's folder. If it is "
            "built, build it first, and have the ini key gpuperf_build build the old code's."
        )
    _named.add(os.path.realpath(path))
    return path.absolute()


def files() -> set[str]:
    """With those that are mapped as code. Mapped data is not, whatever its name."""
    maps = Path("/proc/self/maps")
    lines = maps.read_bytes().splitlines() if maps.exists() else []
    rows = (line.split(maxsplit=5) for line in lines if b"xp " in line)
    paths = (os.fsdecode(row[5]) for row in rows if b"x" in row[1] and row[-1].startswith(b"/"))
    return _named | {path.removesuffix(" (deleted)") for path in paths}
