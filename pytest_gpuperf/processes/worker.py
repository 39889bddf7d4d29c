"""A worker: a fresh pytest that runs tests on command, in another process if one is lost."""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from signal import SIGCONT, SIGINT, SIGKILL, SIGSTOP
from subprocess import PIPE
from typing import IO, cast

from msgspec.structs import replace

from ..devices.family import cpu_s, family
from ..errors import as_log
from ..units import timeout
from . import bootstrap, messages
from .cleanup import TEARDOWN_S, Cleanup, signal_group
from .messages import Collected, Command, Finished, Launch, Reply, RunTest, TurnTaken
from .process import IDLE_SHARE, POLL_S, status_within

_EXIT_WAIT_S, _IDLE_WINDOW_S = 30, 2


class Blocked(Exception):
    """The process stands waiting, perhaps for something that another one holds."""


class Worker:
    def __init__(self, launch: Launch, cleanup: Cleanup, *, pauses: bool = False) -> None:
        """If it `pauses` after each reply, nothing of it spins through another's turn."""
        self._launch, self._cleanup, self._pauses = launch, cleanup, pauses
        self._patience_s = launch.timeout_s
        # Its last reply. None while one is due.
        self.said: Reply | None = None
        # If others are alive: from when on an idle wait means that it is blocked by them.
        self.blocked_after_s: float | None = None
        self._start()

    def _start(self) -> None:
        launch, cleanup = self._launch, self._cleanup
        folder = Path(tempfile.mkdtemp(dir=cleanup.folder, prefix=""))
        message = replace(launch, environ={}, scratch=str(folder), run_pid=os.getpid())
        (folder / "launch").write_bytes(messages.encode(message))
        python = [sys.executable, "-P", *["-O"] * sys.flags.optimize]
        command, self._output = [*python, bootstrap.__file__, folder / "launch"], folder / "output"
        with self._output.open("wb") as output:
            streams = {"stdin": PIPE, "stdout": PIPE, "stderr": output}
            self._popen = cleanup.start(command, cwd=launch.cwd, env=launch.environ, **streams)
        assert self._popen.stdin
        self.pid, self._commands = self._popen.pid, self._popen.stdin
        self._collected: Collected | None = None
        # The groups that its children have made for themselves, as servers do.
        self._other_groups: set[int] = set()
        self._lines = SimpleQueue[bytes]()
        threading.Thread(
            target=_listen, args=[self._popen.stdout, self._lines], daemon=True
        ).start()

    @property
    def _is_alive(self) -> bool:
        return not self._commands.closed

    def collected(self) -> Collected:
        """Wait until the process is ready. One that cannot start is not started again."""
        if self._collected is None:
            said = self._receive(self._launch.timeout_s)
            assert isinstance(said, Collected | Finished)
            self._collected = said if isinstance(said, Collected) else Collected(lost=said.message)
            self._addresses = set(self._collected.addresses)
        return self._collected

    def has(self, address: str) -> bool:
        self.collected()
        return address in self._addresses

    def begin(self, command: RunTest, extra_s: float = 0.0) -> None:
        """It may stay silent for `extra_s` beyond the usual timeout."""
        if not self._is_alive and not self.collected().lost:
            self._start()
        self._patience_s, collected = self._launch.timeout_s + extra_s, self.collected()
        if self.has(command.address):
            self._send(messages.encode(command))
        elif collected.lost:
            self._note(Finished("failed", collected.lost, collision="resource"))
        else:
            cause = collected.why_missing(command.address) or "are its parameters repeatable?"
            self._note(Finished("failed", f"did not collect this test: {cause}"))

    def reply(self) -> Reply:
        return self.said or self._note(self._receive(self._patience_s))

    def ask(self, command: Command) -> Reply:
        self._send(messages.encode(command))
        return self.reply()

    def run(self, command: RunTest, extra_s: float = 0.0) -> Finished:
        """Run a test that neither waits nor takes turns."""
        self.begin(command, extra_s)
        finished = self.reply()
        assert isinstance(finished, Finished)
        return finished

    def _note(self, said: Reply) -> Reply:
        if isinstance(said, Finished) and said.status == "failed" and self._launch.failure_hint:
            said.message += f"\n{self._launch.failure_hint}"
        self.said = said
        if self._pauses:
            self.pause()
        return said

    def _send(self, line: bytes) -> None:
        """A dead process is noticed when its reply is due."""
        self.said = None
        if self._is_alive:
            self._signal_all(SIGCONT)
            with suppress(OSError):
                self._commands.write(line)
                self._commands.flush()

    def _receive(self, patience_s: float) -> Reply:
        began = time.monotonic()
        while (waited_s := time.monotonic() - began) < patience_s:
            status = self._popen.poll()
            with suppress(Empty):
                return cast(Reply, messages.decode(self._lines.get(timeout=POLL_S), Reply))
            if status is not None:
                # The system kills a process when memory runs out.
                message = self._lost(f"crashed with exit status {status}")
                return Finished("failed", message, None, "memory" if status == -SIGKILL else None)
            if self.blocked_after_s and waited_s > self.blocked_after_s and self._is_idle():
                raise Blocked
        return Finished("failed", self._lost(f"hung for {timeout(patience_s)}"))

    def _is_idle(self) -> bool:
        before_s = cpu_s(self.pid)
        time.sleep(_IDLE_WINDOW_S)
        return self._lines.empty() and 0 <= cpu_s(self.pid) - before_s < IDLE_SHARE * _IDLE_WINDOW_S

    def _lost(self, what: str) -> str:
        self._kill()
        output = self._output.read_text(errors="replace").strip().splitlines()
        # Of a fatal error, the start names the place; of anything else, the end does.
        fatal = [i for i, line in enumerate(output) if "Fatal Python error" in line]
        return what + as_log("\n".join(output[fatal[0] :][:8] if fatal else output[-12:]))

    def pause(self) -> None:
        """With all that it has started, which is not looked for again between turns."""
        if not self._is_alive:
            return
        if not isinstance(self.said, TurnTaken):
            groups = set()
            for process in family(self.pid):
                with suppress(OSError):
                    groups.add(os.getpgid(process.pid))
            self._follow(groups - {self.pid, os.getpgrp()})
        self._signal_all(SIGSTOP)

    def _follow(self, groups: set[int]) -> None:
        """What may be left paused must be known to the cleanup."""
        for group in groups - self._other_groups:
            self._cleanup.watch(group)
        for group in self._other_groups - groups:
            self._cleanup.forget(group, SIGCONT)
        self._other_groups = groups

    def _signal_all(self, number: int) -> None:
        for group in (self.pid, *self._other_groups):
            signal_group(group, number)

    def _kill(self) -> None:
        if self._is_alive:
            self._follow(set())
            self._cleanup.forget(self.pid, SIGKILL)
            self._popen.wait()
            with suppress(OSError):
                self._commands.close()

    def dismiss(self, endings: ExitStack, *, interrupt: bool) -> None:
        """Tell it to tear its fixtures down and end. `endings` waits for that."""
        endings.callback(self._kill)
        endings.callback(status_within, self._popen, TEARDOWN_S if interrupt else _EXIT_WAIT_S)
        if self._is_alive and interrupt:
            signal_group(self.pid, SIGINT)
        # Even then: another thread may take the signal, and leave the main one reading.
        self._send(b"\n")


def _listen(output: IO[bytes], replies: SimpleQueue[bytes]) -> None:
    with output:
        for line in output:
            # The interpreter may print as it starts, and a death may cut a reply short.
            if line.startswith(b'{"type"') and line.endswith(b"\n"):
                replies.put(line)


@contextmanager
def together(starting: Iterable[Worker]) -> Iterator[list[Worker]]:
    """They end at once, even if one of them could not be started."""
    workers, interrupt = list[Worker](), True
    try:
        workers.extend(starting)
        yield workers
        interrupt = False
    finally:
        with ExitStack() as endings:
            for worker in workers:
                worker.dismiss(endings, interrupt=interrupt)


def collect(launches: Iterable[Launch], cleanup: Cleanup) -> list[Collected]:
    with together(Worker(launch, cleanup) for launch in launches) as workers:
        return [worker.collected() for worker in workers]
