"""The `gpu_timer` fixture."""

import inspect
import time
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import repeat
from types import FunctionType
from typing import Any, TypeVar

from ..devices import machine, registry
from ..devices.base import Device, Job
from ..errors import GpuperfError, called_as, is_for_users
from ..records import DEFAULT_TIMER, Measurement
from ..settings import Settings
from .contention import Contention
from .sampler import Sampler, Turns
from .stopwatch import Lap, Stopwatch
from .summary import measurement_of
from .work import Work

__tracebackhide__ = is_for_users

T = TypeVar("T")


@dataclass(frozen=True)
class Mode:
    """How this process times: the same for all its tests."""

    measuring: bool = True
    # A few samples only, because other processes will do the real measuring.
    brief: bool = False
    # Sample for at least this long, to see a quiet moment of a busy machine.
    linger_s: float = 0.0
    rate_against_peak: bool = True
    # Look for work that the clock misses. Once for each version of the code is enough.
    checks_clock: bool = True
    # Go on to profile each timer. The timings of such a process decide nothing.
    profiles: bool = False
    # The timers that an earlier process has profiled.
    profiled: Collection[str] = ()
    turns: Turns | None = None
    # In a worker: the pytest process that started it.
    run_pid: int | None = None
    now: Callable[[], float] = time.perf_counter


class Timer:
    def __init__(
        self, device: Device, settings: Settings, mode: Mode, sync: Job | None = None
    ) -> None:
        self.device, self.mode = device, mode
        self.settings, self._sync = settings, sync
        # By timer name; None when nothing is being measured.
        self.measurements: dict[str, Measurement | None] = {}
        self.environment: dict[str, str] = {}
        self.libraries: set[str] = set()

    @called_as("gpu_timer(lambda: work(x)), with any settings as keywords")
    def __call__(
        self,
        fn: Callable[[], T],
        *,
        name: str = DEFAULT_TIMER,
        setup: Callable[[], object] | None = None,
        flops: float | None = None,
        bytes_moved: float | None = None,
        items: float | None = None,
        unit: str = "item",
        **settings: object,
    ) -> T:
        """Warm up, sample `fn()`, and return its last result. `setup()` precedes each, untimed."""
        __tracebackhide__ = True
        _require_function(fn, "gpu_timer(lambda: work(x))")
        if setup is not None:
            _require_function(setup, "setup=lambda: reset(x)")
        work = Work.of(flops, bytes_moved, items, unit)
        with closing(self._laps(name, work, settings, setup is None)) as laps:
            for lap in laps:
                last: list[T] = []  # the previous result is freed here, outside the timed region
                if setup:
                    setup()
                all_but_last = repeat(None, lap.calls - 1)
                with lap:
                    for _ in all_but_last:
                        fn()
                    lap.result = fn()
                    last = [lap.result]
        return last[0]

    @called_as("gpu_timer.laps(name), with any settings as keywords")
    def laps(
        self,
        name: str = DEFAULT_TIMER,
        *,
        flops: float | None = None,
        bytes_moved: float | None = None,
        items: float | None = None,
        unit: str = "item",
        **settings: object,
    ) -> Iterator[Lap]:
        """Yield as many laps as the measurement needs. Only `with lap:` is timed."""
        return self._laps(name, Work.of(flops, bytes_moved, items, unit), settings, may_batch=False)

    def _laps(
        self,
        name: str,
        work: Work,
        overrides: dict[str, object],
        may_batch: bool,
    ) -> Generator[Lap, None, None]:
        __tracebackhide__ = True
        sync = overrides.pop("sync", self._sync)
        if sync is not None and not callable(sync):
            raise GpuperfError(
                f"sync takes a function that waits, such as queue.join, got {sync!r}"
            )
        settings = self.settings.overridden(overrides, "gpu_timer")
        if not isinstance(name, str) or not name or not name.isprintable():
            raise GpuperfError(f"a timer's name must be some printable text, got {name!r}")
        name = str(name)  # a subclass, such as NumPy's, could not be sent between processes
        if name in self.measurements:
            raise GpuperfError(f"this test already has a timer {name!r}: give each its own name=")
        self.measurements[name] = None
        if not self.mode.measuring:
            yield Lap(None)
            if sync:
                sync()
            self.device.synchronize()
            return
        if self.mode.brief:
            settings = replace(settings, min_time_s=0, max_time_s=0, slow_calls_s=0, max_warmup_s=0)
        if self.mode.profiles:
            settings = replace(settings, min_samples=1)
        if settings.max_time_s and self.mode.linger_s > settings.min_time_s:
            settings = replace(settings, min_time_s=self.mode.linger_s)
        if self.mode.turns:  # the other side needs the room that the test's set-up has left cached
            registry.release_memory()
        stopwatch = Stopwatch(
            self.device,
            Contention(self.mode.run_pid),
            use_events=settings.clock == "device",
            cold=settings.cache == "cold",
            sync=sync,
            now=self.mode.now,
        )
        sampler = Sampler(
            stopwatch, settings, may_batch=may_batch, checks_clock=self.mode.checks_clock
        )
        with closing(stopwatch.contention):
            yield from sampler.laps(name, self.mode.turns)
        rate = self.mode.rate_against_peak
        measurement = measurement_of(sampler, name, work, rate)
        if self.mode.profiles and name not in self.mode.profiled:
            from . import profile

            measurement.profile = yield from profile.laps(stopwatch)
        self.measurements[name] = measurement
        self.environment |= machine.environment(stopwatch.subject)
        self.libraries |= set(stopwatch.subject.libraries)

    def unfinished(self) -> list[str]:
        """Timers that were started, and abandoned before they had measured."""
        abandoned = [name for name, found in self.measurements.items() if found is None]
        return abandoned if self.mode.measuring else []

    def on(self, device: Device) -> "Timer":
        """A timer for another device, whose measurements count as this one's."""
        other = Timer(device, self.settings, self.mode, self._sync)
        other.measurements, other.environment = self.measurements, self.environment
        other.libraries = self.libraries
        return other


def _require_function(given: Any, usage: str) -> None:
    if not callable(given):
        raise GpuperfError(f"gpu_timer takes a function, got {given!r:.60}: write {usage}")
    if isinstance(given, FunctionType):
        try:
            inspect.signature(given, follow_wrapped=False).bind()
        except TypeError as error:
            raise GpuperfError(f"{given.__name__} is {error}: write {usage}") from None
