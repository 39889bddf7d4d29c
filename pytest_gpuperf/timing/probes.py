"""Fixed work that shows what state the machine is in. It is too coarse to divide a latency by."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ..devices.base import Events, Job

# About 5 ms in all. The work must never change, since entries store its times.
_CALLS, _PYTHON_STEPS, _STREAM_FLOATS, _DEVICE_STEPS = 15, 1500, 2**19, 50_000
_SHORTEST_S = 1e-12


@cache
def _on_the_host() -> dict[str, Job]:
    x, y = np.ones(_STREAM_FLOATS, "float32"), np.zeros(_STREAM_FLOATS, "float32")
    return {
        "python": lambda: sum(n * n % 7 for n in range(_PYTHON_STEPS)),
        "stream": lambda: np.add(x, y, out=y),
    }


def measure(now: Callable[[], float], events: Events | None) -> dict[str, float]:
    """Each probe's fastest call, which a thread that the tested code left behind cannot slow."""

    def host_s(job: Job) -> float:
        began = now()
        job()
        return now() - began

    def device_s(events: Events) -> float:
        events.spin(_DEVICE_STEPS)  # so that the next is queued before it is due
        start = events.mark()
        events.spin(_DEVICE_STEPS)
        return events.seconds(start, events.mark())

    taken = {name: [host_s(job) for _ in range(_CALLS)] for name, job in _on_the_host().items()}
    if events:
        taken["device"] = [device_s(events) for _ in range(_CALLS // 2)]
    return {name: max(min(each), _SHORTEST_S) for name, each in taken.items()}
