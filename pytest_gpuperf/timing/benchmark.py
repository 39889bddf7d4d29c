"""A `Timer` behind the interface of pytest-benchmark's fixture."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from numbers import Integral
from statistics import pstdev
from typing import Any, Self

from ..errors import GpuperfError, called_as, is_for_users
from ..records import DEFAULT_TIMER, Measurement
from .statistics import quantile
from .stopwatch import Lap
from .timer import Timer

__tracebackhide__ = is_for_users


class Stats:
    """Read as `stats.mean`, `stats["mean"]` or `stats.stats.mean`, as pytest-benchmark's is."""

    def __init__(self, measurement: Measurement) -> None:
        read = measurement.seconds[measurement.clock]
        figures = {name: measurement.net_s(reading_s) for name, reading_s in read.items()}
        self.min, self.median, self.mean = figures["min"], figures["median"], figures["mean"]
        self.rounds, self.iterations = measurement.samples, measurement.batch
        self.total, self.ops = self.mean * self.rounds, 1 / self.mean
        # The rest come from the samples that a measurement keeps.
        self.data, self.sorted_data = measurement.samples_s, sorted(measurement.samples_s)
        self.max, self.stddev = max(*self.data, self.mean, self.median), pstdev(self.data)
        self.q1, self.q3 = (quantile(self.sorted_data, share) for share in (0.25, 0.75))
        self.iqr = self.q3 - self.q1

    @property
    def stats(self) -> Self:
        return self

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def get(self, name: str, default: object = None) -> Any:
        return getattr(self, name, default)

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass
class Benchmark:
    _timer: Timer
    name: str
    fullname: str
    param: str | None
    params: Mapping[str, object] | None
    group: object
    disable_gc: bool
    extra_info: dict[str, Any] = field(default_factory=dict)
    stats: Stats | None = None

    @property
    def enabled(self) -> bool:
        return self._timer.mode.measuring

    @property
    def disabled(self) -> bool:
        return not self.enabled

    def __call__(self, function_to_benchmark: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if not callable(function_to_benchmark):
            raise GpuperfError("benchmark takes a function: write benchmark(work, x)")
        with self._timing():
            return self._timer(partial(function_to_benchmark, *args, **kwargs))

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
        numbers = ("rounds", rounds, 1), ("iterations", iterations, 1)
        for name, number, least in (*numbers, ("warmup_rounds", warmup_rounds, 0)):
            if not isinstance(number, Integral) or number < least:
                raise GpuperfError(f"{name} takes a whole number from {least} up, got {number!r}")
        arguments = _arguments((args, kwargs or {}))

        def run_round(lap: Lap, calls: int) -> Any:
            given, named = _arguments((setup and setup()) or arguments)
            lap.calls, all_but_last = calls, repeat(None, calls - 1)
            with lap:
                for _ in all_but_last:
                    target(*given, **named)
                lap.result = result = target(*given, **named)
            if teardown:
                teardown(*given, **named)
            return result

        if self.disabled:
            warmup_rounds, iterations = 0, 1
        with self._timing():
            for _ in range(warmup_rounds):
                run_round(Lap(None), iterations)
            for lap in self._timer.laps(calls=rounds):
                result = None  # the last one is freed here, outside the timed region
                result = run_round(lap, iterations)
            return run_round(Lap(None), 1) if iterations > 1 else result

    def weave(self, *args: object, **kwargs: object) -> None:
        raise GpuperfError("benchmark.weave is not supported. Write benchmark(work, x).")

    patch = weave

    @contextmanager
    def _timing(self) -> Iterator[None]:
        if DEFAULT_TIMER in self._timer.measurements:
            raise GpuperfError("a test can use benchmark once. For more, use gpu_timer(name=...)")
        pauses_gc = self.disable_gc and gc.isenabled()
        if pauses_gc:
            gc.disable()
        try:
            yield
        except Exception as error:
            if not isinstance(error, GpuperfError):  # a test may expect it, as with pytest.raises
                self._timer.measurements.pop(DEFAULT_TIMER, None)
            raise
        finally:
            if pauses_gc:
                gc.enable()
        if measurement := self._timer.measurements[DEFAULT_TIMER]:
            self.stats = Stats(measurement)


def _arguments(pair: Any) -> tuple[Sequence[Any], Mapping[str, Any]]:
    try:
        args, kwargs = pair
        return tuple(args), dict(kwargs)
    except (TypeError, ValueError):
        raise GpuperfError(
            f"pedantic's args and kwargs, or those that setup returns, must be a tuple and a dict, "
            f"got {pair!r:.60}"
        ) from None
