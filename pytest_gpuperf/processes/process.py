"""The one place that starts processes: a side's, builds and programs. Any may die at any moment."""

import math
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from ..devices.family import cpu_s, family
from ..errors import as_log
from ..formats.files import tail
from ..units import timeout
from . import bootstrap, messages
from .cleanup import MARK, TEARDOWN_S, Cleanup, interrupt_group, kill_daemons, signal_group
from .messages import Launch, Reply

_EXIT_WAIT_S = 30
# In timeouts: what prints or computes for ever must end too.
_LONGEST_BUILD = 10
_POLL_S, _IDLE_WINDOW_S, _IDLE_SHARE = 0.1, 2, 0.05


class Lost(Exception):
    """The process crashed or hung."""

    def __init__(self, text: str, status: int | None) -> None:
        super().__init__(text)
        # As the system does when memory runs out.
        self.was_killed = status == -signal.SIGKILL


class Blocked(Exception):
    """The process stands waiting, perhaps for something that another one holds."""


def start(command: str | Sequence[Any], cleanup: Cleanup, **how: Any) -> subprocess.Popen[bytes]:
    process = subprocess.Popen(command, start_new_session=True, **how)
    cleanup.watch(process.pid)
    return process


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
        process = start(command, cleanup, env={**env, MARK: str(cleanup.folder)}, **streams, **how)
    began = advanced_at = time.monotonic()
    failure = ""
    try:
        while not failure and not _ends_soon(process):
            now = time.monotonic()
            advanced_at = now if has_advanced(process.pid) else advanced_at
            if now > min(advanced_at + timeout_s, began + longest_s):
                failure = _hung(longest_s if now > began + longest_s else timeout_s)
    finally:
        if process.poll() is None:
            kill_daemons(cleanup.folder)
        cleanup.kill(process.pid)
        status = process.wait()
    if status and not failure:
        failure = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    return failure and failure + as_log(tail(log).decode(errors="replace"))


def _ends_soon(process: subprocess.Popen[bytes]) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(_POLL_S)
    return process.returncode is not None


def run_shell(
    command: str, folder: Path, environ: Mapping[str, str], timeout_s: float, cleanup: Cleanup
) -> str:
    """What went wrong, if anything. A long build is alive while it prints or computes."""
    log, printed, used_s = cleanup.folder / "shell.log", 0, 0.0

    def is_alive(pid: int) -> bool:
        nonlocal printed, used_s
        size, now_s = log.stat().st_size, cpu_s(pid)
        if has_worked := size > printed or abs(now_s - used_s) > _IDLE_SHARE * timeout_s:
            printed, used_s = size, now_s
        return has_worked

    how: dict[str, Any] = {"shell": True, "cwd": folder, "longest_s": _LONGEST_BUILD * timeout_s}
    return run(command, cleanup, log, timeout_s, is_alive, env=environ, **how)


def _hung(waited_s: float) -> str:
    return f"hung for {timeout(waited_s)}"


class Process:
    """A fresh pytest, and all that it starts."""

    def __init__(self, launch: Launch, cleanup: Cleanup) -> None:
        self._cleanup, self._timeout_s = cleanup, launch.timeout_s
        self._folder = Path(tempfile.mkdtemp(dir=cleanup.folder, prefix=""))
        message = replace(launch, environ={}, scratch=str(self._folder), run_pid=os.getpid())
        (self._folder / "launch").write_bytes(messages.encode(message))
        python = [sys.executable, "-P", *["-O"] * sys.flags.optimize]
        with (self._folder / "output").open("wb") as output:
            streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": output}
            command = [*python, bootstrap.__file__, self._folder / "launch"]
            self._popen = start(command, cleanup, cwd=launch.cwd, env=launch.environ, **streams)
        self.pid, self.alive = self._popen.pid, True
        # The groups that its children have made for themselves, as servers do.
        self._other_groups: set[int] = set()
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self._popen.stdout
        with self._popen.stdout as lines:
            for line in lines:
                self._lines.put(line)

    def send(self, line: bytes) -> None:
        """A dead process is noticed when its reply is due."""
        assert self._popen.stdin
        if self.alive:
            self._signal_all(signal.SIGCONT)
            with suppress(OSError):
                self._popen.stdin.write(line)
                self._popen.stdin.flush()

    def receive(self, extra_s: float = 0.0, blocked_after_s: float | None = None) -> Reply:
        patience_s, began = self._timeout_s + extra_s, time.monotonic()
        while (waited_s := time.monotonic() - began) < patience_s:
            status = self._popen.poll()
            with suppress(queue.Empty):
                line = self._lines.get(timeout=_POLL_S)
                # The interpreter may print as it starts, and a death may cut a reply short.
                if line.startswith(b'{"type"') and line.endswith(b"\n"):
                    return cast(Reply, messages.decode(line, Reply))
                continue
            if status is not None:
                raise self._lost(f"crashed with exit status {status}", status)
            if blocked_after_s is not None and waited_s > blocked_after_s and self._is_idle():
                raise Blocked
        raise self._lost(_hung(patience_s))

    def cpu_s(self) -> float:
        return cpu_s(self.pid)

    def _is_idle(self) -> bool:
        before_s = self.cpu_s()
        time.sleep(_IDLE_WINDOW_S)
        return self._lines.empty() and 0 <= self.cpu_s() - before_s < _IDLE_SHARE * _IDLE_WINDOW_S

    def pause(self, *, anew: bool) -> None:
        """So that nothing of it spins through another's turn. `anew` looks for its children."""
        if not self.alive:
            return
        if anew:
            groups = set()
            for process in family(self.pid):
                with suppress(OSError):
                    groups.add(os.getpgid(process.pid))
            self._follow(groups - {self.pid, os.getpgrp()})
        self._signal_all(signal.SIGSTOP)

    def _follow(self, groups: set[int]) -> None:
        """What may be left paused must be known to the cleanup."""
        for group in groups - self._other_groups:
            self._cleanup.watch(group)
        for group in self._other_groups - groups:
            signal_group(group, signal.SIGCONT)
            self._cleanup.forget(group)
        self._other_groups = groups

    def _signal_all(self, number: int) -> None:
        for group in (self.pid, *self._other_groups):
            signal_group(group, number)

    def _lost(self, what: str, status: int | None = None) -> Lost:
        self._kill()
        output = (self._folder / "output").read_text(errors="replace").strip().splitlines()
        # Of a fatal error, the start names the place; of anything else, the end does.
        fatal = [i for i, line in enumerate(output) if "Fatal Python error" in line]
        excerpt = output[fatal[0] :][:8] if fatal else output[-12:]
        return Lost(what + as_log("\n".join(excerpt)), status)

    def _kill(self) -> None:
        if self.alive:
            self.alive = False
            self._follow(set())
            self._cleanup.kill(self.pid)
            self._popen.wait()
            assert self._popen.stdin
            with suppress(OSError):
                self._popen.stdin.close()

    def dismiss(self, *, interrupt: bool) -> None:
        """Tell it to tear its fixtures down and end, without waiting for that."""
        if self.alive and interrupt:
            interrupt_group(self.pid)
        # Even then: another thread may take the signal, and leave the main one reading.
        self.send(b"\n")

    def close(self, *, interrupted: bool) -> None:
        try:
            with suppress(subprocess.TimeoutExpired):
                self._popen.wait(TEARDOWN_S if interrupted else _EXIT_WAIT_S)
        finally:
            self._kill()
