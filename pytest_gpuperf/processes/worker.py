"""A worker: a fresh pytest that runs tests on command, in another process if one is lost."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from signal import SIGKILL
from typing import Self

from msgspec.structs import replace

from ..devices.family import family, listening_ports
from . import messages
from .cleanup import Cleanup, signal_group
from .messages import Collected, Command, Finished, Launch, Reply, RunTest, TurnTaken
from .process import Lost, Process


class Worker:
    def __init__(self, launch: Launch, cleanup: Cleanup) -> None:
        self._launch, self._cleanup = launch, cleanup
        self._process = Process(launch, cleanup)
        self._collected: Collected | None = None
        self._addresses: set[str] = set()
        self._extra_s = 0.0
        # Its last reply. None while one is due.
        self.said: Reply | None = None
        # If others are alive: from when on an idle wait means that it is blocked by them.
        self.blocked_after_s: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        _end([self], interrupt=kind is not None)

    def collected(self) -> Collected:
        """Wait until the process is ready. One that cannot start is not started again."""
        if self._collected is None:
            try:
                reply = self._process.receive(blocked_after_s=self.blocked_after_s)
            except Lost as lost:
                reply = Collected([], {}, {}, lost=str(lost))
            assert isinstance(reply, Collected)
            self._collected, self._addresses = reply, set(reply.addresses)
        return self._collected

    def has(self, address: str) -> bool:
        self.collected()
        return address in self._addresses

    def begin(self, command: RunTest, extra_s: float) -> None:
        """It may stay silent for `extra_s` beyond the usual timeout."""
        if not self._process.alive and not self.collected().lost:
            self._process, self._collected = Process(self._launch, self._cleanup), None
        self._extra_s, collected = extra_s, self.collected()
        if self.has(command.address):
            self._send(command)
        elif collected.lost:
            self.said = self._with_hint(Finished("failed", collected.lost, collision="resource"))
        else:
            cause = collected.why_missing(command.address) or "are its parameters repeatable?"
            self.said = self._with_hint(Finished("failed", f"did not collect this test: {cause}"))

    def _send(self, command: Command) -> None:
        self.said = None
        self._process.send(messages.encode(command))

    def reply(self) -> Reply:
        if self.said is None:
            try:
                said = self._process.receive(self._extra_s, self.blocked_after_s)
            except Lost as lost:
                said = Finished(
                    "failed", str(lost), collision="memory" if lost.was_killed else None
                )
            self.said = self._with_hint(said) if isinstance(said, Finished) else said
        return self.said

    def _with_hint(self, finished: Finished) -> Finished:
        if finished.status != "failed" or not self._launch.failure_hint:
            return finished
        return replace(finished, message=f"{finished.message}\n{self._launch.failure_hint}")

    def start(self, command: RunTest, extra_s: float) -> Reply:
        self.begin(command, extra_s)
        return self.reply()

    def run(self, command: RunTest) -> Finished:
        """Run a test that neither waits nor takes turns."""
        finished = self.start(command, 0)
        assert isinstance(finished, Finished)
        return finished

    def ask(self, command: Command) -> Reply:
        self._send(command)
        return self.reply()

    def pause(self) -> None:
        self._process.pause(anew=not isinstance(self.said, TurnTaken))

    def ports(self) -> set[int]:
        return listening_ports(family(self._process.pid))

    def signal(self, number: int) -> None:
        with suppress(OSError):
            os.kill(self._process.pid, number)

    def kill(self) -> None:
        """From any thread. The one that waits for its reply then learns that it has crashed."""
        signal_group(self._process.pid, SIGKILL)


@contextmanager
def together(starting: Iterable[Worker]) -> Iterator[list[Worker]]:
    """They end at once, even if one of them could not be started."""
    workers, interrupt = list[Worker](), True
    try:
        workers.extend(starting)
        yield workers
        interrupt = False
    finally:
        _end(workers, interrupt=interrupt)


def _end(workers: Sequence[Worker], *, interrupt: bool) -> None:
    with ExitStack() as stack:
        for worker in workers:
            stack.callback(worker._process.close, interrupted=interrupt)
            worker._process.dismiss(interrupt=interrupt)
