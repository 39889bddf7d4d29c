"""Runs a server's command, and ends all that it started, even if the test's process is killed.

It is a process of its own. On Linux it adopts the orphans, so a daemon stays in the test's
family, which is what gets paused and sampled. It lasts until the command fails or all have ended.
"""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

_POLL_S, _PARTING_S = 0.05, 5
_PR_SET_CHILD_SUBREAPER = 36
_CANNOT_RUN, _SIGNALLED = 127, 128


def _reap(statuses: dict[int, int]) -> bool:
    """Whether any child is left."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
        return True
    return False


def _end_all(group: int) -> None:
    """Only once they are gone is the device's memory free."""
    import psutil

    told, began = set[int](), time.monotonic()
    while (waited_s := time.monotonic() - began) < 2 * _PARTING_S and _reap({}):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if waited_s > _PARTING_S:
                    process.kill()
                elif process.pid not in told:
                    told.add(process.pid)
                    process.terminate()
                    process.resume()
        time.sleep(_POLL_S / 5)
    with suppress(OSError):  # where orphans are not adopted
        os.killpg(group, signal.SIGKILL)


def main(owner: str, packages: str, *command: str) -> int:
    sys.path.append(packages)
    signals, statuses = list[int](), dict[int, int]()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.append(received))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        server = subprocess.Popen(command, start_new_session=True)
    except OSError as error:
        print(f"gpu_server cannot run its command: {error}")
        return _CANNOT_RUN
    while _reap(statuses) and not (signals or statuses.get(server.pid)):
        if os.getppid() != int(owner):
            break
        time.sleep(_POLL_S)
    _end_all(server.pid)
    status = statuses.get(server.pid, 0)
    return status if status >= 0 else _SIGNALLED - status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
