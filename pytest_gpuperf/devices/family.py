"""A process and all that it has started."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import psutil

_BOOTSTRAP = os.path.join("pytest_gpuperf", "processes", "bootstrap.py")
_process = cache(psutil.Process)


def family(pid: int) -> list[psutil.Process]:
    """psutil reads every process of the machine for this, which is too slow to do between turns."""
    found = []
    with suppress(psutil.Error, OSError):
        found = [process := psutil.Process(pid)]
        lists = list(Path(f"/proc/{pid}/task").glob("*/children"))
        if not lists:
            return found + process.children(recursive=True)
        for file in lists:
            with suppress(OSError):  # that thread has ended
                found += [
                    each for child in file.read_bytes().split() for each in family(int(child))
                ]
    return found


def cpu_s(pid: int) -> float:
    """The CPU time of its family so far, with that of the children which have ended."""
    used_s = 0.0
    for process in family(pid):
        with suppress(psutil.Error):
            used_s += sum(process.cpu_times()[:4])
    return used_s


def own_family() -> list[psutil.Process]:
    """Without the fresh processes that the gate itself has started, which are no test's."""
    if sys.platform == "linux" and not _has_children():
        return [_process(os.getpid())]
    every, fresh = family(os.getpid()), set()
    for process in every[1:]:
        with suppress(psutil.Error):
            if any(word.endswith(_BOOTSTRAP) for word in process.cmdline()):
                fresh.update(family(process.pid))
    return [process for process in every if process not in fresh]


def _has_children() -> bool:
    """One call, which reaps none of them, where `family` reads a file for each thread."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def listening_ports(processes: Iterable[psutil.Process]) -> set[int]:
    ports: set[int] = set()
    for process in processes:
        with suppress(psutil.Error, OSError):
            if sys.platform != "linux":
                ports |= _ports_of.__wrapped__(process, frozenset())
            elif sockets := _sockets_of(process.pid):
                ports |= _ports_of(process, sockets)
    return ports


def _sockets_of(pid: int) -> frozenset[str]:
    targets = []
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        with suppress(OSError):  # it has been closed
            targets.append(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    return frozenset(target for target in targets if target.startswith("socket:"))


@lru_cache
def _ports_of(process: psutil.Process, _sockets: frozenset[str]) -> set[int]:
    """The system's table takes many milliseconds to read, so that waits for other sockets."""
    return {c.laddr.port for c in process.net_connections("tcp") if c.status == "LISTEN"}
