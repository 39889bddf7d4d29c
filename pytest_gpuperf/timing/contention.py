"""What other jobs, a quota or a hypervisor did to a measurement. Only Linux has the counters."""

import os
import re
import resource
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from io import FileIO
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import psutil

from .. import policy
from ..devices import cgroup
from ..devices.family import cpu_s, own_family

# CPU times move in steps of 10 ms, so a shorter span says nothing.
_SHORTEST_SPAN_S = 0.05
# Waking a thread takes about this long even on an idle machine.
WAKING_S = 50e-6
_MOST_HELPERS = 8
_STAT = Path("/proc/stat")


class _Times(NamedTuple):
    """The cores' figures are those of an average one."""

    wall_s: float
    idle_s: float
    stolen_s: float
    # Of this run's processes.
    used_s: float
    throttled_s: float


class Counters(NamedTuple):
    """A thread's time on a core, its time waiting for one, and how often it has been given one."""

    ran_s: float
    waited_s: float
    runs: int


class Contention:
    """Code can crowd itself out, so waiting counts only while other jobs take the CPU too."""

    def __init__(self, run_pid: int | None) -> None:
        """`run_pid` is the pytest run that started this process: its workers are no other jobs."""
        self._run_pid = run_pid
        self._own: FileIO | None = None
        # The other threads that do part of the work, as they were last read.
        self.helpers: dict[str, Counters] = {}
        # When a helper may have been kept waiting.
        self._stalls: list[tuple[float, float]] = []
        self._polled = 0.0
        self._waited_s, self._last = 0.0, (0.0, 0.0, -1)
        # Who took the CPU, once `load` has found that someone did.
        self.taker = "other jobs"
        # Whether the code's own threads ran into a quota, which is no excuse.
        self.exceeds_quota = False

    def start(self) -> None:
        """Call it before the warm-up."""
        self.close()
        with suppress(OSError):
            self._own = FileIO("/proc/thread-self/schedstat")
        if self._own:
            self._pids = [process.pid for process in own_family()]
            self._cores = os.sched_getaffinity(0)
            self._ran_before = {t: counters(t).ran_s for t in other_threads(self._pids)}
            self._reaped_before_s = _reaped_s()
            self._began = self._cpu_times()

    def find_helpers(self) -> None:
        """Call it after the warm-up: the other threads that ran in it do part of the work."""
        if self._own:
            now = {thread: counters(thread) for thread in other_threads(self._pids)}
            ran = {thread: now[thread].ran_s - self._ran_before.get(thread, 0) for thread in now}
            busiest = sorted(ran, key=ran.__getitem__, reverse=True)[:_MOST_HELPERS]
            self.helpers = {thread: now[thread] for thread in busiest if ran[thread] > 2 * WAKING_S}
            self._polled = time.monotonic()

    @property
    def has_helpers(self) -> bool:
        return bool(self.helpers)

    @property
    def ran_commands(self) -> bool:
        """Whether processes came and went, whose waiting no counter keeps."""
        return bool(self._own) and _reaped_s() - self._reaped_before_s > 0.02

    def waited_s(self) -> float:
        """How long this thread has been ready to run, and had no core."""
        if self._own is None:
            return 0.0
        queued_ns = int(os.pread(self._own.fileno(), 100, 0).split()[1])
        sleeps = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
        now = queued_ns * 1e-9, time.monotonic() - time.thread_time(), sleeps
        queued_s, off_core_s, slept = (b - a for a, b in zip(self._last, now, strict=True))
        self._last = now
        # The scheduler does not count stolen time. Unless the thread slept, any gap is a wait.
        self._waited_s += queued_s if slept else max(queued_s, off_core_s)
        return self._waited_s

    def poll_helpers(self) -> None:
        """A wait is counted only when it ends, so it may reach back over several laps."""
        previous, self._polled = self._polled, time.monotonic()
        for thread, before in self.helpers.items():
            now = self.helpers[thread] = counters(thread)
            ran_s, waited_s = now.ran_s - before.ran_s, now.waited_s - before.waited_s
            if waited_s > 4 * WAKING_S:  # it ended before the running that followed it
                self._stalls.append((previous - waited_s, self._polled - ran_s))

    def await_helpers(self) -> None:
        """Let a helper that is waiting at this moment get a core, so that its wait is counted."""
        if self.helpers:
            time.sleep(0.03)
            self.poll_helpers()

    def helpers_waited(self, began: float, ended: float) -> bool:
        """Whether one may have, for more than a moment of that span."""
        return any(min(end, ended) - max(start, began) > WAKING_S for start, end in self._stalls)

    def load(self) -> float:
        """The share of the CPU that we were denied since the start, if it matters."""
        if self._own is None:
            return 0.0
        since = _Times(*(b - a for a, b in zip(self._began, self._cpu_times(), strict=True)))
        if since.wall_s < _SHORTEST_SPAN_S:
            return 0.0
        of_jobs = 1 - (since.idle_s + since.stolen_s + since.used_s) / since.wall_s
        of_host = since.stolen_s / max(since.wall_s - since.idle_s, _SHORTEST_SPAN_S)
        of_quota = since.throttled_s / since.wall_s
        if self.has_helpers:
            self.exceeds_quota, of_quota = of_quota >= policy.LOSS_THAT_MATTERS, 0.0
        for taker, share, least in (
            ("other jobs", of_jobs, policy.LOAD_THAT_MATTERS),
            ("the container's quota", of_quota, policy.LOSS_THAT_MATTERS),
            ("other virtual machines", of_host, policy.LOSS_THAT_MATTERS),
        ):
            if share >= least:
                self.taker = taker
                return min(share, 1)
        return 0.0

    def close(self) -> None:
        if self._own:
            self._own.close()
        self._own, self.helpers = None, {}

    def _cpu_times(self) -> _Times:
        # Offline cores have no row. LXCFS gives only a container's own, and numbers them anew.
        numbers = map(int, re.findall(r"^cpu(\d+)", _STAT.read_text(), re.MULTILINE))
        cores, quota = psutil.cpu_times(percpu=True), cgroup.quota()
        if self._cores <= (by_number := dict(zip(numbers, cores, strict=False))).keys():
            cores = [by_number[core] for core in self._cores]
        used_s = cpu_s(self._run_pid or os.getpid())
        return _Times(
            wall_s=time.monotonic(),
            idle_s=fmean(times.idle + times.iowait for times in cores),
            stolen_s=fmean(getattr(times, "steal", 0) for times in cores),
            used_s=used_s / len(cores),
            throttled_s=quota.throttled_s() if quota else 0.0,
        )


def other_threads(pids: Iterable[int]) -> set[str]:
    """Each one's folder in /proc, apart from this thread's."""
    found, own = set(), str(threading.get_native_id())
    for folder in (f"/proc/{pid}/task" for pid in pids):
        with suppress(OSError):  # it has ended
            found |= {f"{folder}/{name}" for name in os.listdir(folder) if name != own}
    return found


def counters(thread: str) -> Counters:
    ran_ns, waited_ns, runs = map(int, _read(f"{thread}/schedstat").split() or (0, 0, 0))
    return Counters(ran_ns * 1e-9, waited_ns * 1e-9, runs)


def is_running(thread: str) -> bool:
    """Whether it is on a core, or is waiting for one."""
    return _read(f"{thread}/stat").rpartition(b") ")[2].startswith(b"R")


def _read(path: str) -> bytes:
    """Empty if the thread has ended. Every timer does this, and a buffered file is far slower."""
    with suppress(OSError), FileIO(path) as file:
        return file.read(1000)
    return b""


def move_to_next_core() -> None:
    """A virtual core can be slow for seconds on end, from a neighbour that no counter shows."""
    if sys.platform == "linux":
        with suppress(OSError):
            allowed, current = os.sched_getaffinity(0), psutil.Process().cpu_num()
            move_to(min((core for core in allowed if core > current), default=min(allowed)))


def move_to(core: int) -> None:
    """Without pinning, which the threads and programs that the test starts would inherit."""
    if core in (allowed := os.sched_getaffinity(0)):
        os.sched_setaffinity(0, {core})
        os.sched_setaffinity(0, allowed)  # the thread stays where it now is


def _reaped_s() -> float:
    """The CPU time of the child processes that have ended."""
    times = os.times()
    return times.children_user + times.children_system
