"""Cleans up after a run, however it ends.

This file also runs as a process of its own, which outlives even a run that is killed outright.
"""

import os
import select
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from glob import glob
from pathlib import Path
from typing import Any

# How long an interrupted worker may take to tear its fixtures down.
TEARDOWN_S = 10
# Set to the scratch folder, it marks all that a build or a program has started.
MARK = "GPUPERF_COMMAND"


def signal_group(pid: int, *numbers: int) -> None:
    """To a process that leads a group, and to all that it started."""
    with suppress(OSError):
        for number in numbers:
            os.killpg(pid, number)


def marked(variable: str, value: object) -> Iterator[int]:
    """A daemon has left both its group and its parent, but not its environment."""
    for environ in map(Path, glob("/proc/[0-9]*/environ")):
        with suppress(OSError):
            if os.fsencode(f"{variable}={value}") in environ.read_bytes().split(b"\0"):
                yield int(environ.parent.name)


def kill_daemons(folder: Path) -> None:
    for pid in marked(MARK, folder):
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)


class Cleanup:
    """Owns a scratch folder, and the groups of processes that have an empty file in it."""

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
        )
        return folder

    def start(self, command: Any, **how: Any) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(command, start_new_session=True, **how)
        self.watch(process.pid)
        return process

    def watch(self, pid: int) -> None:
        (self.folder / f"{pid}.group").touch()

    def forget(self, pid: int, last_signal: int) -> None:
        """Its number may be reused."""
        signal_group(pid, last_signal)
        (self.folder / f"{pid}.group").unlink(missing_ok=True)

    def close(self) -> None:
        if vars(self).pop("folder", None):
            # Closing the pipe is not enough: a process that a test forked may hold it open.
            self._process.communicate(b"\n")


def _is_running(pid: int) -> bool:
    with suppress(OSError):  # it has ended
        return os.getpgid(pid) == pid
    return False


def _remove(folder: Path) -> None:
    """Some build tools make their folders read-only."""
    for parent, children, _ in os.walk(folder):
        for child in (os.path.join(parent, name) for name in children):
            if not os.path.islink(child):
                with suppress(OSError):
                    os.chmod(child, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def main(folder: Path, run_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a worker's own is interrupted along with it
    while os.getppid() == run_pid and not select.select([sys.stdin], [], [], 0.2)[0]:
        pass
    if groups := [int(file.stem) for file in folder.glob("*.group")]:  # the run was cancelled
        for pid in groups:
            signal_group(pid, signal.SIGINT, signal.SIGCONT)
        deadline = time.monotonic() + TEARDOWN_S
        while any(map(_is_running, groups)) and time.monotonic() < deadline:
            time.sleep(0.05)
        for pid in groups:
            signal_group(pid, signal.SIGKILL)
        kill_daemons(folder)
    _remove(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
