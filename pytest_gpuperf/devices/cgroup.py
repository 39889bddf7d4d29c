"""The CPU quota of a container, which stops its processes while the cores stand idle."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Quota:
    folder: Path
    cores: float

    def throttled_s(self) -> float:
        """How long the group has been stopped so far, summed over the cores."""
        counters = dict(map(str.split, (self.folder / "cpu.stat").read_text().splitlines()))
        if "throttled_usec" in counters:
            return int(counters["throttled_usec"]) * 1e-6
        return int(counters.get("throttled_time", 0)) * 1e-9


@cache
def quota(root: Path = Path("/")) -> Quota | None:
    """The tightest one on this process's group, or on any group above it."""
    found, mount = [], root / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                # A container may see its own group at the top, under the host's name for it.
                path = Path(group.lstrip("/"))
                found += [_of(mount / controllers / part) for part in (path, *path.parents)]
    return min(filter(None, found), key=lambda limit: limit.cores, default=None)


def _of(folder: Path) -> Quota | None:
    """Version 2 has one file for the time allowed and its period, and version 1 has two."""
    files = [folder / name for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    words = [word for file in files if file.exists() for word in file.read_text().split()]
    return Quota(folder, int(words[0]) / int(words[1])) if words and words[0].isdecimal() else None
