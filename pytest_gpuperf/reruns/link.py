"""A fresh process's end of the conversation."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from ..gate.paired import Block
from .messages import Command, Ready, Reply, TakeTurn, TurnTaken


class Link:
    def __init__(self, read_fd: int, write_fd: int) -> None:
        self._commands, self._replies = os.fdopen(read_fd, "rb"), os.fdopen(write_fd, "wb")

    def exchange(self, reply: Reply) -> Command | None:
        """Send a reply, and wait for the next command. None means that the run is over."""
        self._replies.write(msgspec.json.encode(reply) + b"\n")
        self._replies.flush()
        line = self._commands.readline().strip()
        command: Command | None = msgspec.json.decode(line, type=Command) if line else None
        return command

    def take(self, timer: str, single_threaded: bool) -> Iterator[Block]:
        command = self.exchange(Ready(timer, single_threaded))
        with _pinned(command.core if isinstance(command, TakeTurn) else None):
            while isinstance(command, TakeTurn):
                block: Block = {}
                yield block
                command = self.exchange(TurnTaken(block))

    def close(self) -> None:
        self._commands.close()
        self._replies.close()


@contextmanager
def _pinned(core: int | None) -> Iterator[None]:
    """Cores differ in speed from moment to moment, so both sides use the same one."""
    if core is None or not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core} & allowed or allowed)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
