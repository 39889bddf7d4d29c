"""What a decision is made from, and what each check says of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from statistics import median_high
from typing import Literal, Self

from msgspec import structs

from ..records import Clock, Doubt, Entry, Hardware, Measurement, Profile, Result, Trial, Variant
from ..settings import Settings
from ..units import percent

# Doubts that make a process no measurement of the code.
_DISTURBANCES = ("throttling", "tenant", "busy")
# Where other jobs took this share of the CPU, even undisturbed calls are too slow to record.
TOO_LOADED_TO_RECORD = 2 / 3


def busy(load: float, effect: str = "", taker: str = "other jobs") -> Doubt:
    return Doubt("busy", f"{taker} took {percent(load)} of the CPU{effect}")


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
    # Why no further process can be had; empty while one can.
    exhausted: str = ""

    @property
    def confirms(self) -> bool:
        """Saved figures, and those that an update takes, are judged as they stand."""
        return self.mode in ("gate", "against")


@dataclass(frozen=True)
class Observation:
    """One timer in one process or, against a ref, in one pair of them."""

    new: Measurement
    old: Measurement | None = None
    # Whether the tests before it ran in that process too.
    in_order: bool = True

    def doubts(self, recording: bool) -> list[Doubt]:
        found = self.new.doubts + (self.old.doubts if self.old else [])
        if recording and self.new.load_on_clock >= TOO_LOADED_TO_RECORD:
            return [*found, busy(self.new.load)]
        return found


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """One timer. The sequences, like the figures of `new`, have an item for each process."""

    new: Entry
    hardware: Hardware
    settings: Settings
    old: Entry | None = None
    old_hardware: Hardware = field(default_factory=Hardware)
    # Against a ref: the new side's time over the old side's, in each turn.
    turn_ratios: Sequence[dict[Clock, list[float]]] = ()
    in_order: Sequence[bool] = ()
    # The share of the CPU that other jobs took.
    load: float = 0.0
    # If every process was disturbed, `new` holds their figures all the same.
    all_disturbed: bool = False
    left_out: Sequence[Doubt] = ()
    doubts: Sequence[Doubt] = ()
    variant: Variant | None = None
    reference: Entry | None = None
    # From processes of their own. `new` and `old` hold the first of each.
    profiles: Sequence[Profile] = ()
    old_profiles: Sequence[Profile] = ()
    changed_software: Sequence[str] = ()
    # Each of these is a reason, or empty.
    failure: str = ""
    profile_failure: str = ""
    no_old: str = "no baseline entry"
    old_unusable: str = ""
    foreign: str = ""
    unmet_term: str = ""

    @property
    def processes(self) -> int:
        return 0 if self.all_disturbed else self.new.processes

    def can_profile(self, terms: Terms) -> bool:
        is_live = terms.mode in ("gate", "against", "update")
        return is_live and not self.failure and not self.profile_failure

    def doubt(self, *kinds: str) -> str:
        return next((str(d) for d in (*self.left_out, *self.doubts) if d.kind in kinds), "")

    def only(self, kept: Sequence[bool]) -> Self:
        return replace(
            self,
            new=_only(self.new, kept),
            old=_only(self.old, kept) if self.old and self.turn_ratios else self.old,
            turn_ratios=list(compress(self.turn_ratios, kept)),
            in_order=list(compress(self.in_order, kept)),
        )


def _only(entry: Entry, kept: Sequence[bool]) -> Entry:
    seconds = {
        clock: {name: list(compress(values, kept)) for name, values in figures.items()}
        for clock, figures in entry.seconds.items()
    }
    return structs.replace(entry, seconds=seconds)


def gather(
    trial: Trial,
    observations: Sequence[Observation],
    old_trial: Trial | None = None,
    *,
    recording: bool = False,
) -> Evidence:
    """Leave out the disturbed processes. A recording also leaves out those that drifted."""
    kinds = (*_DISTURBANCES, "drift") if recording else _DISTURBANCES
    sound, left_out = [], []
    for observation in observations:
        if found := [doubt for doubt in observation.doubts(recording) if doubt.kind in kinds]:
            left_out.append(found[0])
        else:
            sound.append(observation)
    counted, first = sound or observations, observations[0].new
    pairs = [(seen.old, seen.new) for seen in counted if seen.old]
    return Evidence(
        new=entry_of(trial, [seen.new for seen in counted]),
        hardware=first.hardware,
        settings=first.settings,
        old=entry_of(old_trial, [old for old, _ in pairs]) if old_trial and pairs else None,
        old_hardware=first.hardware,
        turn_ratios=[_turn_ratios(old, new) for old, new in pairs],
        in_order=[seen.in_order for seen in counted],
        load=median_high(seen.new.load for seen in counted),
        all_disturbed=not sound,
        left_out=left_out,
        doubts=[doubt for seen in counted for doubt in seen.doubts(recording)],
        variant=trial.variants.get(first.timer),
    )


def from_result(result: Result, old: Entry | None, old_hardware: Hardware) -> Evidence:
    """A saved result, to be judged anew. What it failed on its own terms, it still fails."""
    new = result.entry or Entry(
        id=result.id,
        timer=result.timer,
        backend=result.backend,
        method="host",
        cache="warm",
        clock=result.clock,
        seconds=result.new_seconds or {result.clock: {"median": [result.median_s]}},
    )
    watch = result.measurement.settings.watch if result.measurement and result.entry else ()
    evidence = Evidence(
        new=new,
        hardware=result.hardware,
        settings=Settings(tolerance=result.tolerance, floor_s=result.floor_s, watch=watch),
        old=old if result.entry else None,
        old_hardware=old_hardware,
    )
    if result.verdict == "failed":
        return replace(evidence, failure=result.reason or "it failed")
    if result.binding and result.verdict == "regressed":
        return replace(evidence, unmet_term=result.reason)
    if result.entry is None and (old or result.binding):
        return replace(evidence, old_unusable=result.reason or "its timing is not to be trusted")
    return evidence


def _turn_ratios(old: Measurement, new: Measurement) -> dict[Clock, list[float]]:
    return {
        clock: [b / a for a, b in zip(turns, new.turns_s.get(clock, []), strict=False) if a and b]
        for clock, turns in old.turns_s.items()
    }


def entry_of(trial: Trial, measurements: Sequence[Measurement]) -> Entry:
    """One timer's measurements, each from another process, as one entry."""
    first, on_device = measurements[0], sum(m.clock == "device" for m in measurements)
    is_held_alike = all(m.held == first.held for m in measurements)
    watched = {"first_call": [m.first_call_s for m in measurements]}
    if peaks := [m.peak_memory_bytes for m in measurements if m.peak_memory_bytes is not None]:
        watched["memory"] = list(peaks)
    return Entry(
        id=trial.id,
        timer=first.timer,
        backend=first.backend,
        method=first.method,
        cache="cold" if first.settings.cache == "cold" else "warm",
        clock="device" if 2 * on_device > len(measurements) and is_held_alike else "host",
        inputs=trial.inputs,
        model=trial.model,
        dtype=first.dtype or trial.dtype,
        error=trial.error,
        held=first.held,
        tick_s=first.tick_s,
        empty_lap_s=first.empty_lap_s if first.method == "events" else 0.0,
        overhead_s=median_high(m.overhead_s for m in measurements),
        seconds={
            clock: {name: [m.seconds[clock][name] for m in measurements] for name in figures}
            for clock, figures in first.seconds.items()
        },
        watched=watched,
    )
