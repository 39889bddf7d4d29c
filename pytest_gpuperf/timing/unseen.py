"""Work that is still running when the timed call has returned, on a queue that we cannot see.

A thread pool also stays busy after a call, spinning. But it spins as long after one call as after
many, whereas a queue has a backlog.
"""

import os
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import TypeVar

from ..devices import cuda_driver
from ..units import seconds
from .contention import Contention

T = TypeVar("T")
_STEP_S, _LONGEST_S = 0.002, 3.0
_BACKLOG = 3
# Threads that were found to spin. Finding that out takes as long as they spin, so only once.
_spinners: set[Path] = set()
_REMEDY = "so only its launch is timed. Pass sync=, with a function that waits for that library"


def find(
    contention: Contention, call_s: float, lap: Callable[[], Generator[T, None, object]]
) -> Generator[T, None, str]:
    """Call it straight after a run of calls. Returns what is wrong, or nothing."""
    if cuda_driver.pending_s() > call_s / 2 + 1e-4:
        return f"CUDA work was still running after the timed call, {_REMEDY}"
    if os.environ.get("OMP_WAIT_POLICY", "").lower() == "active":  # its pools never rest
        return ""
    threads = contention.helper_paths - _spinners
    after_many_s = _busy_s(contention, threads, most_s=_LONGEST_S)
    if after_many_s < max(_STEP_S, _BACKLOG * call_s):
        return ""
    never_rests = after_many_s >= _LONGEST_S
    if never_rests and threads & contention.busy_at_start:
        _spinners.update(threads & contention.busy_at_start)
        return ""
    if not never_rests:
        yield from lap()
        after_one_s = _busy_s(contention, threads, most_s=after_many_s / _BACKLOG)
        if after_one_s >= after_many_s / _BACKLOG:
            _spinners.update(threads)
            return ""
        if after_one_s < max(call_s / 10, 1e-4):  # what ran was left by an earlier test
            return ""
    return f"other threads worked on for {seconds(after_many_s)} after the last call, {_REMEDY}"


def _busy_s(contention: Contention, threads: set[Path], most_s: float) -> float:
    """The CPU time that the threads use until they rest, or until that is `most_s`."""
    if not threads:
        return 0.0
    before_s, deadline = contention.ran_s(threads), time.monotonic() + 4 * _LONGEST_S
    used_s = 0.0
    while used_s < most_s and time.monotonic() < deadline:
        time.sleep(_STEP_S)
        previous_s, used_s = used_s, contention.ran_s(threads) - before_s
        if used_s - previous_s < _STEP_S / 10 and not contention.running(threads):
            break
    return used_s
