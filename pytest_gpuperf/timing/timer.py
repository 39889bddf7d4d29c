"""The `gpu_timer` fixture."""

import inspect
import time
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import repeat
from pathlib import Path
from types import CoroutineType, FunctionType
from typing import Any, TypeVar

from ..devices import machine, registry
from ..devices.base import Device, Job
from ..errors import GpuperfError, called_as, is_for_users
from ..inputs.corpus import Corpus
from ..model import DEFAULT_TIMER, Measurement, Profile
from ..settings import Settings
from .checks.first_and_last import FirstAndLastCall
from .checks.lazy import awaited
from .checks.rotation import Reference, Rotation
from .contention import Contention
from .measurement import measurement_of
from .rank_sync import RankSync
from .sampler import Sampler, Turns
from .stopwatch import Lap, Stopwatch
from .work import Work

__tracebackhide__ = is_for_users

T = TypeVar("T")


@dataclass(frozen=True)
class Mode:
    """How this process times: the same for all its tests."""

    measuring: bool = True
    # When not measuring: by timer, what an earlier process measured, for a test that reads it.
    measured: Mapping[str, Measurement] = field(default_factory=dict)
    # A few samples only, because other processes will do the real measuring.
    brief: bool = False
    # Sample for at least this long, to see a quiet moment of a busy machine.
    linger_s: float = 0.0
    rate_against_peak: bool = True
    # Look for work that the clock misses, or that is not done. Once for each side is enough.
    checks_clock: bool = True
    # Go on to profile each timer. The timings of such a process decide nothing.
    profiles: bool = False
    # The timers that an earlier process has profiled.
    profiled: Collection[str] = ()
    turns: Turns | None = None
    # The timers that are still wanted, if not all. A program runs no others.
    only: list[str] | None = None
    # In a worker: the pytest process that started it.
    run_pid: int | None = None
    # This process's place among a test's ranks.
    rank_sync: RankSync | None = None
    # How long a request may take.
    timeout_s: float = 300
    now: Callable[[], float] = time.perf_counter


@dataclass(frozen=True)
class _Request:
    name: str
    work: Work
    settings: Settings
    sync: Job | None
    may_batch: bool = False
    rotation: Rotation | None = None


class Timer:
    def __init__(
        self,
        device: Device,
        settings: Settings,
        mode: Mode,
        sync: Job | None = None,
        corpus: Corpus | None = None,
    ) -> None:
        self.device, self.mode = device, mode
        self.settings, self._sync, self._corpus = settings, sync, corpus or Corpus(Path())
        # By timer name; None when nothing is being measured.
        self.measurements: dict[str, Measurement | None] = {}
        self.environment: dict[str, str] = {}
        self.libraries: set[str] = set()
        self.notes: list[str] = []
        # Of the last timer. A measurement keeps only some.
        self.every_sample_s: list[float] = []
        # The timers whose first result the test's assertions have not been shown to hold for.
        self.unproven: set[str] = set()

    @called_as("gpu_timer(lambda: work(x)), with any settings as keywords")
    def __call__(
        self,
        fn: Callable[..., T],
        *,
        name: str = DEFAULT_TIMER,
        inputs: Callable[[], tuple[Any, ...]] | None = None,
        expect: Callable[..., object] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        setup: Callable[[], object] | None = None,
        flops: float | None = None,
        bytes_moved: float | None = None,
        items: float | None = None,
        unit: str = "item",
        **settings: object,
    ) -> T:
        """Warm up, sample `fn`, and return its last result. `setup()` precedes each, untimed.

        Calls rotate over several results of `inputs()`, and must give what `expect` does.
        """
        __tracebackhide__ = True
        _check_functions(fn, inputs, expect, setup)
        if expect is None and (rtol is not None or atol is not None):
            raise GpuperfError("rtol and atol are for expect=, which is missing")
        request = self._request(name, Work.of(flops, bytes_moved, items, unit), settings)
        if inputs or expect:
            reference = Reference(expect, rtol, atol) if expect else None
            calls = request.settings.calls if self.mode.measuring else 1
            drawing = self._corpus.further_set
            rotation = Rotation(fn, setup, inputs, reference, drawing, self.mode.now, calls)
            # Each rank would look for as long as it saw fit, and leave the others waiting.
            looks = self.mode.checks_clock and not self.mode.rank_sync
            with closing(self._laps(replace(request, rotation=rotation))) as laps:
                result: T = rotation.run(laps, looks_for_a_cache=looks)
            return result
        with closing(self._laps(replace(request, may_batch=setup is None))) as laps:
            for lap in laps:
                last: list[T] = []  # the previous result is freed here, outside the timed region
                if setup:
                    setup()
                all_but_last = repeat(None, lap.calls - 1)
                with lap:
                    for _ in all_but_last:
                        fn()
                    lap.result = fn()
                    if type(lap.result) is CoroutineType:
                        fn, lap.result = awaited(fn, lap.result)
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
        return self._laps(self._request(name, Work.of(flops, bytes_moved, items, unit), settings))

    @called_as("gpu_timer.load(request, requests=1000, concurrency=8), or with rate=200")
    def load(
        self,
        request: Callable[[], object],
        *,
        requests: int = 1000,
        concurrency: int | None = None,
        rate: float | None = None,
        name: str = "load",
        budget: Mapping[str, str | float] | None = None,
        **settings: object,
    ) -> list[Any]:
        """Call `request` under load, gate its percentiles and throughput, and give its results."""
        __tracebackhide__ = True
        from .load.run import Load, Plan  # asyncio is slow to import

        _require_function(request, "gpu_timer.load(lambda: serve(x))", bare=True)
        if unknown := settings.keys() - {"tolerance", "floor"}:
            raise GpuperfError(f"a load takes tolerance and floor, but not {unknown.pop()}")
        plan = Plan.of(requests, concurrency, rate, {} if budget is None else budget)
        return Load(self, name, plan, self.settings.overridden(settings, "a load")).run(request)

    def _request(self, name: str, work: Work, overrides: dict[str, object]) -> _Request:
        sync = overrides.pop("sync", self._sync)
        if sync is not None and not callable(sync):
            raise GpuperfError(
                f"sync takes a function that waits, such as queue.join, got {sync!r}"
            )
        settings = self.settings.overridden(overrides, "gpu_timer")
        if self.mode.brief:
            settings = replace(settings, min_time_s=0, max_time_s=0, slow_calls_s=0, max_warmup_s=0)
        if self.mode.profiles:
            settings = replace(settings, min_samples=1)
        if settings.max_time_s and self.mode.linger_s > settings.min_time_s:
            settings = replace(settings, min_time_s=self.mode.linger_s)
        return _Request(name, work, settings, sync)

    def claim(self, name: str) -> str:
        """Reserve a name among the test's timers and figures."""
        if not isinstance(name, str) or not name or not name.isprintable():
            raise GpuperfError(f"a name must be some printable text, got {name!r}")
        name = str(name)  # a subclass, such as NumPy's, could not be sent between processes
        if name in self.measurements:
            raise GpuperfError(
                f"this test already has a timer or a figure {name!r}: give each its own name="
            )
        self.measurements[name] = None
        return name

    def _laps(self, request: _Request) -> Generator[Lap, None, None]:
        __tracebackhide__ = True
        name, settings, mode = self.claim(request.name), request.settings, self.mode
        if not mode.measuring:
            lap = Lap(None)
            lap.observers.append(lambda _: self._waiting(request.sync))
            yield lap
            self.measurements[name] = mode.measured.get(name)
            return
        if mode.turns:  # the other side needs the room that the test's set-up has left cached
            registry.release_memory()
        stopwatch = Stopwatch(
            self.device,
            Contention(mode.run_pid),
            use_events=settings.clock == "device",
            cold=settings.cache == "cold",
            sync=request.sync,
            now=mode.now,
        )
        if mode.rank_sync and mode.rank_sync.rank:
            self.measurements[name] = yield from mode.rank_sync.follow(stopwatch)
            return
        laps = self._measuring_laps(name, request, stopwatch)
        with closing(laps):
            yield from mode.rank_sync.lead(laps) if mode.rank_sync else laps
        if mode.rank_sync:
            mode.rank_sync.conclude(self.measurements[name])

    def _measuring_laps(
        self, name: str, request: _Request, stopwatch: Stopwatch
    ) -> Generator[Lap, None, None]:
        __tracebackhide__ = True
        settings, mode = request.settings, self.mode
        sampler = Sampler(
            stopwatch, settings, may_batch=request.may_batch, checks_clock=mode.checks_clock
        )
        ends, laps = self._first_and_last(request), sampler.laps(name, mode.turns)
        with closing(stopwatch.contention):
            yield from ends.observe(laps, settings.calls) if ends else laps
        measurement = measurement_of(sampler, name, request.work, mode.rate_against_peak)
        readings_s = sampler.samples.seconds(measurement.clock)
        self.every_sample_s = list(map(measurement.net_s, readings_s))
        if mode.rank_sync and not settings.calls:
            yield from mode.rank_sync.laps_for_own_times(stopwatch)
        if mode.profiles and name not in mode.profiled:
            from . import under_profilers

            # A fixed number of calls leaves none to profile.
            laps_under = under_profilers.laps(stopwatch, settings.watch)
            measurement.profile = Profile() if settings.calls else (yield from laps_under)
            under_profilers.add_compiles(measurement.profile, *sampler.compiled)
        self.environment |= machine.environment(stopwatch.subject)
        self.libraries |= set(stopwatch.subject.libraries)
        if not settings.calls and (ends or request.rotation):
            yield ends.last_lap(stopwatch, measurement) if ends else Lap.last(stopwatch)
        if ends and ends.add_warnings(measurement):
            self.unproven.add(name)
        measurement.notes += request.rotation.notes if request.rotation else []
        self.measurements[name] = measurement

    @contextmanager
    def _waiting(self, sync: Job | None) -> Iterator[None]:
        yield
        if sync:
            sync()
        self.device.synchronize()

    def _first_and_last(self, request: _Request) -> FirstAndLastCall | None:
        rotation, calls = request.rotation, request.settings.calls
        if not self.mode.checks_clock or (rotation and calls):
            return None
        is_checked = bool(rotation and rotation.reference)
        return FirstAndLastCall(
            [] if is_checked else self._corpus.arrays(),
            self.mode.now,
            is_varied=bool(rotation and rotation.make),
            trusts_the_unseen=is_checked or bool(calls),
        )

    def unfinished(self) -> list[str]:
        """Timers that were started, and abandoned before they had measured."""
        abandoned = [name for name, found in self.measurements.items() if found is None]
        return abandoned if self.mode.measuring else []

    def on(self, device: Device) -> "Timer":
        """A timer for another device, whose measurements count as this one's."""
        other = Timer(device, self.settings, self.mode, self._sync, self._corpus)
        other.measurements, other.environment = self.measurements, self.environment
        other.libraries, other.unproven = self.libraries, self.unproven
        return other


def _check_functions(fn: object, inputs: object, expect: object, setup: object) -> None:
    takes = "gpu_timer(work, inputs=lambda: (x,), expect=reference)"
    is_bare = inputs is None
    _require_function(fn, "gpu_timer(lambda: work(x))" if is_bare else takes, bare=is_bare)
    if expect is not None:
        usage = "expect=lambda: reference(x)" if is_bare else "expect=lambda x: reference(x)"
        _require_function(expect, usage, bare=is_bare)
    for given, usage in ((inputs, "inputs=lambda: (x, y)"), (setup, "setup=lambda: reset(x)")):
        if given is not None:
            _require_function(given, usage, bare=True)


def _require_function(given: Any, usage: str, *, bare: bool) -> None:
    """A `bare` one is called with no arguments."""
    if not callable(given):
        raise GpuperfError(f"gpu_timer takes a function, got {given!r:.60}: write {usage}")
    if bare and isinstance(given, FunctionType):
        try:
            inspect.signature(given, follow_wrapped=False).bind()
        except TypeError as error:
            raise GpuperfError(f"{given.__name__} is {error}: write {usage}") from None
