"""From a sampler's laps to a `Measurement`, with every reason to doubt it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from statistics import median
from typing import TypeVar

from ..devices import machine
from ..errors import GpuperfError
from ..model import Clock, Doubt, Measurement, busy, net_s
from ..units import seconds
from . import calibration, peaks
from .sampler import Sampler
from .statistics import drift, quantile, summarize

T = TypeVar("T")
_KEPT_SAMPLES, _KEPT_WARMUP, _KEPT_TELEMETRY = 120, 20, 40
_IDLE_DEVICE = "next to nothing ran on the device, so it is timed on the host clock"
_BLOCKS = "it synchronises or blocks, so its device time includes host delays"
_OVER_QUOTA = (
    "its threads ran into the container's CPU quota. Use fewer threads, or raise the quota"
)
_IF_INTENDED = 'If that is intended, set clock="host"'


@dataclass
class Work:
    """How much one call does, from which its rates follow."""

    flops: float | None
    bytes_moved: float | None
    items: float | None
    unit: str

    def __post_init__(self) -> None:
        if not isinstance(self.unit, str) or not self.unit or not self.unit.isprintable():
            raise GpuperfError(f"unit must be a word such as 'token', got {self.unit!r}")
        if self.items is None and self.unit != "item":
            raise GpuperfError(f"unit={self.unit!r} needs items=, the number of them in one call")
        for name in ("flops", "bytes_moved", "items"):
            given = getattr(self, name)
            if not (given is None or (isinstance(given, Real) and 0 <= float(given) < math.inf)):
                raise GpuperfError(f"{name} must be a number that is not negative, got {given!r}")
            setattr(self, name, float(given or 0))


def measurement_of(sampler: Sampler, work: Work) -> Measurement:
    observation = sampler.observation
    stopwatch, subject = sampler.stopwatch, sampler.stopwatch.subject
    clock, notes = _clock(sampler)
    taken, contention, turns = sampler.samples, stopwatch.contention, sampler.turns
    overhead_s = sampler.overhead_s if clock == "device" else 0.0
    samples = [net_s(reading_s, overhead_s) for reading_s in taken.seconds(clock)]
    ordered = sorted(samples)
    median_s = quantile(ordered, 0.5)
    flops, bytes_moved = work.flops, work.bytes_moved
    gflops, gbps = (amount / median_s / 1e9 if amount else None for amount in (flops, bytes_moved))
    doubts, share = [Doubt("unseen", sampler.unseen)] if sampler.unseen else [], None
    if clock in taken.spoiled:
        doubts.append(busy(taken.load, ", and spoiled nearly every sample", contention.taker))
    if contention.exceeds_quota:
        notes.append(_OVER_QUOTA)
    if ratio := drift(samples):
        # With no figure, so that a report says it once for all such tests.
        if ratio > 1:
            doubts.append(Doubt("drift", "latency drifted upwards during the measurement"))
        else:
            doubts.append(Doubt("settling", "latency was still falling during the measurement"))
    if (
        observation.mode.rate_against_peak
        and (flops or bytes_moved)
        and peaks.can_vouch_for(subject)
    ):
        share = peaks.share_of_peak(subject, gflops, gbps)
        if question := peaks.impossibility(subject, gflops, gbps, bytes_moved):
            doubts.append(Doubt("impossible", question))
    found = Measurement(
        timer=observation.name,
        backend=stopwatch.device.backend,
        hardware=machine.hardware(subject.info),
        settings=sampler.settings,
        method="events" if stopwatch.events else "host",
        clock=clock,
        seconds={name: summarize(taken.seconds(name)) for name in taken.by_clock},
        first_call_s=sampler.first_call_s,
        samples=len(samples),
        batch=sampler.batch,
        spread=(quantile(ordered, 0.75) - quantile(ordered, 0.25)) / median_s,
        p95_s=quantile(ordered, 0.95) if len(ordered) >= 20 else None,
        p99_s=quantile(ordered, 0.99) if len(ordered) >= 100 else None,
        p999_s=quantile(ordered, 0.999) if len(ordered) >= 1000 else None,
        items_per_s=work.items / median_s if work.items else None,
        unit=str(work.unit),
        gflops=gflops,
        gbps=gbps,
        share_of_peak=share,
        peak_memory_bytes=sampler.memory.peak_bytes,
        kept_memory_bytes=sampler.memory.kept_bytes,
        tuned=sampler.choices,
        warmup_s=[float(f"{s:.4g}") for s in _thinned(sampler.warmup_s, _KEPT_WARMUP)],
        samples_s=[float(f"{s:.4g}") for s in _thinned(samples, _KEPT_SAMPLES)],
        telemetry=_thinned(observation.telemetry, _KEPT_TELEMETRY),
        turns_s={name: taken.turns(name, turns) for name in taken.by_clock if turns},
        load=taken.load,
        job={name: n for name, n in (("items", work.items), ("flops", flops)) if n},
        dtype=stopwatch.dtype,
        held=bool(sampler.hold_s) if stopwatch.events else None,
        tick_s=calibration.tick_s(stopwatch.events) / sampler.batch if stopwatch.events else 0.0,
        empty_lap_s=sampler.empty.host_s / sampler.batch,
        overhead_s=sampler.overhead_s,
        doubts=doubts,
        notes=notes,
    )
    return observation.add_to(found)


def _thinned(values: Sequence[T], most: int) -> list[T]:
    kept = min(most, len(values))
    return [values[i * len(values) // kept] for i in range(kept)]


def _clock(sampler: Sampler) -> tuple[Clock, list[str]]:
    """The clock that tells the truth about this work, and what the device's did not see."""
    if not sampler.stopwatch.events:
        return "host", []
    device_s, host_s = (median(sampler.samples.seconds(clock)) for clock in ("device", "host"))
    empty, tick_s = sampler.empty, calibration.tick_s(sampler.stopwatch.events)
    slack_s = (empty.host_s + empty.elsewhere_s) / sampler.batch
    unheld = [sample.reading for sample in sampler.samples.by_clock["host"]]
    elsewhere_s = median(reading.elsewhere_s for reading in unheld)
    if elsewhere_s > max(slack_s, device_s / 4):
        escaped = f"{seconds(elsewhere_s)} of work ran on another stream or queue"
        return "host", [f"{escaped}, so it is timed on the host clock. {_IF_INTENDED}"]
    is_empty = device_s * sampler.batch <= 1.25 * (empty.device_s or 0) + tick_s / 2
    if (is_empty and not unheld[0].from_kernel_events) or host_s > max(slack_s, 100 * device_s):
        return "host", [f"{_IDLE_DEVICE}. {_IF_INTENDED}"]
    if not sampler.hold_s and not sampler.settings.calls:
        return "device", [f"{_BLOCKS}. {_IF_INTENDED}"]
    return "device", []
