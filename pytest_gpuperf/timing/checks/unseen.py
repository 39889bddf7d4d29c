"""Work that is still running when the timed call has returned, on a queue that we cannot see.

A thread pool also stays busy after a call, spinning. But it spins as long after one call as after
many, whereas a queue has a backlog.
"""

import math
import os
import sys
import threading
import time
from collections.abc import Callable

from ...devices import cuda_driver
from ...units import seconds
from ..contention import Contention, counters, is_running, other_threads
from ..stopwatch import Laps

_STEP_S, _QUIET_S, _LONGEST_S = 0.002, 0.02, 3.0
# A thread that hardly ran may be waiting for slow pieces of work.
_LONG_QUIET_S = 0.1
_BACKLOG, _LEAST_WAKINGS = 3, 5
_SIGHTINGS, _BURST_CALLS, _BURST_S = 3, 100, 0.01
# A thread that has been joined is still listed for a moment.
_THREAD_STEP_S, _EXITING_S = 100e-6, 500e-6
# Finding out what a thread is takes as long as it stays busy, so the answer is kept.
_spinners: set[str] = set()
_queues: set[str] = set()
_REMEDY = "so only its launch is timed. Pass sync=, with a function that waits for that library"


class UnseenWork:
    def __init__(self, contention: Contention, lap: Callable[[], Laps[object]]) -> None:
        """Make it before the first call, which may set a queue going."""
        self._contention, self._lap = contention, lap
        self._runs_before = {thread: counters(thread).runs for thread in _threads()}
        self._always_busy = set(filter(is_running, self._runs_before)) - _queues

    def find(self, call_s: float) -> Laps[str]:
        """Call it straight after a run of calls. Returns what is wrong, or nothing."""
        if (yield from self._leaves_cuda_work(call_s)):
            return f"CUDA work was still running after the timed call, {_REMEDY}"
        threads = _threads()
        if threads - self._runs_before.keys():
            if lasted_s := (yield from self._leaves_a_thread(call_s)):
                return (
                    f"a thread that the call starts works on for {seconds(lasted_s)} after it. "
                    "Join it inside the timed code, or pass sync= with a function that does"
                )
            threads = _threads()
        # Any that woke at all: one that waits for a device uses next to no CPU.
        woken = {t for t in threads if counters(t).runs > self._runs_before.get(t, 0)}
        threads = woken.union(self._contention.helpers) - _spinners
        if not threads or os.environ.get("OMP_WAIT_POLICY", "").lower() == "active":
            return ""
        began = time.monotonic()
        after_many_s = _busy_s(threads, most_s=_LONGEST_S)
        if after_many_s >= max(_STEP_S, _BACKLOG * call_s):
            has_backlog = yield from self._computes_a_backlog(threads, after_many_s, call_s)
        else:
            has_backlog = yield from self._waits_through_a_backlog(threads)
        if not has_backlog:
            return ""
        _queues.update(threads)
        lasted = seconds(time.monotonic() - began)
        return f"other threads worked on for {lasted} after the last call, {_REMEDY}"

    def _leaves_cuda_work(self, call_s: float) -> Laps[bool]:
        """One slow wait proves nothing: on an idle H100, a process's first can take 100 us."""
        for _ in range(_SIGHTINGS):
            if cuda_driver.pending_s() <= call_s / 2 + 1e-4:
                return False
            for _ in range(min(_BURST_CALLS, math.ceil(_BURST_S / call_s))):
                yield from self._lap()
        return True

    def _leaves_a_thread(self, call_s: float) -> Laps[float]:
        """For how long, if calls keep starting threads that outlive them and then end."""
        for _ in range(_SIGHTINGS):
            before, lasted_s = _threads(), 0.0
            yield from self._lap()
            ended, started = time.monotonic(), _threads() - before
            while started and time.monotonic() < ended + _LONGEST_S:
                time.sleep(_THREAD_STEP_S)
                started &= _threads()
                lasted_s = time.monotonic() - ended
            if started or lasted_s < max(_EXITING_S, call_s / 4):
                return 0.0
        return lasted_s

    def _computes_a_backlog(
        self, threads: set[str], after_many_s: float, call_s: float
    ) -> Laps[bool]:
        if after_many_s >= _LONGEST_S:
            _spinners.update(threads & self._always_busy)
            return not threads & self._always_busy
        yield from self._lap()
        after_one_s = _busy_s(threads, most_s=after_many_s / _BACKLOG)
        if after_one_s >= after_many_s / _BACKLOG:
            _spinners.update(threads - _queues)
            return False
        if after_one_s < max(call_s / 10, 1e-4):  # what ran was left by an earlier test
            return False
        # Some pools spin for longer now and then. A queue falls behind after every burst.
        for _ in range(_SIGHTINGS):
            for _ in range(_BACKLOG**2):
                yield from self._lap()
            if _busy_s(threads, most_s=_LONGEST_S) < _BACKLOG * after_one_s:
                return False
        return True

    def _waits_through_a_backlog(self, threads: set[str]) -> Laps[bool]:
        """A thread that waits for a device uses no CPU, but wakes for each piece of work."""
        so_far = _runs(threads) - sum(self._runs_before.get(thread, 0) for thread in threads)
        quiet_s = _QUIET_S if so_far > 2 * _LEAST_WAKINGS else _LONG_QUIET_S
        after_many = _wakings(threads, quiet_s)
        if after_many is None:  # it polls
            _spinners.update(threads - _queues)
        if after_many is None or after_many < _LEAST_WAKINGS:
            return False
        yield from self._lap()
        after_one = _wakings(threads, quiet_s)
        return after_one is not None and 0 < after_one <= after_many / _BACKLOG


def _busy_s(threads: set[str], most_s: float) -> float:
    """The CPU time that the threads use until they rest, or until that is `most_s`."""
    before_s = sum(counters(thread).ran_s for thread in threads)
    used_s, deadline = 0.0, time.monotonic() + 4 * _LONGEST_S
    while used_s < most_s and time.monotonic() < deadline:
        time.sleep(_STEP_S)
        previous_s, used_s = used_s, sum(counters(thread).ran_s for thread in threads) - before_s
        if used_s - previous_s < _STEP_S / 10 and not any(map(is_running, threads)):
            break
    return used_s


def _wakings(threads: set[str], quiet_s: float) -> int | None:
    """How often the threads wake until they stay asleep. None if they never do."""
    before = latest = _runs(threads)
    deadline = time.monotonic() + _LONGEST_S
    while time.monotonic() < deadline:
        time.sleep(quiet_s)
        previous, latest = latest, _runs(threads)
        if latest == previous and not any(map(is_running, threads)):
            return latest - before
    return None


def _runs(threads: set[str]) -> int:
    return sum(counters(thread).runs for thread in threads)


def _threads() -> set[str]:
    """Also those that compiled code started, where the system lists them."""
    if sys.platform == "linux":
        return other_threads([os.getpid()])
    return {str(thread.ident) for thread in threading.enumerate()}
