"""A fresh process's end of the conversation."""

import os

from . import messages
from .messages import Command, Ready, Reply, TakeTurn, TurnTaken


class Link:
    def __init__(self, read_fd: int, write_fd: int) -> None:
        self._commands, self._replies = os.fdopen(read_fd, "rb"), os.fdopen(write_fd, "wb")
        self._cores: set[int] = set()

    def exchange(self, reply: Reply) -> Command | None:
        """Send a reply, and wait for the next command. None means that the run is over."""
        self._replies.write(messages.encode(reply))
        self._replies.flush()
        line = self._commands.readline().strip()
        return messages.decode_command(line) if line else None

    def first(self, timer: str, single_threaded: bool) -> bool:
        self.unpin()  # the last timer may have ended its turns by itself
        command = self.exchange(Ready(timer, single_threaded))
        if isinstance(command, TakeTurn) and command.core is not None:
            # Cores differ in speed from moment to moment, so both sides use the same one.
            self._cores = os.sched_getaffinity(0)
            os.sched_setaffinity(0, {command.core} & self._cores or self._cores)
        return isinstance(command, TakeTurn)

    def next(self, seconds: float, calls: int) -> bool:
        has_turn = isinstance(self.exchange(TurnTaken(seconds, calls)), TakeTurn)
        if not has_turn:
            self.unpin()
        return has_turn

    def unpin(self) -> None:
        if self._cores:
            os.sched_setaffinity(0, self._cores)
            self._cores = set()

    def close(self) -> None:
        self._commands.close()
        self._replies.close()
