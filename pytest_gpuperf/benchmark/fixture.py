"""A `Timer` behind the interface of pytest-benchmark's fixture."""

import gc
import inspect
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import repeat
from numbers import Integral
from typing import Any, ClassVar

from ..devices.base import import_vendor
from ..errors import GpuperfError, called_as
from ..model import DEFAULT_TIMER
from ..timing.stopwatch import Lap
from ..timing.timer import Timer
from .stats import Metadata

# With their defaults. Suites read and set each as an attribute with a leading underscore.
OPTIONS: dict[str, Any] = {
    **{"disable_gc": False, "timer": None, "min_rounds": 5, "max_time": 1.0, "min_time": 5e-6},
    **{"precision": None, "confidence": None, "warmup": False, "calibration_precision": 10},
}


class Benchmark:
    """The gate always reads its own clock. A suite's own `timer` gives `stats`."""

    _precisions: ClassVar[dict[object, float]] = {}
    cprofile = cprofile_loops = cprofile_dump = cprofile_stats = None
    has_error = skipped = False
    _disable_gc: bool
    _min_rounds: int

    def __init__(
        self,
        timer: Timer,
        name: str,
        fullname: str,
        param: str | None = None,
        params: Mapping[str, object] | None = None,
        options: Mapping[str, Any] = OPTIONS,
    ) -> None:
        self._gpu_timer, self.disabled = timer, not timer.mode.measuring
        self.name, self.fullname, self.param, self.params = name, fullname, param, params
        self.group, self.extra_info = options.get("group"), dict[str, Any]()
        self.stats: Metadata | None = None
        self._mode: str | None = None
        self._woven = ExitStack()
        vars(self).update({f"_{key}": options.get(key, usual) for key, usual in OPTIONS.items()})
        self._timer: Callable[[], float] = options.get("timer") or time.perf_counter

    @property
    def enabled(self) -> bool:
        return not self.disabled

    @property
    def _has_own_timer(self) -> bool:
        return self.enabled and self._timer is not time.perf_counter

    def __call__(self, function_to_benchmark: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if not callable(function_to_benchmark):
            raise GpuperfError("benchmark takes a function: write benchmark(work, x)")
        call, timer = partial(function_to_benchmark, *args, **kwargs), self._gpu_timer
        least = self._min_rounds if self._min_rounds > OPTIONS["min_rounds"] else 1
        with self._timing("benchmark(...)") as own_times:
            result = timer(call, min_samples=max(least, timer.settings.min_samples))
            for _ in range(self._min_rounds if self._has_own_timer else 0):
                began = self._timer()
                result = call()
                own_times.append(self._timer() - began)
            return result

    @called_as("benchmark.pedantic(target, args, kwargs, setup, teardown, rounds)")
    def pedantic(
        self,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., object] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        """It calls exactly as often as pytest-benchmark's does."""
        __tracebackhide__ = True
        if not all(map(callable, [target, *filter(None, (setup, teardown))])):
            raise GpuperfError("pedantic takes functions as its target, setup and teardown")
        numbers = ("rounds", rounds, 0), ("iterations", iterations, 1)
        for name, number, least in (*numbers, ("warmup_rounds", warmup_rounds, 0)):
            if not isinstance(number, Integral) or number < least:
                raise GpuperfError(f"{name} takes a whole number from {least} up, got {number!r}")
        arguments = _arguments((args, kwargs or {}))
        if setup and _needs_arguments(setup):  # pytest-codspeed passes it the target's
            setup = partial(setup, *arguments[0], **arguments[1])
        clock = self._timer if self._has_own_timer else float

        def run_round(lap: Lap, calls: int, times: list[float]) -> Any:
            given, named = _arguments((setup and setup()) or arguments)
            lap.calls, all_but_last, began = calls, repeat(None, calls - 1), clock()
            with lap:
                for _ in all_but_last:
                    target(*given, **named)
                lap.result = result = target(*given, **named)
            times.append((clock() - began) / calls)
            if teardown:
                teardown(*given, **named)
            return result

        if self.disabled:
            warmup_rounds, iterations = 0, 1
        with self._timing("benchmark.pedantic(...)") as own_times:
            for _ in range(warmup_rounds):
                run_round(Lap(None), iterations, [])
            for lap in self._gpu_timer.laps(calls=max(rounds, 1)):
                result = None  # the last one is freed here, outside the timed region
                result = run_round(lap, iterations, own_times)
            return run_round(Lap(None), 1, []) if iterations > 1 else result

    def weave(self, target: object, **options: object) -> None:
        """The target's next call is timed, wherever it is made."""
        aspectlib = import_vendor("aspectlib", "aspectlib")

        def aspect(function: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *args, **kwargs: self(function, *args, **kwargs)

        self._woven.callback(aspectlib.weave(target, aspect, **options).rollback)

    patch = weave

    def _cleanup(self) -> None:
        self._woven.close()

    def _make_stats(self, iterations: int) -> Metadata:
        options = {name: getattr(self, f"_{name}") for name in OPTIONS}
        self.stats = Metadata(self, iterations, options)
        return self.stats

    @contextmanager
    def _timing(self, mode: str) -> Iterator[list[float]]:
        """It yields a list for the readings of the suite's own timer."""
        timer, own_times = self._gpu_timer, list[float]()
        if DEFAULT_TIMER in timer.measurements:
            self.has_error = True
            raise GpuperfError("a test can use benchmark once. For more, use gpu_timer(name=...)")
        self._mode, pauses_gc = mode, self._disable_gc and gc.isenabled()
        if pauses_gc:
            gc.disable()
        try:
            yield own_times
        except Exception as error:
            self.has_error = True
            if not isinstance(error, GpuperfError):  # a test may expect it, as with pytest.raises
                timer.measurements.pop(DEFAULT_TIMER, None)
            raise
        finally:
            if pauses_gc:
                gc.enable()
        if found := timer.measurements[DEFAULT_TIMER]:
            ours = timer.every_sample_s or found.samples_s
            self._make_stats(found.batch).stats.data += own_times if self._has_own_timer else ours


def _needs_arguments(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError) as error:  # the second is for a built-in with no signature
        return isinstance(error, TypeError)
    return False


def _arguments(pair: Any) -> tuple[Sequence[Any], Mapping[str, Any]]:
    try:
        args, kwargs = pair
        return tuple(args), dict(kwargs)
    except (TypeError, ValueError):
        raise GpuperfError(
            f"pedantic's args and kwargs, or those that setup returns, must be a tuple and a dict, "
            f"got {pair!r:.60}"
        ) from None
