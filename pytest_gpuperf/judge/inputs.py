"""What a decision is made from, and what it may ask for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal, NamedTuple

from msgspec import Struct

from .. import policy
from ..model import Comparison, Doubt, Metric, Verdict

# A fresh process of the new code; a pair, which is `full` if it runs as the run itself did; a
# profile of the new code, or of both; a run as under plain pytest; or turns with a reference.
Kind = Literal["full pair", "pair", "process", "plain", "profile", "profiles", "variants"]
TIMING: tuple[Kind, ...] = ("full pair", "pair", "process")
# How many of each will probably be needed. Full pairs count among the pairs.
Wants = Mapping[Kind, int]


@dataclass(frozen=True)
class GateOptions:
    """What the run or command asks of every result."""

    mode: Literal["gate", "against", "update", "compare", "accept"] = "gate"
    strict: bool = False
    allow: Sequence[str] = ()
    suite_size: int = 1
    # How many processes an update records.
    processes: int = 1
    # Which timers are profiled, beyond those that watch a count.
    profiles: Literal["none", "regressed", "all"] = "regressed"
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
    # It ran as the run itself did: after the earlier tests, and with the user's allocator.
    is_full: bool = True
    # Other jobs spoiled most laps, or there were only a few.
    is_rough: bool = False
    # Its sides are times that were taken one after the other, and so met different noise.
    is_serial: bool = False


class Series(Struct, frozen=True):
    """One metric's values, kept apart by the conditions that they were taken under."""

    metric: Metric
    recorded: Sequence[float] = ()
    # Of the new code, in processes that ran as the run itself did.
    alone: Sequence[float] = ()
    # Of the two sides of each pair. They are what is held to the entry.
    sides: Sequence[Pair] = ()
    # What the pairs vote on, which may be a statistic that taking turns makes steadier.
    pairs: Sequence[Pair] = ()
    paired_metric: Metric | None = None
    # It is a result's figure, or its steadiest latency. No other can improve.
    is_lead: bool = False
    # Whether it has had no pair yet, and could have one.
    can_pair: bool = False
    # With this, it is held to a limit of the test's own, and not to the old code.
    budget: float | None = None
    # Its pairs are with another variant, whose time is divided by the speed-up that is required.
    is_speed_up: bool = False
    describe: Callable[[Comparison], str] = str

    @property
    def reproduced(self) -> list[float]:
        """The new code's values under the run's own conditions."""
        return [*self.alone, *(pair.new for pair in self.sides if pair.is_full)]


@dataclass(frozen=True)
class Conditions:
    """What holds for all the metrics of one result."""

    # Each probe's time in the entry's processes, and in today's.
    probes: Sequence[tuple[Sequence[float], Sequence[float]]] = ()
    # The share of the CPU that other jobs took, where this result's clock feels it.
    busy_share: float = 0.0
    # Why processes do not count. If that is all of them, their values are given all the same.
    left_out: Sequence[Doubt] = ()
    all_disturbed: bool = False
    doubts: Sequence[Doubt] = ()
    # Each of these is a reason, or empty. The test failed, or could not be profiled:
    failure: str = ""
    profile_failure: str = ""
    # There is no old side; it is not the very code that was recorded; or the entry's exact
    # figures no longer hold for that code:
    no_pairs: str = ""
    stand_in: str = ""
    stale: str = ""

    def doubt(self, is_meant: Callable[[Doubt], bool]) -> str:
        return next((str(d) for d in (*self.left_out, *self.doubts) if is_meant(d)), "")

    @property
    def is_fit_to_record(self) -> bool:
        is_busy = self.all_disturbed or self.busy_share >= policy.TOO_LOADED_TO_RECORD
        return not (is_busy or self.doubt(lambda doubt: doubt.kind == "tracer"))

    @property
    def machine_is_faster(self) -> bool:
        """In every process, than in any that the entry recorded."""
        return any(max(now) * policy.PROBE_NOISE < min(then) for then, now in self.probes)

    @property
    def sure_gain(self) -> float:
        """How much faster than in any of the entry's processes every probe has been today."""
        least = min((min(then) / min(now) for then, now in self.probes), default=1.0)
        return least if least > policy.PROBE_NOISE else 1.0

    @property
    def slowness(self) -> float:
        """How much slower the machine usually is today than it was at its best."""
        return max([1.0, *(median(now) / min(then) for then, now in self.probes)])

    @property
    def busy_margin(self) -> float:
        return policy.LOAD_MARGIN if self.busy_share else 1.0

    @property
    def allowed_factor(self) -> float:
        """How much of a slowdown from the entry's typical process may be the machine's."""
        if self.slowness > policy.SLOW_SPELL:
            return self.slowness * policy.UNEXPLAINED
        return max([self.busy_margin, *(min(now) / median(then) for then, now in self.probes)])


class Finding(Struct, frozen=True):
    """What one check found."""

    verdict: Verdict
    reason: str = ""
    # It rests on the test's own terms, so it can be neither allowed nor recorded.
    is_final: bool = False
    wants: Wants = {}
    note: str = ""
    # Why an update would replace the entry.
    update_reason: str = ""
    comparison: Comparison | None = None


class Judged(Struct, frozen=True):
    """How one series came out."""

    comparison: Comparison
    wants: Wants = {}
    # What stands in the way of a verdict.
    obstacle: str = ""
    # Why the entry decided, and not the pairs.
    by_entry_since: str = ""
    # Only full pairs show it.
    needs_full_pairs: bool = False
