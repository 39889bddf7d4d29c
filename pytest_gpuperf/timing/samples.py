"""The laps that count: those that no other job spoiled."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import median_low
from typing import NamedTuple

from ..model import Clock
from .contention import WAKING_S, Contention
from .stopwatch import Reading


class Sample(NamedTuple):
    seconds: float
    reading: Reading
    turn: int


@dataclass
class Samples:
    by_clock: dict[Clock, list[Sample]] = field(default_factory=lambda: defaultdict(list))
    # The share of the CPU that other jobs took, and the clocks on which they left too little.
    load: float = 0.0
    spoiled: set[Clock] = field(default_factory=set)

    def seconds(self, clock: Clock) -> list[float]:
        return [sample.seconds for sample in self.by_clock[clock]]

    def turns(self, clock: Clock, count: int) -> list[float]:
        """Each turn's typical call. Its first is slow, because the other side had the caches."""
        by_turn = defaultdict(list)
        for sample in self.by_clock[clock]:
            by_turn[sample.turn].append(sample.seconds)
        return [median_low(by_turn[turn] or [0.0]) for turn in range(count)]

    def unspoiled(self, contention: Contention, least: int, *, on_gpu: bool) -> "Samples":
        """A clock that keeps fewer than `least` keeps them all, and is marked as spoiled."""
        if not (load := contention.load()):
            return self
        contention.await_helpers()
        kept = Samples(load=load)
        for clock, samples in self.by_clock.items():
            clean = [s for s in samples if not _was_kept_waiting(s.reading, contention)]
            if clock == "device" and on_gpu:
                clean = samples
            elif contention.ran_commands:
                clean = []
            elif clock == "host" and not contention.has_helpers:
                clean = _less_waiting(samples, clean if len(clean) >= least else [])
            if len(clean) < least:
                kept.spoiled.add(clock)
            kept.by_clock[clock] = samples if clock in kept.spoiled else clean
        return kept


def _was_kept_waiting(reading: Reading, contention: Contention) -> bool:
    began, ended = reading.span
    noticeable_s = max(WAKING_S, 0.02 * (ended - began))
    return reading.waited_s > noticeable_s or contention.helpers_waited(began, ended)


def _less_waiting(samples: list[Sample], clean: list[Sample]) -> list[Sample]:
    """One thread's waiting can be subtracted. Leaving its laps out would drop the long calls."""
    fastest_s = min((sample.seconds for sample in clean), default=0.0)
    corrected = []
    for sample in samples:
        reading, seconds = sample.reading, sample.seconds
        if reading.waited_s > WAKING_S:
            working_s = (reading.span[1] - reading.span[0] - reading.waited_s) / reading.calls
            seconds = min(seconds, max(working_s, fastest_s, seconds / 100))
        corrected.append(Sample(seconds, reading, sample.turn))
    return corrected
