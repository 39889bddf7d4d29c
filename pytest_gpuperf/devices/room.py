"""How many processes like this one the machine's memory would hold."""

import sys
from contextlib import suppress

import psutil

from .. import policy
from . import cgroup, nvml
from .family import own_family


class Room:
    """Make it before any test has taken memory."""

    def __init__(self) -> None:
        self._free_on_cards = nvml.free_bytes()

    def processes(self) -> int:
        free = min(psutil.virtual_memory().available, cgroup.free_bytes())
        shares = [free / _own_bytes()]
        for before, now in zip(self._free_on_cards, nvml.free_bytes(), strict=False):
            if now < before:
                shares.append(before / (before - now))
        return int(policy.USABLE_MEMORY * min(shares))


def _own_bytes() -> int:
    """With the servers that it has started."""
    own, *children = own_family()
    taken: int = own.memory_info().rss
    if sys.platform == "linux":
        import resource

        taken = max(taken, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    for child in children:
        with suppress(psutil.Error):
            taken += child.memory_info().rss
    return taken
