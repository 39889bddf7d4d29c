"""Fixed work that shows what state the machine is in. It is too coarse to divide a latency by."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ..devices.base import Events, Job
from .stopwatch import Now

# About 5 ms in all. The work must never change, since entries store its times.
_CALLS, _PYTHON_STEPS, _STREAM_FLOATS, _DEVICE_STEPS = 15, 1500, 2**19, 50_000
_SHORTEST_S = 1e-12
# The machine's speed changes more slowly than this, so timers in quick succession share a reading.
_VALID_S = 0.05


@cache
def _jobs() -> dict[str, Job]:
    x, y = np.ones(_STREAM_FLOATS, "float32"), np.zeros(_STREAM_FLOATS, "float32")
    return {
        "python": lambda: sum(n * n % 7 for n in range(_PYTHON_STEPS)),
        "stream": lambda: np.add(x, y, out=y),
    }


class _Reading(NamedTuple):
    ended: float
    seconds: dict[str, float]


_latest: dict[Now, _Reading] = {}


def measure(now: Now, events: Events | None) -> dict[str, float]:
    """Each probe's fastest call, which a thread that the tested code left behind cannot slow."""
    if now not in _latest or now() - _latest[now].ended > _VALID_S:
        seconds = {name: _host_s(job, now) for name, job in _jobs().items()}
        _latest[now] = _Reading(now(), seconds)
    return _latest[now].seconds | ({"device": _device_s(events)} if events else {})


def _host_s(job: Job, now: Now) -> float:
    taken = []
    for _ in range(_CALLS):
        began = now()
        job()
        taken.append(now() - began)
    return max(min(taken), _SHORTEST_S)


def _device_s(events: Events) -> float:
    taken = []
    for _ in range(_CALLS // 2):
        events.spin(_DEVICE_STEPS)  # so that the next is queued before it is due
        start = events.mark()
        events.spin(_DEVICE_STEPS)
        taken.append(events.seconds(start, events.mark()))
    return max(min(taken), _SHORTEST_S)
