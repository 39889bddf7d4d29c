"""A worker: a fresh pytest process that runs tests on command, for one round only."""

import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Self

import psutil
from msgspec.structs import replace

from ..errors import GpuperfError
from ..units import seconds
from . import bootstrap, messages
from .cleanup import TEARDOWN_S, Cleanup, interrupt_group, kill_group
from .messages import Collected, Command, Finished, Launch, Reply, RunTest

_EXIT_WAIT_S = 30
_POLL_S, _IDLE_WINDOW_S, _IDLE_SHARE = 0.1, 2, 0.05
AT_ONCE = (
    "Two processes run the tests at once here, the old code and the new. So both must fit in the "
    "device's memory, and a fixture cannot hold a fixed port, lock or path. Give each process its "
    "own (port 0, tmp_path_factory)."
)


class WorkerLost(Exception):
    """The process crashed or hung."""


class WorkerBlocked(GpuperfError):
    """The process waits, while another holds the same fixtures."""


class _Process:
    def __init__(self, launch: Launch, cleanup: Cleanup) -> None:
        self._cleanup, self._timeout_s = cleanup, launch.timeout_s
        self._folder = Path(tempfile.mkdtemp(dir=cleanup.folder))
        message = replace(launch, environ={}, scratch=str(self._folder), run_pid=os.getpid())
        (self._folder / "launch").write_bytes(messages.encode(message))
        python = [sys.executable, "-P", *["-O"] * sys.flags.optimize]
        with (self._folder / "output").open("wb") as output:
            self._process = subprocess.Popen(
                [*python, bootstrap.__file__, self._folder / "launch"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                cwd=launch.cwd,
                env=launch.environ,
                start_new_session=True,
            )
        cleanup.watch(self._process.pid)
        self.handle = psutil.Process(self._process.pid)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()
        self.alive = True

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line)

    def send(self, line: bytes) -> None:
        assert self._process.stdin
        self.pause(False)
        with suppress(OSError):  # a dead process is noticed when its reply is due
            self._process.stdin.write(line)
            self._process.stdin.flush()

    def receive(self, extra_s: float = 0.0, blocked_after_s: float | None = None) -> Reply:
        patience_s, began = self._timeout_s + extra_s, time.monotonic()
        while (waited_s := time.monotonic() - began) < patience_s:
            status = self._process.poll()
            with suppress(queue.Empty):
                line = self._lines.get(timeout=_POLL_S)
                if line.startswith(b'{"type"'):  # the interpreter may print as it starts
                    return messages.decode_reply(line)
                continue
            if status is not None:
                raise self._lost(f"crashed with exit status {status}")
            if blocked_after_s is not None and waited_s > blocked_after_s and self._is_idle():
                raise WorkerBlocked(f"a fresh process has stood waiting for {seconds(waited_s)}")
        raise self._lost(f"hung for {seconds(patience_s)} (the ini key gpuperf_timeout sets this)")

    def cpu_s(self) -> float:
        with suppress(psutil.Error):
            family = [self.handle, *self.handle.children(recursive=True)]
            return float(sum(sum(process.cpu_times()[:4]) for process in family))
        return 0.0

    def _is_idle(self) -> bool:
        before_s = self.cpu_s()
        time.sleep(_IDLE_WINDOW_S)
        return self._lines.empty() and 0 <= self.cpu_s() - before_s < _IDLE_SHARE * _IDLE_WINDOW_S

    def pause(self, paused: bool = True) -> None:
        """A paused process has no thread pool spinning through the other side's turn."""
        with suppress(psutil.Error):
            if paused:
                self.handle.suspend()
            else:
                self.handle.resume()

    def _lost(self, what: str) -> WorkerLost:
        self._kill()
        output = (self._folder / "output").read_text(errors="replace").strip().splitlines()
        # Of a fatal error, the start names the place; of anything else, the end does.
        fatal = [i for i, line in enumerate(output) if "Fatal Python error" in line]
        excerpt = output[fatal[0] :][:8] if fatal else output[-12:]
        return WorkerLost("\n".join([what, *excerpt]))

    def _kill(self) -> None:
        if self.alive:
            self.alive = False
            self._cleanup.kill(self._process.pid)
            self._process.wait()
            assert self._process.stdin
            with suppress(OSError):
                self._process.stdin.close()

    def close(self, *, interrupt: bool) -> None:
        """Either way, the process has some time to tear its fixtures down."""
        try:
            if self.alive:
                if interrupt:
                    interrupt_group(self._process.pid)
                # Even then: another thread may take the signal, and leave the main one reading.
                self.send(b"\n")
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(TEARDOWN_S if interrupt else _EXIT_WAIT_S)
        finally:
            self._kill()


class Worker:
    """Runs a list of tests in order in one process, or in another if that one is lost."""

    def __init__(self, launch: Launch, cleanup: Cleanup, plan: Sequence[str]) -> None:
        self._launch, self._cleanup, self._plan = launch, cleanup, plan
        self._process = _Process(launch, cleanup)
        self._collected: Collected | WorkerLost | None = None
        self._next: dict[str, str] = {}
        self.addresses: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._process.close(interrupt=kind is not None)

    def collected(self) -> Collected:
        """Wait until the process is ready. One that cannot start is not started again."""
        if self._collected is None:
            try:
                reply = self._process.receive()
                assert isinstance(reply, Collected)
                self._collected, self.addresses = reply, set(reply.addresses)
                self._next = dict(pairwise(at for at in self._plan if at in self.addresses))
            except WorkerLost as lost:
                self._collected = lost
        if isinstance(self._collected, WorkerLost):
            raise self._collected
        return self._collected

    def start(self, command: RunTest, extra_s: float, expected_s: float | None = None) -> Reply:
        """Give `expected_s`, the time to its first reply, if another process holds its fixtures."""
        try:
            if not self._process.alive and isinstance(self._collected, Collected):
                self._process, self._collected = _Process(self._launch, self._cleanup), None
            collected = self.collected()
        except WorkerLost as lost:
            return self._failure(str(lost))
        if command.address not in self.addresses:
            cause = collected.why_missing(command.address) or "are its parameters repeatable?"
            return self._failure(f"did not collect this test: {cause}")
        command.then = self._next.get(command.address)
        try:
            reply = self.ask(command, extra_s, None if expected_s is None else 3 + 3 * expected_s)
        except WorkerBlocked as blocked:
            self._process.close(interrupt=True)
            raise WorkerBlocked(f"{command.address}: {blocked}. {AT_ONCE}") from None
        if isinstance(reply, Finished) and reply.status == "failed":
            may_collide = expected_s is not None and reply.may_be_collision
            return self._failure(reply.message + (f"\n{AT_ONCE}" if may_collide else ""), reply)
        return reply

    def _failure(self, message: str, finished: Finished | None = None) -> Finished:
        hint = f"\n{self._launch.failure_hint}" if self._launch.failure_hint else ""
        return replace(finished or Finished("failed"), message=message + hint)

    def ask(self, command: Command, extra_s: float, blocked_after_s: float | None = None) -> Reply:
        self._process.send(messages.encode(command))
        try:
            return self._process.receive(extra_s, blocked_after_s)
        except WorkerLost as lost:
            return Finished("failed", str(lost))

    def run(self, command: RunTest, extra_s: float, expected_s: float | None = None) -> Finished:
        """Run a test that takes no turns."""
        finished = self.start(command, extra_s, expected_s)
        assert isinstance(finished, Finished)
        return finished

    def pause(self) -> None:
        self._process.pause()

    def cpu_s(self) -> float:
        return self._process.cpu_s()

    def signal(self, number: int) -> None:
        with suppress(psutil.Error):
            self._process.handle.send_signal(number)

    def kill(self) -> None:
        """From any thread. The one that waits for its reply then learns that it has crashed."""
        kill_group(self._process.handle.pid)

    def dismiss(self) -> None:
        """Tell the process to end, without waiting for that."""
        self._process.send(b"\n")
