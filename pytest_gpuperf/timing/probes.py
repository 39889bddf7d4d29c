"""Fixed work that shows what state the machine is in. It is too coarse to divide a latency by."""

import timeit
from functools import cache

import numpy as np

from ..devices.base import Events, Job
from ..model import SHORTEST_S
from .stopwatch import Now

# About 5 ms in all. The work must never change, since entries store its times.
_CALLS, _PYTHON_STEPS, _STREAM_FLOATS, _DEVICE_STEPS = 15, 1500, 2**19, 50_000
# The machine's speed changes more slowly than this, so timers in quick succession share a reading.
_VALID_S = 0.05
# By clock: when the last reading ended, and what it gave.
_latest: dict[Now, tuple[float, dict[str, float]]] = {}


@cache
def _jobs() -> dict[str, Job]:
    x, y = np.ones(_STREAM_FLOATS, "float32"), np.zeros(_STREAM_FLOATS, "float32")
    return {
        "python": lambda: sum(n * n % 7 for n in range(_PYTHON_STEPS)),
        "stream": lambda: np.add(x, y, out=y),
    }


def measure(now: Now, events: Events | None) -> dict[str, float]:
    """Each probe's fastest call, which a thread that the tested code left behind cannot slow."""
    ended, seconds = _latest.get(now, (0.0, {}))
    if not seconds or now() - ended > _VALID_S:
        for name, job in _jobs().items():
            taken = timeit.repeat(job, timer=now, repeat=_CALLS, number=1)
            seconds[name] = max(min(taken), SHORTEST_S)
        _latest[now] = now(), seconds
    return seconds | ({"device": _device_s(events)} if events else {})


def _device_s(events: Events) -> float:
    taken = []
    for _ in range(_CALLS // 2):
        events.spin(_DEVICE_STEPS)  # so that the next is queued before it is due
        start = events.mark()
        events.spin(_DEVICE_STEPS)
        taken.append(events.seconds(start, events.mark()))
    return max(min(taken), SHORTEST_S)
