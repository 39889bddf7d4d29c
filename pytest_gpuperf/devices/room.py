"""How many processes like this one the machine's memory would hold."""

import resource
import sys
from contextlib import suppress

import psutil

from .. import policy
from . import cgroup, nvml


class Room:
    """Make it before any test has taken memory."""

    def __init__(self) -> None:
        self._free_on_cards = nvml.free_bytes()

    def processes(self, family: list[psutil.Process]) -> int:
        """`family` is this process, with the servers that it has started."""
        free = min(psutil.virtual_memory().available, cgroup.free_bytes())
        shares = [free / _bytes_of(*family)]
        for before, now in zip(self._free_on_cards, nvml.free_bytes(), strict=False):
            if now < before:
                shares.append(before / (before - now))
        return int(policy.USABLE_MEMORY * min(shares))


def _bytes_of(own: psutil.Process, *children: psutil.Process) -> int:
    taken: int = own.memory_info().rss
    if sys.platform == "linux":
        taken = max(taken, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    for child in children:
        with suppress(psutil.Error):
            taken += child.memory_info().rss
    return taken
