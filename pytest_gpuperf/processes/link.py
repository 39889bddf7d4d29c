"""A fresh process's end of the conversation."""

import os

from ..devices import registry
from ..timing.contention import move_to
from . import messages
from .messages import Arrived, Command, Go, Ready, Reply, RunTest, TakeTurn, TurnTaken


class Link:
    def __init__(self, read_fd: int, write_fd: int) -> None:
        self._commands, self._replies = os.fdopen(read_fd, "rb"), os.fdopen(write_fd, "wb")
        self._go: Go | None = None

    def exchange(self, reply: Reply) -> Command | None:
        """Send a reply, and wait for the next command. None means that the run is over."""
        self._replies.write(messages.encode(reply))
        self._replies.flush()
        line = self._commands.readline().strip()
        command: Command | None = messages.decode(line, Command) if line else None
        if isinstance(command, RunTest):
            self._go = None if command.waits_at else Go(command.only)
        return command

    def wanted(self) -> list[str] | None:
        if self._go is None:
            # The others need the device, and the room that the set-up has left cached.
            for device in registry.in_use():
                device.synchronize()
            registry.release_memory()
            command = self.exchange(Arrived())
            self._go = command if isinstance(command, Go) else Go([])
        return self._go.only

    def first(self, timer: str, single_threaded: bool, is_counted: bool) -> bool:
        return self._has_turn(Ready(timer, single_threaded, is_counted))

    def next(self, seconds: float, calls: int, host_s: float = 0.0) -> bool:
        return self._has_turn(TurnTaken(seconds, calls, host_s))

    def _has_turn(self, reply: Reply) -> bool:
        command = self.exchange(reply)
        if isinstance(command, TakeTurn) and command.core is not None:
            move_to(command.core)  # cores differ from moment to moment, so both sides use one
        return isinstance(command, TakeTurn)

    def close(self) -> None:
        self._commands.close()
        self._replies.close()
