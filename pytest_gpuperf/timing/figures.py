"""The `gpu_metric` fixture, and the measurement of any figure that is not a call's latency."""

import math
from dataclasses import replace
from typing import Any

from ..devices import machine, registry
from ..errors import GpuperfError, called_as
from ..model import VALUE, Measurement, Metric
from ..settings import Settings
from ..units import parse_bytes, parse_seconds
from .contention import Contention
from .observation import Observation
from .recorder import Recorder


def figure(timer: Recorder, metric: Metric, value: float, settings: Settings) -> Measurement:
    """Of `settings`, it takes the tolerance, and the floor and budget as amounts in its unit."""
    device = registry.host() if metric.portable else timer.device
    timer.environment |= machine.environment(device)
    return Measurement(
        timer=metric.title,
        backend=device.backend,
        hardware=machine.hardware(device.info),
        settings=Settings(settings.tolerance, metric.floor, settings.budget_s),
        method="reported",
        clock="host",
        seconds={},
        first_call_s=0.0,
        samples=1,
        metric=metric,
        value=value,
    )


def number(given: Any, what: str) -> float:
    """Also of a NumPy scalar, or a tensor with one element."""
    try:
        found = math.nan if isinstance(given, str | bytes | bool) else float(given)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        found = math.nan
    if not math.isfinite(found):
        raise GpuperfError(f"{what} must be one finite number, got {given!r:.60}")
    return found


def amount_in(unit: str, given: object, what: str) -> float:
    """A time or a size may be written with a unit of its own, as in `50ms`."""
    if isinstance(given, str) and unit in ("s", "B"):
        try:
            return parse_seconds(given) if unit == "s" else parse_bytes(given)
        except GpuperfError as error:
            raise GpuperfError(f"{what}: {error}") from None
    return number(given, what)


class Metrics:
    def __init__(self, timer: Recorder, contention: Contention | None = None) -> None:
        """`contention` has been watching since the test's set-up."""
        self._timer, self._contention = timer, contention

    @called_as('gpu_metric("accuracy", 0.93, better="higher")')
    def __call__(
        self,
        name: str,
        value: Any,
        *,
        unit: str = "",
        better: str = "lower",
        tolerance: str | float | None = None,
        floor: str | float = 0,
        budget: str | float | None = None,
        portable: bool = False,
    ) -> None:
        """Gate a figure of the test's own. With `better="higher"`, the budget is a minimum."""
        __tracebackhide__ = True
        timer = self._timer
        name = timer.claim(name)
        where = f"gpu_metric {name!r}"
        if better not in ("lower", "higher"):
            raise GpuperfError(f"{where}: better is 'lower' or 'higher', got {better!r}")
        if not isinstance(unit, str) or not unit.isprintable():
            raise GpuperfError(f"{where}: a unit is text such as 'token/s', got {unit!r}")
        given = {} if tolerance is None else {"tolerance": tolerance}
        most = None if budget is None else amount_in(unit, budget, f"{where}: the budget")
        settings = replace(timer.settings.overridden(given, where), budget_s=most)
        metric = Metric(VALUE, name, "figure", str(unit), portable=bool(portable))
        metric.better = "higher" if better == "higher" else "lower"
        metric.floor = abs(amount_in(unit, floor, f"{where}: the floor"))
        found = figure(timer, metric, number(value, f"{where}: the value"), settings)
        observation = Observation(timer.mode, name, self._contention)
        if timer.mode.measuring and metric.depends_on_machine_speed:
            found.load = observation.contention.load()
            observation.watch(timer.device.info)
            observation.read_card()
            observation.probe()
            observation.add_to(found)
        timer.measurements[name] = found if timer.mode.measuring else timer.mode.measured.get(name)
