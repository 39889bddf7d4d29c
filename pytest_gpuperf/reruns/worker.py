"""A fresh pytest process that runs tests on command."""

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import msgspec
import psutil

from ..units import seconds
from . import bootstrap
from .cleanup import Cleanup
from .messages import Collected, Command, Finished, Reply, RunTest

_EXIT_WAIT_S = 30


@dataclass(frozen=True)
class Launch:
    """How this pytest was started, so that another can be started the same way."""

    args: list[str]
    cwd: Path
    sys_path: list[str]
    environ: dict[str, str]
    anchor: Path
    timeout_s: float
    # For the old side: the working tree, the old tree, and where its build installs.
    old: tuple[Path, Path, Path] | None = None
    whole_suite: bool = False


class WorkerLost(Exception):
    """The process crashed or hung."""


class Process:
    def __init__(self, launch: Launch, cleanup: Cleanup) -> None:
        self._cleanup, self._timeout_s = cleanup, launch.timeout_s
        self._folder = Path(tempfile.mkdtemp(dir=cleanup.folder))
        with (self._folder / "output").open("wb") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", *["-O"] * sys.flags.optimize, bootstrap.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                cwd=launch.cwd,
                env=launch.environ,
                start_new_session=True,
            )
        cleanup.watch(self._process.pid)
        self._handle = psutil.Process(self._process.pid)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()
        settings = {
            "args": launch.args,
            "sys_path": launch.sys_path,
            "anchor": launch.anchor,
            "scratch": self._folder,
            "old": launch.old,
            "run_pid": os.getpid(),
            "whole_suite": launch.whole_suite,
        }
        self._write(json.dumps(settings, default=str).encode())
        self.alive = True

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line)

    def _write(self, line: bytes) -> None:
        assert self._process.stdin
        with suppress(OSError):  # a dead process is noticed when its reply is due
            self._process.stdin.write(line + b"\n")
            self._process.stdin.flush()

    def receive(self, extra_s: float = 0.0) -> Reply:
        patience_s = self._timeout_s + extra_s
        deadline = time.monotonic() + patience_s
        while time.monotonic() < deadline:
            status = self._process.poll()
            with suppress(queue.Empty):
                line = self._lines.get(timeout=0.1)
                if line.startswith(b'{"type"'):  # the interpreter may print as it starts
                    reply: Reply = msgspec.json.decode(line, type=Reply)
                    return reply
                continue
            if status is not None:
                raise self._lost(f"crashed with exit status {status}")
        raise self._lost(f"hung for {seconds(patience_s)} (the ini key gpuperf_timeout sets this)")

    def ask(self, command: Command, extra_s: float = 0.0) -> Reply:
        self.pause(False)
        self._write(msgspec.json.encode(command))
        return self.receive(extra_s)

    def pause(self, paused: bool = True) -> None:
        """A paused process has no thread pool spinning through the other side's turn."""
        with suppress(psutil.Error):
            self._handle.suspend() if paused else self._handle.resume()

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

    def close(self, *, gently: bool) -> None:
        """Given time, the process tears its fixtures down."""
        try:
            if gently and self.alive:
                self.pause(False)
                self._write(b"")
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_EXIT_WAIT_S)
        finally:
            self._kill()


class Worker:
    """Runs a list of tests in order in one process, or in another if that one is lost."""

    def __init__(self, launch: Launch, cleanup: Cleanup, plan: Sequence[str]) -> None:
        self._launch, self._cleanup, self._plan = launch, cleanup, plan
        self.child = Process(launch, cleanup)
        self._collected: Collected | WorkerLost | None = None
        self._next: dict[str, str] = {}

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.child.close(gently=kind is None)

    def collected(self) -> Collected:
        """Wait until the process is ready. One that cannot start is not started again."""
        if self._collected is None:
            try:
                reply = self.child.receive()
                assert isinstance(reply, Collected)
                self._collected, self.addresses = reply, set(reply.addresses)
                present = [id for id in self._plan if id in self.addresses]
                self._next = dict(pairwise(present))
            except WorkerLost as lost:
                self._collected = lost
        if isinstance(self._collected, WorkerLost):
            raise self._collected
        return self._collected

    def start(self, command: RunTest, extra_s: float) -> Reply:
        try:
            if not self.child.alive and isinstance(self._collected, Collected):
                self.child, self._collected = Process(self._launch, self._cleanup), None
            self.collected()
        except WorkerLost as lost:
            return Finished("failed", str(lost))
        if command.address not in self.addresses:
            return Finished("failed", "did not collect this test: are its parameters repeatable?")
        command.then = self._next.get(command.address)
        return self.ask(command, extra_s)

    def ask(self, command: Command, extra_s: float) -> Reply:
        try:
            return self.child.ask(command, extra_s)
        except WorkerLost as lost:
            return Finished("failed", str(lost))

    def run(self, command: RunTest, extra_s: float) -> Finished:
        """Run a test that takes no turns."""
        finished = self.start(command, extra_s)
        assert isinstance(finished, Finished)
        return finished

    def replay(self, address: str, slot: int, duration_s: float) -> None:
        """Run a test for the state that it leaves. Its outcome is the run's own to give."""
        self.run(RunTest(address, slot=slot, brief=True), 10 * duration_s)

    def pause(self) -> None:
        self.child.pause()
