"""The `gpu_timer` fixture."""

import dis
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from copy import copy
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path
from types import CoroutineType, FunctionType
from typing import Any, TypeVar, cast

from ..devices import machine
from ..devices.base import Device, Job
from ..errors import GpuperfError, called_as
from ..inputs.corpus import Corpus
from ..model import DEFAULT_TIMER
from ..settings import Settings
from . import coroutines, usage
from .checks.first_and_last import FirstAndLastCall
from .checks.rotation import Rotation
from .measurement import Work, measurement_of
from .mode import Mode
from .observation import Observation
from .recorder import Recorder
from .sampler import Sampler
from .stopwatch import Lap, Laps, Stopwatch

T = TypeVar("T")


@dataclass
class _Request:
    name: str
    work: Work
    settings: Settings
    sync: Job | None
    observation: Observation
    may_batch: bool = False
    rotation: Rotation | None = None


class Timer(Recorder):
    def __init__(
        self,
        device: Device,
        settings: Settings,
        mode: Mode,
        sync: Job | None = None,
        corpus: Corpus | None = None,
    ) -> None:
        super().__init__(device, settings, mode)
        self._sync, self._corpus = sync, corpus or Corpus(Path())
        self.libraries: set[str] = set()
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
        request = self._request(name, Work(flops, bytes_moved, items, unit), settings)
        mode = self.mode
        if inputs or expect:
            calls = request.settings.calls if mode.measuring else 1
            request.rotation = Rotation(
                fn, setup, inputs, expect, rtol, atol, self._corpus.further_set, mode.now, calls
            )
        request.may_batch = setup is None and not request.rotation
        with coroutines.limited_to(mode.timeout_s), closing(self._laps(request)) as laps:
            if request.rotation:
                # Each rank would look for as long as it saw fit, and leave the others waiting.
                looks = mode.checks_clock and not mode.rank_sync
                return cast(T, request.rotation.run(laps, looks_for_a_cache=looks))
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
                        fn, lap.result = coroutines.awaited(fn, lap.result)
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
        return self._laps(self._request(name, Work(flops, bytes_moved, items, unit), settings))

    @called_as("gpu_timer.load(request, requests=1000, concurrency=8), or with rate=200")
    def load(
        self,
        request: Callable[..., object],
        *,
        inputs: Callable[[int], object] | None = None,
        check: Callable[..., object] | None = None,
        tokens: Callable[[Any], int] | None = None,
        requests: int = 1000,
        concurrency: int | None = None,
        rate: float | None = None,
        arrivals: str = "even",
        name: str = "load",
        budget: Mapping[str, str | float] | None = None,
        **settings: object,
    ) -> list[Any]:
        """Call `request` under load, gate its percentiles and throughput, and give its results."""
        __tracebackhide__ = True
        from .load.plan import Plan
        from .load.run import Load  # asyncio is slow to import

        _require_function(request, "gpu_timer.load(lambda: serve(x))", bare=inputs is None)
        _allow_function(inputs, "inputs=lambda n: (prompt(n),)")
        _allow_function(check, "check=lambda response, *arguments: response.ok")
        _allow_function(tokens, "tokens=len")
        if unknown := settings.keys() - {"tolerance", "floor"}:
            raise GpuperfError(f"a load takes tolerance and floor, but not {unknown.pop()}")
        budgets, is_used = {} if budget is None else budget, _is_result_used()
        plan = Plan(
            request, requests, concurrency, rate, arrivals, budgets, inputs, check, tokens, is_used
        )
        own = self.settings.overridden(settings, "a load")
        return Load(self, name, plan, own, self._corpus).run()

    def _request(self, name: str, work: Work, overrides: dict[str, object]) -> _Request:
        sync = overrides.pop("sync", self._sync)
        if sync is not None and not callable(sync):
            raise GpuperfError(
                f"sync takes a function that waits, such as queue.join, got {sync!r}"
            )
        settings = self.settings.overridden(overrides, "gpu_timer")
        observation = Observation(self.mode, str(name))
        if observation.is_brief:
            settings = replace(settings, min_time_s=0, max_time_s=0, slow_calls_s=0, max_warmup_s=0)
        if self.mode.profiles:
            settings = replace(settings, min_samples=1)
        return _Request(name, work, settings, sync, observation)

    def _laps(self, request: _Request) -> Laps[None]:
        __tracebackhide__ = True
        name, mode = self.claim(request.name), self.mode
        if not mode.measuring:
            yield Lap(None, observers=[lambda _: self._waiting(request.sync)])
            self.measurements[name] = mode.measured.get(name)
            return
        contention = request.observation.contention
        stopwatch = Stopwatch(self.device, contention, request.settings, request.sync, mode.now)
        if mode.rank_sync and mode.rank_sync.rank:
            self.measurements[name] = yield from mode.rank_sync.follow(stopwatch)
            return
        with closing(self._measuring_laps(name, request, stopwatch)) as laps:
            yield from mode.rank_sync.lead(laps, stopwatch) if mode.rank_sync else laps
        if mode.rank_sync:
            mode.rank_sync.conclude(self.measurements[name])

    def _measuring_laps(self, name: str, request: _Request, stopwatch: Stopwatch) -> Laps[None]:
        __tracebackhide__ = True
        settings, mode, rotation = request.settings, self.mode, request.rotation
        sampler = Sampler(stopwatch, settings, request.observation, request.may_batch)
        ends, laps = None, sampler.laps()
        if mode.checks_clock and not (rotation and settings.calls):
            ends = FirstAndLastCall(self._corpus, rotation, settings.calls, mode.now)
        with request.observation:
            yield from ends.observe(laps) if ends else laps
        measurement = measurement_of(sampler, request.work)
        readings_s = sampler.samples.seconds(measurement.clock)
        self.every_sample_s = list(map(measurement.net_s, readings_s))
        if mode.rank_sync and not settings.calls:
            yield from mode.rank_sync.laps_for_own_times(stopwatch)
        if mode.profiles and name not in mode.profiled:
            from . import under_profilers

            measurement.profile = yield from under_profilers.laps(sampler)
        self.environment |= machine.environment(stopwatch.subject)
        self.libraries |= set(stopwatch.subject.libraries)
        if not settings.calls and (ends or rotation):
            yield ends.last_lap(stopwatch, measurement) if ends else Lap(stopwatch, is_last=True)
        if ends and ends.add_warnings(measurement):
            self.unproven.add(name)
        measurement.notes += rotation.notes if rotation else []
        self.measurements[name] = measurement

    @contextmanager
    def _waiting(self, sync: Job | None) -> Iterator[None]:
        yield
        if sync:
            sync()
        self.device.synchronize()

    def on(self, device: Device) -> "Timer":
        """A timer for another device, whose measurements count as this one's."""
        other = copy(self)
        other.device = device
        return other


def _is_result_used() -> bool:
    """False if the user's call is a statement by itself."""
    for frame in usage.users_frames()[:1]:
        later = (step for step in dis.get_instructions(frame.f_code) if step.offset > frame.f_lasti)
        return next(later).opname != "POP_TOP"
    return True


def _check_functions(fn: object, inputs: object, expect: object, setup: object) -> None:
    if inputs is None:
        _require_function(fn, "gpu_timer(lambda: work(x))", bare=True)
        _allow_function(expect, "expect=lambda: reference(x)", bare=True)
    else:
        _require_function(fn, "gpu_timer(work, inputs=lambda: (x,), expect=reference)")
        _allow_function(expect, "expect=lambda x: reference(x)")
        _require_function(inputs, "inputs=lambda: (x, y)", bare=True)
    _allow_function(setup, "setup=lambda: reset(x)", bare=True)


def _allow_function(given: object, usage: str, *, bare: bool = False) -> None:
    if given is not None:
        _require_function(given, usage, bare=bare)


def _require_function(given: Any, usage: str, *, bare: bool = False) -> None:
    """A `bare` one is called with no arguments."""
    if not callable(given):
        raise GpuperfError(f"gpu_timer takes a function, got {given!r:.60}: write {usage}")
    if bare and isinstance(given, FunctionType):
        try:
            inspect.signature(given, follow_wrapped=False).bind()
        except TypeError as error:
            raise GpuperfError(f"{given.__name__} is {error}: write {usage}") from None
