"""The unit of a device's own clock and what it can resolve, measured once per process."""

import time
from functools import cache
from itertools import pairwise

from ..devices.base import Events

_TICK_READINGS = 24
# Apple's OpenCL counts ticks of this many nanoseconds, and calls them nanoseconds.
_APPLE_TICK = 125 / 3
# No delay of the host's is a large share of a kernel this long.
_LONG_KERNEL_S = 0.5


@cache
def scale(events: Events) -> float | None:
    """The true length of a second on this clock. None if the host's clock cannot explain it."""
    steps = 1000
    while steps < 2**36:
        began, start = time.perf_counter(), events.mark()
        events.spin(steps)
        read_s = events.seconds(start, events.mark())
        host_s = time.perf_counter() - began
        if host_s / 2 < read_s < 2 * host_s:
            return 1.0
        if steps > 1000 and max(host_s, read_s) > _LONG_KERNEL_S:  # the first may have compiled
            return _APPLE_TICK if 0.75 < read_s * _APPLE_TICK / host_s < 1.1 else None
        steps *= 4
    return None


def _spun_s(events: Events, steps: int) -> float:
    start = events.mark()
    events.spin(steps)
    return events.seconds(start, events.mark()) * (scale(events) or 1)


@cache
def steps_per_second(events: Events) -> float:
    steps = 1000
    _spun_s(events, steps)  # compiles the kernel
    while (took_s := min(_spun_s(events, steps) for _ in range(2))) < 1e-3 and steps < 2**32:
        steps *= 4
    return steps / max(took_s, 1e-3)


@cache
def tick_s(events: Events) -> float:
    """The smallest difference between readings of kernels that grow in fine steps."""
    for step_s in (0.13e-6, 3.1e-6, 77e-6):
        steps = step_s * steps_per_second(events)
        readings = [_spun_s(events, round(n * steps)) for n in range(_TICK_READINGS)]
        # CUDA gives milliseconds as a float32, whose rounding is no tick.
        if gaps := [b - a for a, b in pairwise(sorted(readings)) if b - a > 5e-9]:
            return min(gaps)
    return step_s * _TICK_READINGS
