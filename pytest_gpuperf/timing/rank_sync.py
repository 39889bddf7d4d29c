"""The ranks of one test, in step. Rank 0 decides which laps to run, and the others follow it."""

import os
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext, suppress
from functools import cached_property
from statistics import median
from types import FrameType
from typing import Any

from msgspec import structs

from ..model import Measurement
from . import usage
from .memory import MemoryWatch
from .stopwatch import Lap, Laps, Reading, Stopwatch

__tracebackhide__ = True

_OWN_TIME_LAPS = 3


class RankSync:
    def __init__(self, rank: int, size: int, address: str) -> None:
        self.rank, self._size, self._address = rank, size, address
        self._wants_own_times = False
        # By whether its waiting was left out, and then by lap: each rank's time.
        self._times_s: dict[bool, list[list[float]]] = {}

    @cached_property
    def _links(self) -> list[Any]:
        """Rank 0 has one to each other rank, in order. The others have one to it."""
        from multiprocessing.connection import Client, Listener

        # By its name alone, since a socket's path has room for only 107 bytes.
        folder, name = os.path.split(self._address)
        while self.rank:
            # Rank 0 may have no timer yet.
            with suppress(FileNotFoundError, ConnectionRefusedError), chdir(folder):
                (link := Client(name)).send(self.rank)
                return [link]
            time.sleep(0.01)
        with chdir(folder):
            listener = Listener(name, backlog=self._size)
        try:
            links = [listener.accept() for _ in range(self._size - 1)]
        finally:
            with chdir(folder):  # closing removes the socket's file
                listener.close()
        return sorted(links, key=lambda link: link.recv())

    def _tell(self, message: object) -> None:
        for link in self._links:
            link.send(message)

    def _hear(self) -> list[Any]:
        return [link.recv() for link in self._links]

    def lead(self, laps: Iterator[Lap], stopwatch: Stopwatch) -> Iterator[Lap]:
        self._times_s = {False: [], True: []}
        for lap in laps:
            # The libraries tell which allocators to watch.
            libraries = stopwatch.libraries if lap.watches_memory else set()
            bare = Lap(None, lap.calls, lap.hold_s, False, lap.is_last, lap.watches_memory)
            self._tell((bare, bool(lap.stopwatch), self._wants_own_times, libraries))
            if lap.stopwatch:  # rank 0 alone is profiled, and waits for no one there
                lap.observers.append(self._leading)
            yield lap

    def laps_for_own_times(self, stopwatch: Stopwatch) -> Iterator[Lap]:
        """Ranks that wait for each other all take as long, so the waiting is left out of these."""
        self._wants_own_times = True
        for _ in range(_OWN_TIME_LAPS):
            yield Lap(stopwatch)
        self._wants_own_times = False

    def conclude(self, found: Measurement | None) -> None:
        assert found
        laps = self._times_s[True] or self._times_s[False]
        found.ranks_s = list(map(median, zip(*laps, strict=True)))
        self._tell(found)

    def follow(self, stopwatch: Stopwatch) -> Laps[Measurement]:
        """Gives rank 0's measurement, with this rank's own memory."""
        watch = MemoryWatch(stopwatch)
        while not isinstance(order := self._hear()[0], Measurement):
            lap, is_timed, self._wants_own_times, libraries = order
            if is_timed:
                lap.stopwatch, lap.observers = stopwatch, [self._following]
            stopwatch.libraries |= libraries
            watch.observe(lap)
            yield lap
        own = {"peak_memory_bytes": watch.peak_bytes, "kept_memory_bytes": watch.kept_bytes}
        return structs.replace(order, **own)

    @contextmanager
    def _leading(self, lap: Lap) -> Iterator[None]:
        self._hear()  # all have finished their set-up
        self._tell(None)
        with self._in_collectives() as waits_s:
            yield
        assert lap.reading
        reports = [(lap.reading, sum(waits_s)), *self._hear()]
        times_s = [max(reading.host_s - waited_s, 0) for reading, waited_s in reports]
        self._times_s[self._wants_own_times].append(times_s)
        lap.reading = _slowest([reading for reading, _ in reports])

    @contextmanager
    def _following(self, lap: Lap) -> Iterator[None]:
        self._tell(None)
        self._hear()
        with self._in_collectives() as waits_s:
            yield
        self._tell((lap.reading, sum(waits_s)))

    @contextmanager
    def _in_collectives(self) -> Iterator[list[float]]:
        """On exit, the list adds up to the time spent inside `torch.distributed`."""
        spans: list[float] = []
        entered: list[float] = []

        def note(frame: FrameType, event: str, _: object) -> None:
            if str(frame.f_globals.get("__name__")).startswith("torch.distributed"):
                if event == "call":
                    entered.append(time.perf_counter())
                elif event == "return" and entered and (began := entered.pop()) and not entered:
                    spans.append(time.perf_counter() - began)

        with usage.noting_calls(note) if self._wants_own_times else nullcontext():
            yield spans


def _slowest(readings: list[Reading]) -> Reading:
    own = readings[0]
    return structs.replace(
        own,
        host_s=max(reading.host_s for reading in readings),
        submit_s=max(reading.submit_s for reading in readings),
        device_s=own.device_s and max(reading.device_s or 0.0 for reading in readings),
        elsewhere_s=max(reading.elsewhere_s for reading in readings),
        held=all(reading.held for reading in readings),
    )
