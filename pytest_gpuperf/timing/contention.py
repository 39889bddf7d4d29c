"""What other jobs, a quota or a hypervisor did to a measurement. Only Linux has the counters."""

import os
import re
import resource
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import psutil

from .. import policy
from ..devices import cgroup
from ..devices.family import cpu_s, own_family, threads_of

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


class _Thread:
    def __init__(self, folder: Path) -> None:
        self.path = folder
        self._file = (folder / "schedstat").open("rb", buffering=0)
        self.ran_s = self.waited_s = 0.0
        self.read()

    def read(self) -> None:
        with suppress(OSError):  # the thread has ended
            ran_ns, waited_ns, _ = os.pread(self._file.fileno(), 100, 0).split()
            self.ran_s, self.waited_s = int(ran_ns) * 1e-9, int(waited_ns) * 1e-9

    def close(self) -> None:
        self._file.close()


class Contention:
    """Code can crowd itself out, so waiting counts only while other jobs take the CPU too."""

    def __init__(self, run_pid: int | None) -> None:
        """`run_pid` is the pytest run that started this process: its workers are no other jobs."""
        self._run_pid = run_pid
        self._own: _Thread | None = None
        self._helpers: list[_Thread] = []
        self._ran_before: dict[Path, float] = {}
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
            self._own = _Thread(Path("/proc/thread-self"))
        if self._own:
            self._workers = own_family()
            self._cores = os.sched_getaffinity(0)
            self._ran_before = self._run_times()
            self._reaped_before_s = reaped_s()
            self._began = self._cpu_times()

    def find_helpers(self) -> None:
        """Call it after the warm-up: the other threads that ran in it do part of the work."""
        if self._own:
            ran = {path: s - self._ran_before.get(path, 0) for path, s in self._run_times().items()}
            busiest = sorted(ran, key=ran.__getitem__, reverse=True)[:_MOST_HELPERS]
            for path in (path for path in busiest if ran[path] > 2 * WAKING_S):
                with suppress(OSError):
                    self._helpers.append(_Thread(path))
            self._polled = time.monotonic()

    @property
    def has_helpers(self) -> bool:
        return bool(self._helpers)

    @property
    def helper_paths(self) -> set[Path]:
        return {helper.path for helper in self._helpers}

    @property
    def ran_commands(self) -> bool:
        """Whether processes came and went, whose waiting no counter keeps."""
        return bool(self._own) and reaped_s() - self._reaped_before_s > 0.02

    def waited_s(self) -> float:
        """How long this thread has been ready to run, and had no core."""
        if self._own is None:
            return 0.0
        self._own.read()
        sleeps = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
        now = self._own.waited_s, time.monotonic() - time.thread_time(), sleeps
        queued_s, off_core_s, slept = (b - a for a, b in zip(self._last, now, strict=True))
        self._last = now
        # The scheduler does not count stolen time. Unless the thread slept, any gap is a wait.
        self._waited_s += queued_s if slept else max(queued_s, off_core_s)
        return self._waited_s

    def poll_helpers(self) -> None:
        """A wait is counted only when it ends, so it may reach back over several laps."""
        previous, self._polled = self._polled, time.monotonic()
        for helper in self._helpers:
            ran_s, waited_s = helper.ran_s, helper.waited_s
            helper.read()
            ran_s, waited_s = helper.ran_s - ran_s, helper.waited_s - waited_s
            if waited_s > 4 * WAKING_S:  # it ended before the running that followed it
                self._stalls.append((previous - waited_s, self._polled - ran_s))

    def await_helpers(self) -> None:
        """Let a helper that is waiting at this moment get a core, so that its wait is counted."""
        if self._helpers:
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
        for thread in filter(None, [self._own, *self._helpers]):
            thread.close()
        self._own, self._helpers = None, []

    def _cpu_times(self) -> _Times:
        cores, quota = _rows_of(self._cores), cgroup.quota()
        used_s = cpu_s(self._run_pid or os.getpid())
        return _Times(
            wall_s=time.monotonic(),
            idle_s=fmean(times.idle + times.iowait for times in cores),
            stolen_s=fmean(getattr(times, "steal", 0) for times in cores),
            used_s=used_s / len(cores),
            throttled_s=quota.throttled_s() if quota else 0.0,
        )

    def _run_times(self) -> dict[Path, float]:
        """Of every other thread of this process and its children."""
        own = str(threading.get_native_id())
        threads = (path for process in self._workers for path in threads_of(process.pid))
        return {path: activity([path])[0] for path in threads if path.name != own}


def _rows_of(cores: set[int]) -> list[Any]:
    """Offline cores have no row. LXCFS gives only a container's own, and numbers them anew."""
    numbers = re.findall(r"^cpu(\d+)", _STAT.read_text(), re.MULTILINE)
    rows = psutil.cpu_times(percpu=True)
    by_number = dict(zip(map(int, numbers), rows, strict=False))
    return [by_number[core] for core in cores] if cores <= by_number.keys() else rows


def activity(threads: Iterable[Path]) -> tuple[float, int]:
    """The CPU time of some threads so far, and how often they have been given a core."""
    ran_ns = runs = 0
    for path in threads:
        with suppress(OSError):  # it has ended
            figures = (path / "schedstat").read_bytes().split()
            ran_ns, runs = ran_ns + int(figures[0]), runs + int(figures[2])
    return ran_ns * 1e-9, runs


def running(threads: Iterable[Path]) -> set[Path]:
    """Those that are on a core, or are waiting for one."""
    found = set()
    for path in threads:
        with suppress(OSError):
            if (path / "stat").read_bytes().rpartition(b") ")[2].startswith(b"R"):
                found.add(path)
    return found


def move_to_next_core() -> None:
    """A virtual core can be slow for seconds on end, from a neighbour that no counter shows."""
    if sys.platform == "linux":
        with suppress(OSError):
            allowed, current = os.sched_getaffinity(0), psutil.Process().cpu_num()
            later = min((core for core in allowed if core > current), default=min(allowed))
            move_to(later)


def move_to(core: int) -> None:
    """Without pinning, which the threads and programs that the test starts would inherit."""
    if core in (allowed := os.sched_getaffinity(0)):
        os.sched_setaffinity(0, {core})
        os.sched_setaffinity(0, allowed)  # the thread stays where it now is


def reaped_s() -> float:
    """The CPU time of the child processes that have ended."""
    times = os.times()
    return times.children_user + times.children_system
