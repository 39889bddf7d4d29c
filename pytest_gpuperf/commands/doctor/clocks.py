"""The timer, held to work whose duration is known from long runs on the host's clock."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...devices.base import Device, Job
from ...errors import GpuperfError
from ...model import Measurement
from ...settings import Settings
from ...timing import calibration
from ...timing.mode import Mode, Turns
from ...timing.timer import Timer
from ...units import change, seconds

_DURATIONS_S = (10e-6, 100e-6, 1e-3, 10e-3)
# How far a reading may be from the truth. A CPU's speed wanders between the two measurements.
_GPU_FACTOR, _CPU_FACTOR, _SAME_LAPS_FACTOR = 1.1, 2.5, 1.25


class Check(NamedTuple):
    what: str
    finding: str
    # None if this device has no such thing to check.
    passed: bool | None


def measure(device: Device, job: Job, turns: Turns | None = None) -> Measurement:
    mode = Mode(rate_against_peak=False, turns=turns, now=time.perf_counter)
    timer = Timer(device, Settings(), mode)
    timer(job)
    measurement = timer.measurements["main"]
    assert measurement
    return measurement


def fastest_s(measurement: Measurement) -> float:
    return measurement.net_s(measurement.seconds[measurement.clock]["min"])


class KnownWork:
    """A spinning kernel where the device has events. Elsewhere, some matrix products."""

    def __init__(self, device: Device) -> None:
        self._device, self._events = device, device.events
        if self._events and not calibration.scale(self._events):
            raise GpuperfError(
                "the device's clock disagrees with the host's, so tests use the host's"
            )
        if self._events:
            self._run: Callable[[int], object] = self._events.spin
            units = round(0.02 * calibration.steps_per_second(self._events))
        else:
            work = device.compute_job()
            job = work[0] if work else device.copy_job(2**24) or device.synchronize
            self._run, units = lambda times: [job() for _ in range(times)], 4
        self.unit_s = min(self._host_s(units) for _ in range(8)) / units

    def _host_s(self, units: int) -> float:
        self._device.synchronize()
        began = time.perf_counter()
        self._run(units)
        self._device.synchronize()
        return time.perf_counter() - began

    def units(self, duration_s: float) -> int:
        return max(1, round(duration_s / self.unit_s))

    def job(self, units: int) -> Job:
        return lambda: self._run(units)


def checks(device: Device, work: KnownWork) -> Iterator[Check]:
    events = device.events
    factor = _GPU_FACTOR if device.info.is_gpu else _CPU_FACTOR

    def held_to(what: str, job: Job, units: int) -> tuple[Check, Measurement]:
        known_s, found = units * work.unit_s, measure(device, job)
        read_s, room_s = fastest_s(found), found.empty_lap_s + found.tick_s
        is_close = known_s / factor - room_s <= read_s <= known_s * factor + 2 * room_s
        is_seen = not any(doubt.kind == "unseen" for doubt in found.doubts)
        finding = f"read {seconds(read_s)} ({change(read_s / known_s)}) on the {found.clock} clock"
        return Check(f"{what} of {seconds(known_s)}", finding, is_close and is_seen), found

    for units in sorted({*map(work.units, _DURATIONS_S), *([] if events else [4])}):
        check, longest = held_to("work", work.job(units), units)
        yield check
    if "device" in longest.seconds:
        ratio = longest.seconds["device"]["min"] / longest.seconds["host"]["min"]
        agree = 1 / _SAME_LAPS_FACTOR <= ratio <= _SAME_LAPS_FACTOR
        yield Check("device clock against the host's", change(ratio), agree)

    units = work.units(2e-3)
    job = work.job(units)
    yield held_to(
        "work that synchronises,", lambda: (job(), device.synchronize(), job()), 2 * units
    )[0]
    if events and (elsewhere := events.spin_elsewhere(units)):
        yield held_to("work on another stream,", elsewhere, units)[0]
    else:
        yield Check("work on another stream", "this device has none", None)
    tick = f"{seconds(calibration.tick_s(events))} or finer" if events else "the host clock's"
    yield Check("tick", f"{tick}; an empty lap takes {seconds(longest.empty_lap_s)}", None)
