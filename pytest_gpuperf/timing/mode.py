"""How this process times a test."""

import time
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Protocol

from ..model import Assignment
from .rank_sync import RankSync


class Turns(Protocol):
    """Lets another process decide when this one may use the device."""

    def first(self, timer: str, single_threaded: bool, is_counted: bool) -> bool:
        """Wait for the first turn. A source that `is_counted` ends its turns by itself."""

    def next(self, seconds: float, calls: int, host_s: float = 0.0) -> bool:
        """Report a turn's fastest call, and wait for another. False when there are no more."""


@dataclass(frozen=True)
class Mode(Assignment):
    # Waits until this process has the device to itself, and gives the timers that are wanted.
    # None stands for all of them.
    wanted: Callable[[], list[str] | None] = lambda: None
    turns: Turns | None = None
    # In a worker: the pytest process that started it.
    run_pid: int | None = None
    # This process's place among a test's ranks.
    rank_sync: RankSync | None = None
    # How long a request may take.
    timeout_s: float = 300
    now: Callable[[], float] = time.perf_counter

    @property
    def assignment(self) -> Assignment:
        return Assignment(**{field.name: getattr(self, field.name) for field in fields(Assignment)})
