"""A container's memory limit, and its CPU quota, which stops it while the cores stand idle."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# Version 1 writes a vast number where there is none.
_NO_LIMIT = 2**62


@dataclass(frozen=True)
class Quota:
    folder: Path
    cores: float

    def throttled_s(self) -> float:
        """How long the group has been stopped so far, summed over the cores."""
        counters = _counters(self.folder / "cpu.stat")
        if "throttled_usec" in counters:
            return int(counters["throttled_usec"]) * 1e-6
        return int(counters.get("throttled_time", 0)) * 1e-9


@cache
def quota(root: Path = Path("/")) -> Quota | None:
    """The tightest one on this process's group, or on any group above it."""
    found = []
    with suppress(OSError):
        found = list(map(_of, _folders("cpu", root)))
    return min(filter(None, found), key=lambda limit: limit.cores, default=None)


def free_bytes(root: Path = Path("/")) -> float:
    """Below the tightest limit on memory. Files that are cached there can be dropped."""
    found = [math.inf]
    with suppress(OSError):
        for folder, most in _memory_limits(root).items():
            used = _counters(folder / "memory.stat")
            found.append(most - int(used.get("anon") or used.get("total_rss", "0")))
    return min(found)


@cache
def _memory_limits(root: Path) -> dict[Path, int]:
    names = ("memory.max", "memory.limit_in_bytes")
    files = (folder / name for folder in _folders("memory", root) for name in names)
    said = {file.parent: file.read_text().strip() for file in files if file.exists()}
    return {
        at: int(most) for at, most in said.items() if most.isdecimal() and int(most) < _NO_LIMIT
    }


def _folders(controller: str, root: Path) -> Iterator[Path]:
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            # A container may see its own group at the top, under the host's name for it.
            path = Path(group.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / at for at in (path, *path.parents))


def _counters(file: Path) -> dict[str, str]:
    return dict(map(str.split, file.read_text().splitlines()))


def _of(folder: Path) -> Quota | None:
    """Version 2 has one file for the time allowed and its period, and version 1 has two."""
    files = [folder / name for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    words = [word for file in files if file.exists() for word in file.read_text().split()]
    return Quota(folder, int(words[0]) / int(words[1])) if words and words[0].isdecimal() else None
