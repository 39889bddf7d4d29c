"""Work that is still running when the timed call has returned, on a queue that we cannot see.

A thread pool also stays busy after a call, spinning. But it spins as long after one call as after
many, whereas a queue has a backlog.
"""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Generic, TypeVar

from ...devices import cuda_driver
from ...devices.family import threads_of
from ...units import seconds
from ..contention import Contention, activity, running

T = TypeVar("T")
_STEP_S, _QUIET_S, _LONGEST_S = 0.002, 0.02, 3.0
# A thread that hardly ran may be waiting for slow pieces of work.
_LONG_QUIET_S = 0.1
_BACKLOG, _LEAST_WAKINGS = 3, 5
_SIGHTINGS, _BURST_CALLS, _BURST_S = 3, 100, 0.01
# A thread that has been joined is still listed for a moment.
_THREAD_STEP_S, _EXITING_S = 100e-6, 500e-6
# Finding out what a thread is takes as long as it stays busy, so the answer is kept.
_spinners: set[Path] = set()
_queues: set[Path] = set()
_REMEDY = "so only its launch is timed. Pass sync=, with a function that waits for that library"


class UnseenWork(Generic[T]):
    def __init__(
        self, contention: Contention, lap: Callable[[], Generator[T, None, object]]
    ) -> None:
        """Make it before the first call, which may set a queue going."""
        self._contention, self._lap = contention, lap
        self._runs_before = {path: activity([path])[1] for path in _other_threads()}
        self._always_busy = running(self._runs_before) - _queues
        self._threads_before = _threads()

    def find(self, call_s: float) -> Generator[T, None, str]:
        """Call it straight after a run of calls. Returns what is wrong, or nothing."""
        if (yield from self._leaves_cuda_work(call_s)):
            return f"CUDA work was still running after the timed call, {_REMEDY}"
        if lasted_s := (yield from self._leaves_a_thread(call_s)):
            return (
                f"a thread that the call starts works on for {seconds(lasted_s)} after it. "
                "Join it inside the timed code, or pass sync= with a function that does"
            )
        # Any that woke at all: one that waits for a device uses next to no CPU.
        woken = {p for p in _other_threads() if activity([p])[1] > self._runs_before.get(p, 0)}
        threads = (self._contention.helper_paths | woken) - _spinners
        if not threads or os.environ.get("OMP_WAIT_POLICY", "").lower() == "active":
            return ""
        began = time.monotonic()
        after_many_s = self._busy_s(threads, most_s=_LONGEST_S)
        if after_many_s >= max(_STEP_S, _BACKLOG * call_s):
            has_backlog = yield from self._computes_a_backlog(threads, after_many_s, call_s)
        else:
            has_backlog = yield from self._waits_through_a_backlog(threads)
        if not has_backlog:
            return ""
        _queues.update(threads)
        lasted = seconds(time.monotonic() - began)
        return f"other threads worked on for {lasted} after the last call, {_REMEDY}"

    def _leaves_cuda_work(self, call_s: float) -> Generator[T, None, bool]:
        """One slow wait proves nothing: on an idle H100, a process's first can take 100 us."""
        for _ in range(_SIGHTINGS):
            if cuda_driver.pending_s() <= call_s / 2 + 1e-4:
                return False
            for _ in range(min(_BURST_CALLS, math.ceil(_BURST_S / call_s))):
                yield from self._lap()
        return True

    def _leaves_a_thread(self, call_s: float) -> Generator[T, None, float]:
        """For how long, if calls keep starting threads that outlive them and then end."""
        if not _threads() - self._threads_before:
            return 0.0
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
        self, threads: set[Path], after_many_s: float, call_s: float
    ) -> Generator[T, None, bool]:
        if after_many_s >= _LONGEST_S:
            _spinners.update(threads & self._always_busy)
            return not threads & self._always_busy
        yield from self._lap()
        after_one_s = self._busy_s(threads, most_s=after_many_s / _BACKLOG)
        if after_one_s >= after_many_s / _BACKLOG:
            _spinners.update(threads - _queues)
            return False
        if after_one_s < max(call_s / 10, 1e-4):  # what ran was left by an earlier test
            return False
        # Some pools spin for longer now and then. A queue falls behind after every burst.
        for _ in range(_SIGHTINGS):
            for _ in range(_BACKLOG**2):
                yield from self._lap()
            if self._busy_s(threads, most_s=_LONGEST_S) < _BACKLOG * after_one_s:
                return False
        return True

    def _waits_through_a_backlog(self, threads: set[Path]) -> Generator[T, None, bool]:
        """A thread that waits for a device uses no CPU, but wakes for each piece of work."""
        so_far = activity(threads)[1] - sum(self._runs_before.get(p, 0) for p in threads)
        quiet_s = _QUIET_S if so_far > 2 * _LEAST_WAKINGS else _LONG_QUIET_S
        after_many = self._wakings(threads, quiet_s)
        if after_many is None:  # it polls
            _spinners.update(threads - _queues)
        if after_many is None or after_many < _LEAST_WAKINGS:
            return False
        yield from self._lap()
        after_one = self._wakings(threads, quiet_s)
        return after_one is not None and 0 < after_one <= after_many / _BACKLOG

    def _busy_s(self, threads: set[Path], most_s: float) -> float:
        """The CPU time that the threads use until they rest, or until that is `most_s`."""
        before_s, deadline = activity(threads)[0], time.monotonic() + 4 * _LONGEST_S
        used_s = 0.0
        while used_s < most_s and time.monotonic() < deadline:
            time.sleep(_STEP_S)
            previous_s, used_s = used_s, activity(threads)[0] - before_s
            if used_s - previous_s < _STEP_S / 10 and not running(threads):
                break
        return used_s

    def _wakings(self, threads: set[Path], quiet_s: float) -> int | None:
        """How often the threads wake until they stay asleep. None if they never do."""
        before = latest = activity(threads)[1]
        deadline = time.monotonic() + _LONGEST_S
        while time.monotonic() < deadline:
            time.sleep(quiet_s)
            previous, latest = latest, activity(threads)[1]
            if latest == previous and not running(threads):
                return latest - before
        return None


def _other_threads() -> set[Path]:
    own = str(threading.get_native_id())
    return {path for path in threads_of(os.getpid()) if path.name != own}


def _threads() -> set[str]:
    """Also those that compiled code started, where the system lists them."""
    if sys.platform == "linux":
        return set(os.listdir("/proc/self/task"))
    return {str(thread.ident) for thread in threading.enumerate()}
