"""Timing one lap on the host's clock and the device's."""

import sys
import time
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from statistics import median, median_low
from typing import Any, Literal, Self, TypeVar

from msgspec import Struct

from ..arrays import precision
from ..devices import registry
from ..devices.base import Device, Job
from ..errors import GpuperfError
from ..model import SHORTEST_S
from ..settings import Settings
from . import calibration, usage
from .checks.lazy import refuse_if_lazy
from .contention import Contention

T = TypeVar("T")
Now = Callable[[], float]
# A step of a measurement: it yields each lap that it wants run, and returns what it found.
Laps = Generator["Lap", None, T]
# Early calls may keep a workspace. None is a lap whose memory is not watched.
MemoryStage = Literal["early", "later"] | None
# How far marks may exceed the returned kernel events before other work must lie between them.
_MARK_SLACK_S = 50e-6
# A wait for a library that is this much over an idle one's was a wait for work. With the
# CPU's caches cold, merely asking can take 100 us.
_REAL_WAIT_S = 300e-6
_EMPTY_LAPS, _EMPTY_HOLD_S = 5, 300e-6


class Reading(Struct, frozen=True):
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


class Stopwatch:
    def __init__(
        self, device: Device, contention: Contention, settings: Settings, sync: Job | None, now: Now
    ) -> None:
        self.device, self.contention, self.sync, self.now = device, contention, sync, now
        # A library's own queue is not the one that the device's events are on.
        events = device.events if settings.clock == "device" and not sync else None
        self._scale = (events and calibration.scale(events)) or 0.0
        self.events = events if self._scale else None
        self._cold = settings.cache == "cold"
        self._flushes: dict[Device, Job | None] = {}
        self._idle_wait_s = 0.0
        self._is_first = True
        # The other devices that are waited for: at first, all that the process has in use.
        self.others = self._others_in_use()
        self.waited_for_work: set[Device] = set()
        # What the call was seen to use, and the type of its result.
        self.libraries: set[str] = set()
        self.dtype: str | None = None

    def _others_in_use(self) -> list[Device]:
        return [other for other in registry.in_use() if other is not self.device]

    @property
    def subject(self) -> Device:
        """Where the work most likely runs: a test with no device may still use a GPU."""
        gpus = [other for other in self.others if other.info.is_gpu and self._may_work_on(other)]
        return gpus[0] if gpus and self.device.backend == "host" else self.device

    def _may_work_on(self, gpu: Device) -> bool:
        """PyTorch also computes on the CPU, so that the call uses it says nothing of the GPU."""
        has_tensors_there = any(name.startswith(gpu.info.spec) for name in self.libraries)
        return gpu.backend != "torch" or has_tensors_there or gpu in self.waited_for_work

    def keep_only_used_devices(self) -> None:
        """After a watched lap. The rest were started by other tests, or only looked for."""
        named = {d for d in self.others if self.libraries & set(d.libraries) or not d.libraries}
        self.others = [other for other in self.others if other in named | self.waited_for_work]

    def calibrate(self) -> Reading:
        """Learn what waiting for idle libraries costs. Returns what a lap of nothing reads."""
        waits, costly = [], [*self.others, *([self.device] if self.device.waits_by_work else [])]
        for _ in range(_EMPTY_LAPS if costly else 0):
            began = self.now()
            for device in costly:
                device.finish(None)
            waits.append(self.now() - began)
        self._idle_wait_s = min(waits, default=0.0)
        free = [self._empty_lap(0.0) for _ in range(_EMPTY_LAPS)]
        held = [self._empty_lap(_EMPTY_HOLD_S) for _ in range(_EMPTY_LAPS if self.events else 0)]
        host_s, elsewhere_s = median(r.host_s for r in free), median(r.elsewhere_s for r in free)
        device_s = min((reading.device_s or 0.0 for reading in held), default=None)
        return Reading(host_s, 0.0, device_s, elsewhere_s)

    def overhead_s(self, calls: int, hold_s: float) -> float:
        """What the device's clock reads per call, in a held lap of kernels that do nothing."""
        laps = [self._empty_lap(hold_s + _EMPTY_HOLD_S, calls) for _ in range(_EMPTY_LAPS)]
        return median_low([lap.device_s or 0.0 for lap in laps if lap.held] or [0.0])

    def _empty_lap(self, hold_s: float, kernels: int = 0) -> Reading:
        self.start(hold_s)
        if self.events:
            for _ in range(kernels):
                self.events.spin(0)
        return self.stop(self.now(), None, calls=max(kernels, 1))

    def prepare(self) -> None:
        """Empty the cache if it is to be cold, and a library's own queue."""
        if self._cold:
            # Until the call has been watched, another test's GPU may still pass for its subject.
            subject = self.subject if self.libraries else self.device
            if subject not in self._flushes:
                self._flushes[subject] = subject.copy_job(subject.cache_bytes)
            if (flush := self._flushes[subject]) is None:
                raise GpuperfError(f"{subject.backend} cannot flush its cache: use cache='warm'")
            flush()  # reads one cache's worth and writes another
        if self.sync:
            self.sync()

    def start(self, hold_s: float) -> None:
        for device in (self.device, *self.others):
            device.synchronize()
        self._holding = bool(hold_s)
        # The span encloses the counter's readings, so every wait that is counted lies within it.
        self._span_began = time.monotonic()
        self._waited_before_s = self.contention.waited_s()
        if self.events:
            if hold_s:
                self.events.spin(round(hold_s * calibration.steps_per_second(self.events)))
            self._mark = self.events.mark()
        self._began = self.now()

    def stop(self, returned: float, result: object, calls: int, watched: bool = False) -> Reading:
        """`returned` is the host time at which the body ended."""
        if self.sync:
            self.sync()
            returned = self.now()
        device_s, kernel_s, held, drained = None, None, False, returned
        if self.events:
            end = self.events.mark()
            held = self._holding and not self.events.reached(self._mark)
            device_s = self.events.seconds(self._mark, end) * self._scale
            drained = self.now()
        overhead_s = self._idle_wait_s
        if self._is_first:  # the first call may have started a library
            self._is_first, paused = False, self.now()
            refuse_if_lazy(result)
            self.others = self._others_in_use()
            self.dtype = precision.describe(precision.dtypes_in(result))
            overhead_s += self.now() - paused
        if watched:
            self._note_use(result)
        finished = returned
        if self.others or self.device.backend not in ("cpu", "host"):
            for device in (self.device, *self.others):
                device.finish(result)
            finished = max(drained, self.now() - overhead_s)
        waited_s = self.contention.waited_s() - self._waited_before_s
        span = self._span_began, time.monotonic()
        self.contention.poll_helpers()
        if self.events and device_s is not None:
            kernel_s = self.events.kernel_seconds(result) if calls == 1 else None
            if kernel_s is not None:
                device_s = max(kernel_s * self._scale, device_s - _MARK_SLACK_S)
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
        )

    def _note_use(self, result: object) -> None:
        def wait_s(device: Device) -> float:
            began = self.now()
            device.finish(result)
            return self.now() - began

        self.waited_for_work = {d for d in self.others if wait_s(d) > 2 * wait_s(d) + _REAL_WAIT_S}
        self.libraries |= usage.libraries_of(result)


@dataclass(eq=False)
class Lap:
    """One timed region, entered once. Set `result` to hand over kernel events or JAX arrays."""

    # None if the lap is not timed.
    stopwatch: Stopwatch | None
    calls: int = 1
    hold_s: float = 0.0
    # Whether it notes the libraries and devices that the call uses.
    watched: bool = False
    # Whether it is the call after the measurement, whose result the test will get.
    is_last: bool = False
    watches_memory: MemoryStage = None
    result: Any = None
    reading: Reading | None = None
    # Each is entered before the clock starts, and left when the work is done.
    observers: list[Callable[[Any], AbstractContextManager[object]]] = field(default_factory=list)
    _observing: ExitStack | None = None

    def __enter__(self) -> Self:
        if self._observing:
            raise GpuperfError("a lap times one region: use a second timer for another")
        self._observing = ExitStack()
        for observer in self.observers:
            self._observing.enter_context(observer(self))
        if stopwatch := self.stopwatch:
            stopwatch.prepare()
            stopwatch.start(self.hold_s)
            if self.watched:
                self._watch = usage.watching(sys._getframe(1), stopwatch.libraries)
                self._watch.__enter__()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: Any, traceback: Any) -> None:
        stopwatch = self.stopwatch
        returned = stopwatch.now() if stopwatch else 0.0
        if self.watched:
            self._watch.__exit__(None, None, None)
        assert self._observing
        if kind:
            self._observing.__exit__(kind, error, traceback)
            return
        with self._observing:
            if stopwatch:
                self.reading = stopwatch.stop(returned, self.result, self.calls, self.watched)
            else:
                refuse_if_lazy(self.result)
        self.result = None
