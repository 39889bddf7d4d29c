"""A process and all that it has started."""

import os
import sys
from contextlib import suppress
from functools import cache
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
