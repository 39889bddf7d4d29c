"""A `Timer` behind the interface of pytest-benchmark's fixture."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from statistics import pstdev
from typing import Any, Self

from ..errors import GpuperfError, called_as, is_for_users
from ..records import DEFAULT_TIMER, Measurement
from .statistics import quantile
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
        """The timer chooses how often to call. Few `rounds` only spare a slow target."""
        __tracebackhide__ = True
        if not all(map(callable, [target, *filter(None, (setup, teardown))])):
            raise GpuperfError("pedantic takes functions as its target, setup and teardown")
        if not isinstance(rounds, Integral):
            raise GpuperfError(f"rounds takes a whole number, got {rounds!r}")
        args, kwargs = _arguments((args, kwargs or {}))
        least = min(int(rounds), self._timer.settings.min_samples)
        with self._timing():
            if setup is None and teardown is None:
                return self._timer(partial(target, *args, **kwargs), min_samples=least)
            for lap in self._timer.laps(min_samples=least):
                result = None  # the last one is freed here, outside the timed region
                given, named = _arguments((setup and setup()) or (args, kwargs))
                with lap:
                    lap.result = result = target(*given, **named)
                if teardown:
                    teardown(*given, **named)
            return result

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
