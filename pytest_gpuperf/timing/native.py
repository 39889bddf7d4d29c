"""Laps under a sampler, which sees the native functions that a Python function calls."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator

from ..model import Part, Profile
from ..profiling import sampling
from .stopwatch import Lap, Stopwatch

_SAMPLED_S = 1.0


def laps(stopwatch: Stopwatch, profile: Profile) -> Iterator[Lap]:
    """Each native function of the project's then takes its share of its caller's part."""
    if not sampling.has_native_code():
        return
    with sampling.of([os.getpid()]) as samples:
        ends = time.monotonic() + _SAMPLED_S
        while samples.is_attached and time.monotonic() < ends:
            yield Lap(stopwatch)
    by_caller: dict[str, dict[str, float]] = defaultdict(dict)
    for (caller, native), spent_s in samples.seconds.items():
        by_caller[caller][native or caller] = spent_s
    for caller in by_caller.keys() & profile.parts.keys():
        whole_s, profile.parts[caller].seconds = profile.parts[caller].seconds, 0.0
        for name, spent_s in by_caller[caller].items():
            share = spent_s / sum(by_caller[caller].values())
            profile.parts.setdefault(name, Part(0, 0.0)).seconds += share * whole_s
