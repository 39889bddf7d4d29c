"""Cleans up after a run, however it ends.

This file also runs as a process of its own, which outlives even a run that is killed outright.
"""

import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import cached_property
from glob import glob
from pathlib import Path

# How long an interrupted worker may take to tear its fixtures down.
TEARDOWN_S = 10
# Set to the scratch folder, it marks all that a build or a program has started.
MARK = "GPUPERF_COMMAND"


def signal_group(pid: int, *numbers: int) -> None:
    """To a process that leads a group, and to all that it started."""
    with suppress(OSError):
        for number in numbers:
            os.killpg(pid, number)


def interrupt_group(pid: int) -> None:
    """As Ctrl-C would."""
    signal_group(pid, signal.SIGINT, signal.SIGCONT)


def kill_daemons(folder: Path | str) -> None:
    """They have left both their group and their parent, but not their environment."""
    for environ in map(Path, glob("/proc/[0-9]*/environ")):
        with suppress(OSError):
            if os.fsencode(f"{MARK}={folder}") in environ.read_bytes().split(b"\0"):
                os.kill(int(environ.parent.name), signal.SIGKILL)


class Cleanup:
    """Owns a scratch folder, and the processes that it is told of."""

    @cached_property
    def folder(self) -> Path:
        """Made on first use, so that a clean run pays nothing."""
        folder = Path(tempfile.mkdtemp(prefix="gpuperf-")).resolve()
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, folder, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            bufsize=0,
        )
        return folder

    def watch(self, pid: int) -> None:
        self._tell(pid)

    def forget(self, pid: int) -> None:
        """Its number may be reused."""
        self._tell(-pid)

    def kill(self, pid: int) -> None:
        signal_group(pid, signal.SIGKILL)
        self.forget(pid)

    def _tell(self, number: int) -> None:
        assert self._process.stdin
        with suppress(OSError):  # like any process, it may have been killed
            self._process.stdin.write(b"%d\n" % number)

    def close(self) -> None:
        if vars(self).pop("folder", None):
            # Closing the pipe is not enough: a process that a test forked may hold it open.
            self._process.communicate(b"0\n")


def _listen(watched: set[int]) -> None:
    for number in map(int, sys.stdin):
        if number == 0:
            return
        if number > 0:
            watched.add(number)
        else:
            watched.discard(-number)


def _is_running(pid: int) -> bool:
    try:
        return os.getpgid(pid) == pid
    except OSError:  # it has ended
        return False


def _remove(folder: str) -> None:
    """Some build tools make their folders read-only."""
    for parent, children, _ in os.walk(folder):
        for child in (os.path.join(parent, name) for name in children):
            if not os.path.islink(child):
                with suppress(OSError):
                    os.chmod(child, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a worker's own is interrupted along with it
    folder, run_pid, watched = sys.argv[1], int(sys.argv[2]), set[int]()
    listener = threading.Thread(target=_listen, args=[watched], daemon=True)
    listener.start()
    while listener.is_alive() and os.getppid() == run_pid:
        listener.join(0.2)
    listener.join(1)  # a run that died early has left numbers in the pipe
    for pid in list(watched):
        interrupt_group(pid)
    deadline = time.monotonic() + TEARDOWN_S
    while any(map(_is_running, list(watched))) and time.monotonic() < deadline:
        time.sleep(0.05)
    for pid in list(watched):
        signal_group(pid, signal.SIGKILL)
    if watched:  # the run was cancelled
        kill_daemons(folder)
    _remove(folder)
    os._exit(0)  # the listener may still be blocked in a read


if __name__ == "__main__":
    main()
