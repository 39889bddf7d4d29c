"""Running a build or a program to its end, unless it hangs."""

import math
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..devices.family import cpu_s
from ..errors import as_log
from ..formats.files import tail
from ..units import timeout
from .cleanup import MARK, Cleanup, kill_daemons

# In timeouts: what prints or computes for ever must end too.
_LONGEST_BUILD = 10
POLL_S = 0.1
# Of one core: what uses less is only waiting.
IDLE_SHARE = 0.05


def run(
    command: str | Sequence[Any],
    cleanup: Cleanup,
    log: Path,
    timeout_s: float,
    has_advanced: Callable[[int], bool],
    *,
    env: Mapping[str, str],
    longest_s: float = math.inf,
    **how: Any,
) -> str:
    """What went wrong, if anything. `has_advanced` gets its pid, and starts the timeout anew."""
    with log.open("wb") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = cleanup.start(command, env={**env, MARK: str(cleanup.folder)}, **streams, **how)
    began = advanced_at = time.monotonic()
    failure = ""
    try:
        while not failure and status_within(process, POLL_S) is None:
            now = time.monotonic()
            advanced_at = now if has_advanced(process.pid) else advanced_at
            if now > min(advanced_at + timeout_s, began + longest_s):
                failure = f"hung for {timeout(longest_s if now > began + longest_s else timeout_s)}"
    finally:
        if process.poll() is None:
            kill_daemons(cleanup.folder)
        cleanup.forget(process.pid, signal.SIGKILL)
        status = process.wait()
    if status and not failure:
        failure = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    return failure and failure + as_log(tail(log).decode(errors="replace"))


def status_within(process: subprocess.Popen[bytes], wait_s: float) -> int | None:
    """None unless it has ended, or does within that time."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(wait_s)
    return process.returncode


def run_shell(
    command: str, folder: Path, environ: Mapping[str, str], timeout_s: float, cleanup: Cleanup
) -> str:
    """What went wrong, if anything. A long build is alive while it prints or computes."""
    log, printed, used_s = cleanup.folder / "shell.log", 0, 0.0

    def is_alive(pid: int) -> bool:
        nonlocal printed, used_s
        size, now_s = log.stat().st_size, cpu_s(pid)
        if has_worked := size > printed or abs(now_s - used_s) > IDLE_SHARE * timeout_s:
            printed, used_s = size, now_s
        return has_worked

    how: dict[str, Any] = {"shell": True, "cwd": folder, "longest_s": _LONGEST_BUILD * timeout_s}
    return run(command, cleanup, log, timeout_s, is_alive, env=environ, **how)
