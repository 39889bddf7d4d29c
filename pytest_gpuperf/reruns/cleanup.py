"""Cleans up after a run, however it ends.

This file also runs as a process of its own, which waits for its input to close. That happens
even when the run is killed outright, which no `finally` block would survive.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path


def kill_group(pid: int) -> None:
    """Kill a process that was started as the leader of a session, and all that it started."""
    with suppress(OSError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
        else:
            os.killpg(pid, signal.SIGKILL)


class Cleanup:
    """Owns a scratch folder, and the processes that it is told of."""

    @cached_property
    def folder(self) -> Path:
        """Made on first use, so that a clean run pays nothing."""
        folder = Path(tempfile.mkdtemp(prefix="gpuperf-")).resolve()
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, str(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            bufsize=0,
        )
        return folder

    def watch(self, pid: int) -> None:
        self._tell(pid)

    def kill(self, pid: int) -> None:
        kill_group(pid)
        self._tell(-pid)  # the number may be reused

    def _tell(self, number: int) -> None:
        assert self._process.stdin
        self._process.stdin.write(b"%d\n" % number)

    def close(self) -> None:
        if vars(self).pop("folder", None):
            self._process.communicate()


def main() -> None:
    watched: set[int] = set()
    for number in map(int, sys.stdin):
        watched = watched | {number} if number > 0 else watched - {-number}
    for pid in watched:
        kill_group(pid)
    shutil.rmtree(sys.argv[1], ignore_errors=True)


if __name__ == "__main__":
    main()
