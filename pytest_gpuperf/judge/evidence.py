"""What a decision is made from, and what it may ask for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Literal, NamedTuple

from .. import policy
from ..model import PROBE, Clock, Doubt, Entry, Hardware, Metric, Variant, net_s
from ..settings import Settings

# A fresh process of the new code, alone or by turns with the old; or a profile of it, or of both;
# or a run of the test as plain pytest would run it.
Want = Literal["process", "pair", "profile", "profiles", "plain"]


@dataclass(frozen=True)
class Terms:
    """What the run or command asks of every timer."""

    mode: Literal["gate", "against", "update", "compare", "accept"] = "gate"
    strict: bool = False
    allow: Sequence[str] = ()
    suite_size: int = 1
    # How many processes an update records.
    processes: int = 1
    # Whether every timer is profiled, and not only those that regress.
    profiles_all: bool = False
    # Why no further timing process can be had; empty while one can.
    exhausted: str = ""

    @property
    def is_live(self) -> bool:
        return self.mode in ("gate", "against", "update")

    @property
    def confirms(self) -> bool:
        """Saved processes, and those that an update records, are judged as they stand."""
        return self.mode in ("gate", "against")


class Pair(NamedTuple):
    old: float
    new: float
    # Other jobs spoiled most laps, or there were only a few, so these are the fastest calls.
    is_rough: bool = False


@dataclass(frozen=True)
class Sides:
    """The old code and the new, with an item for each pair of processes."""

    old: Entry
    new: Entry
    turn_ratios: Sequence[dict[Clock, list[float]]]
    are_rough: Sequence[bool]


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """One timer."""

    # Its undisturbed processes or, if there are none, the others.
    new: Entry
    hardware: Hardware
    settings: Settings
    entry: Entry | None = None
    entry_hardware: Hardware = field(default_factory=Hardware)
    sides: Sides | None = None
    changed_software: Sequence[str] = ()
    # The share of the CPU that other jobs took, where this timer's clock feels it.
    load: float = 0.0
    all_disturbed: bool = False
    left_out: Sequence[Doubt] = ()
    doubts: Sequence[Doubt] = ()
    variant: Variant | None = None
    # The variant that it must beat.
    reference: Entry | None = None
    # Whether the test's assertions have yet to be shown to hold for the first call's result.
    is_unproven: bool = False
    # Each of these is a reason, or empty.
    failure: str = ""
    profile_failure: str = ""
    no_old: str = "no baseline entry"
    no_pairs: str = ""
    foreign: str = ""

    @property
    def old(self) -> Entry | None:
        return self.entry or (self.sides.old if self.sides else None)

    @property
    def other_compiler(self) -> str:
        """Both versions, if the entry is from another one than today's."""
        then, now = self.entry and self.entry.compiler, self.new.compiler
        return f"{then} -> {now}" if then and now and then != now else ""

    def doubt(self, *kinds: str) -> str:
        return next((str(d) for d in (*self.left_out, *self.doubts) if d.kind in kinds), "")

    def values(self, metric: Metric, entry: Entry | None) -> list[float]:
        """Every side loses today's overhead, so that its noise is in no ratio."""
        values = entry.of(metric.name) if entry else []
        overhead_s = self.new.overhead_s
        return [net_s(s, overhead_s) for s in values] if metric.clock == "device" else values

    def pairs(self, metric: Metric) -> list[Pair]:
        if (sides := self.sides) is None:
            return []
        old, new = self.values(metric, sides.old), self.values(metric, sides.new)
        if metric.clock is None:
            return list(map(Pair, old, new[-len(old) :]))
        fastest, found = Metric.of_latency(metric.clock, "min"), []
        for at, is_rough in enumerate(sides.are_rough):
            turns = sides.turn_ratios[at].get(metric.clock)
            if is_rough and metric.statistic in ("min", "median"):
                old_s, new_s = (self.values(fastest, side)[at] for side in (sides.old, sides.new))
                found.append(Pair(old_s, new_s, is_rough))
            elif metric.statistic == "median" and turns:  # turns back to back met the same noise
                new_s = sides.old.of(metric.name)[at] * median(turns)
                overhead_s = self.new.overhead_s if metric.clock == "device" else 0.0
                found.append(Pair(old[at], net_s(new_s, overhead_s)))
            elif not is_rough:
                found.append(Pair(old[at], new[at]))
        return found

    def feels_the_machine(self, metric: Metric) -> bool:
        """A figure that every process of a side gives alike does not depend on its speed."""
        if metric.kind != "figure" or metric.portable:
            return metric.unit == "s" and not metric.portable
        sides = [self.entry, self.new, *([self.sides.old, self.sides.new] if self.sides else [])]
        return metric.unit == "s" or any(len({*self.values(metric, side)}) > 1 for side in sides)

    def probes(self) -> list[tuple[list[float], list[float]]]:
        """Each probe's time in the entry's processes, and in today's."""
        on_gpu = self.hardware.gpu and self.new.clock == "device"
        today = [self.new, *([self.sides.new] if self.sides else [])]
        return [
            (recorded, [seconds for side in today for seconds in side.of(name)])
            for name, recorded in (self.entry.values if self.entry else {}).items()
            if name.startswith(f"{PROBE}device" if on_gpu else PROBE) and self.new.of(name)
        ]

    @property
    def machine_is_faster(self) -> bool:
        """In every process, than in any that the entry recorded."""
        return any(max(now) * policy.PROBE_NOISE < min(then) for then, now in self.probes())

    @property
    def slowness(self) -> float:
        """How much slower the machine usually is today than it was at its best."""
        return max([1.0, *(median(now) / min(then) for then, now in self.probes())])

    @property
    def excuse(self) -> float:
        """How much of a slowdown from the entry's typical process may be the machine's."""
        if self.slowness > policy.SLOW_SPELL:
            return self.slowness * policy.UNEXPLAINED
        shared = (min(now) / median(then) for then, now in self.probes())
        return max([policy.LOAD_MARGIN if self.load else 1.0, *shared])
