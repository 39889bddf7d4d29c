"""What a device's own clock can resolve, measured once per process."""

from functools import cache
from itertools import pairwise

from ..devices.base import Events

_TICK_READINGS = 24


def _spun_s(events: Events, steps: int) -> float:
    start = events.mark()
    events.spin(steps)
    return events.seconds(start, events.mark())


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
