"""Timing one lap on the host's clock and the device's."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import TracebackType
from typing import Any, Self

from ..devices import registry
from ..devices.base import Device, Events, Job
from ..errors import GpuperfError, is_for_users
from ..precision import dtype_in
from .contention import Contention

__tracebackhide__ = is_for_users

SHORTEST_S = 1e-12
# How far marks may exceed the returned kernel events before other work must lie between them.
_MARK_SLACK_S = 50e-6


@dataclass(frozen=True)
class Reading:
    """One lap, per call."""

    host_s: float  # until all devices were idle
    submit_s: float  # until the body returned
    device_s: float | None = None
    elsewhere_s: float = 0.0  # spent waiting after the timed queue had finished
    held: bool = False  # the device started only after all the work was submitted
    from_kernel_events: bool = False
    # Of the whole lap: its calls, when it ran, and how long its thread waited for a core.
    calls: int = 1
    span: tuple[float, float] = (0.0, 0.0)
    waited_s: float = 0.0
    dtype: str | None = None  # of the first lap's result


class Stopwatch:
    def __init__(
        self,
        device: Device,
        contention: Contention,
        *,
        use_events: bool,
        cold: bool,
        now: Callable[[], float] = time.perf_counter,
    ) -> None:
        self.device, self.contention, self.now = device, contention, now
        self.events = device.events if use_events else None
        self._cold = cold
        self._flush: Job | None = None
        self._idle_wait_s = 0.0
        self._surveyed = False
        self._survey()

    def _survey(self) -> None:
        self.others = [other for other in registry.in_use() if other is not self.device]
        self._devices = [self.device, *self.others]

    @property
    def subject(self) -> Device:
        """Where the work most likely runs: a test with no device may still use a GPU."""
        gpus = [other for other in self.others if other.info.is_gpu]
        # PyTorch is listed only if it holds memory on the card; CuPy whenever it is imported.
        gpus.sort(key=lambda other: other.backend == "cuda")
        return gpus[0] if gpus and self.device.backend == "host" else self.device

    def calibrate(self) -> None:
        """Learn what waiting for idle libraries costs: it depends on what earlier tests loaded."""
        waits = []
        for _ in range(5 if self.others else 0):
            began = self.now()
            for other in self.others:
                other.finish(None)
            waits.append(self.now() - began)
        self._idle_wait_s = min(waits, default=0.0)

    def start(self, hold_s: float) -> None:
        if self._cold:
            self._evict_cache()
        for device in self._devices:
            device.synchronize()
        self._holding = bool(hold_s)
        # The span encloses the counter's readings, so every wait that is counted lies within it.
        self._span_began = time.monotonic()
        self._waited_before_s = self.contention.waited_s()
        if self.events:
            if hold_s:
                self.events.spin(round(hold_s * _steps_per_second(self.events)))
            self._mark = self.events.mark()
        self._began = self.now()

    def stop(self, returned: float, result: object, calls: int) -> Reading:
        """`returned` is the host time at which the body ended."""
        device_s, kernel_s, held, drained = None, None, False, returned
        if self.events:
            end = self.events.mark()
            held = self._holding and not self.events.reached(self._mark)
            device_s = self.events.seconds(self._mark, end)
            drained = self.now()
        overhead_s = self._idle_wait_s
        is_first = not self._surveyed
        if is_first:  # the first call may have started a library
            self._surveyed, paused = True, self.now()
            self._survey()
            overhead_s += self.now() - paused
        finished = returned
        if self.others or self.device.backend not in ("cpu", "host"):
            for device in self._devices:
                device.finish(result)
            finished = max(drained, self.now() - overhead_s)
        waited_s = self.contention.waited_s() - self._waited_before_s
        span = self._span_began, time.monotonic()
        self.contention.poll_helpers()
        if self.events and device_s is not None:
            kernel_s = self.events.kernel_seconds(result) if calls == 1 else None
            if kernel_s is not None:
                device_s = max(kernel_s, device_s - _MARK_SLACK_S)
            device_s = max(device_s / calls, SHORTEST_S)
        return Reading(
            host_s=max((finished - self._began) / calls, SHORTEST_S),
            submit_s=(returned - self._began) / calls,
            device_s=device_s,
            elsewhere_s=(finished - drained) / calls if self.events else 0.0,
            held=held,
            from_kernel_events=kernel_s is not None,
            calls=calls,
            span=span,
            waited_s=waited_s,
            dtype=dtype_in(result) if is_first else None,
        )

    def _evict_cache(self) -> None:
        self._flush = self._flush or self.subject.copy_job(self.subject.cache_bytes)
        if self._flush is None:
            raise GpuperfError(f"{self.subject.backend} cannot flush its cache: use cache='warm'")
        self._flush()  # reads one cache's worth and writes another


@cache
def _steps_per_second(events: Events) -> float:
    def spun_s(steps: int) -> float:
        start = events.mark()
        events.spin(steps)
        return events.seconds(start, events.mark())

    steps = 1000
    spun_s(steps)  # compiles the kernel
    while (took_s := min(spun_s(steps), spun_s(steps))) < 1e-3 and steps < 2**32:
        steps *= 4
    return steps / max(took_s, 1e-3)


class Lap:
    """One timed region, entered once. Set `result` to hand over kernel events or JAX arrays."""

    def __init__(self, stopwatch: Stopwatch | None, calls: int = 1, hold_s: float = 0.0) -> None:
        self.calls = calls
        self.result: Any = None
        self.reading: Reading | None = None
        self._stopwatch, self._hold_s = stopwatch, hold_s
        self._entered = False

    def __enter__(self) -> Self:
        if self._entered:
            raise GpuperfError("a lap times one region: use a second timer for another")
        self._entered = True
        if self._stopwatch:
            self._stopwatch.start(self._hold_s)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        if self._stopwatch and kind is None:
            self.reading = self._stopwatch.stop(self._stopwatch.now(), self.result, self.calls)
        self.result = None
