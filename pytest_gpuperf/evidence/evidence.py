"""All that is known of one timer or figure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from .. import policy
from ..judge.inputs import Conditions, Pair, Series
from ..model import PROBE, Clock, Entry, Hardware, Measurement, Metric, Trial, Variant, net_s
from ..settings import Settings


class PairConditions(NamedTuple):
    """How the two sides of one pair were measured."""

    is_full: bool
    is_rough: bool
    took_turns: bool
    # New over old, for each turn. Sides that ran one after the other have none.
    turn_ratios: dict[Clock, list[float]]
    # About a 95% interval for the median of each.
    turn_intervals: dict[Clock, tuple[float, float]]
    # The errors that `assert_close` saw on the old side, and on the new.
    errors: tuple[Sequence[float], Sequence[float]]


class Sides(NamedTuple):
    """The old code and the new, with a value for each pair of processes."""

    old: Entry
    new: Entry
    pairs: Sequence[PairConditions]


@dataclass(frozen=True, kw_only=True)
class Evidence:
    trial: Trial
    # Of the first process that counts.
    measurement: Measurement | None
    # Its undisturbed processes or, if there are none, the others.
    new: Entry
    hardware: Hardware
    settings: Settings
    conditions: Conditions
    entry: Entry | None = None
    entry_hardware: Hardware = field(default_factory=Hardware)
    sides: Sides | None = None
    # The errors that `assert_close` saw in each process of `new`.
    errors: Sequence[Sequence[float]] = ()
    # The old code's profiles, as an entry.
    profiled_old: Entry | None = None
    changed_software: Sequence[str] = ()
    variant: Variant | None = None
    # Whether its reference has been measured, and the turns that they took.
    has_reference: bool = False
    beside_reference: Sides | None = None
    # Whether the test's assertions have yet to be shown to hold for the first call's result.
    is_unproven: bool = False
    # Why there is nothing to compare with; and why the entry says nothing about this code.
    no_old: str = "no baseline entry"
    foreign: str = ""
    # Why its pairs leave part of the change unchecked.
    unlike: str = ""

    @property
    def old(self) -> Entry | None:
        return self.entry or (self.sides.old if self.sides else None)

    @property
    def sound_processes(self) -> int:
        return 0 if self.conditions.all_disturbed else self.new.processes

    @property
    def is_host_bound(self) -> bool:
        """Its caller waits far longer than the device works."""
        host, device = (self.new.of(f"{clock}.min") for clock in ("host", "device"))
        return bool(host and device) and min(host) > policy.HOST_BOUND * min(device)

    def values(self, metric: Metric, entry: Entry | None) -> list[float]:
        """Every side loses today's overhead, so that its noise is in no ratio."""
        values = entry.of(metric.name) if entry else []
        overhead_s = self.new.overhead_s
        return [net_s(s, overhead_s) for s in values] if metric.clock == "device" else values

    def series(self, metric: Metric, paired_metric: Metric | None = None) -> Series:
        sides, had_one = self._each_pair(metric), self.sides is not None
        if metric.profiled:
            olds, news = (self.values(metric, side) for side in (self.profiled_old, self.new))
            sides, had_one = list(map(Pair, olds, news[-len(olds) :])), bool(self.profiled_old)
        return Series(
            metric,
            recorded=self.values(metric, self.entry),
            alone=self.values(metric, self.new),
            sides=sides,
            pairs=self._of_latency(paired_metric or metric) if metric.clock else sides,
            paired_metric=paired_metric,
            can_pair=not had_one and not self.conditions.no_pairs,
        )

    def _each_pair(self, metric: Metric) -> list[Pair]:
        if (sides := self.sides) is None:
            return []
        olds, news = self.values(metric, sides.old), self.values(metric, sides.new)
        is_timed = metric.depends_on_machine_speed
        return [
            Pair(old, new, how.is_full, is_timed and how.is_rough, is_timed and not how.took_turns)
            for old, new, how in zip(olds, news, sides.pairs, strict=False)
        ]

    def _of_latency(self, metric: Metric) -> list[Pair]:
        """Turns back to back met the same noise. With none, the fastest calls met the least."""
        if (sides := self.sides) is None or metric.clock is None:
            return []
        fastest, found = self._each_pair(Metric.of_latency(metric.clock, "min")), []
        for at, pair in enumerate(self._each_pair(metric)):
            turns = sides.pairs[at].turn_ratios.get(metric.clock)
            if metric.statistic == "median" and turns and not pair.is_rough:
                new_s = sides.old.of(metric.name)[at] * median(turns)
                overhead_s = self.new.overhead_s if metric.clock == "device" else 0.0
                found.append(pair._replace(new=net_s(new_s, overhead_s)))
            elif metric.statistic in ("min", "median"):
                found.append(fastest[at] if fastest else pair)
            elif not pair.is_rough:
                found.append(pair)
        return found

    def probes(self) -> list[tuple[list[float], list[float]]]:
        """Each probe's time in the entry's processes, and in today's."""
        on_gpu = self.hardware.gpu and self.new.clock == "device" and not self.is_host_bound
        today = [self.new, *([self.sides.new] if self.sides else [])]
        return [
            (recorded, [seconds for side in today for seconds in side.of(name)])
            for name, recorded in (self.entry.values if self.entry else {}).items()
            if name.startswith(f"{PROBE}device" if on_gpu else PROBE) and self.new.of(name)
        ]
