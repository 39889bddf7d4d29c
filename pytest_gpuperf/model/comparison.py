"""A figure that is gated, and how it came out."""

from collections.abc import Iterable
from typing import Literal

from msgspec import field

from ..units import amount, change, interval, is_time_or_rate, percent
from .basics import STATISTIC_NAMES, Clock, Record, Statistic

Method = Literal["screen", "pairs", "entry"]
# The name of a figure among its entry's values.
VALUE = "value"
Outcome = Literal["regressed", "inconclusive", "improved", "pass"]


class Metric(Record, omit_defaults=True):
    name: str
    title: str
    # A `figure` is a result by itself, as a latency is: the user's own, or one of a load.
    kind: Literal["latency", "figure", "resource", "precision"] = "resource"
    unit: str = ""
    better: Literal["lower", "higher"] = "lower"
    # It may get worse by this fraction or by this amount, whichever is more.
    tolerance: float = 0.0
    floor: float = 0.0
    # One reading decides, since it has no noise.
    exact: bool = False
    # It does not depend on the hardware.
    portable: bool = False
    # It is a time or a rate, although its unit does not say so.
    timed: bool = False
    # It is read in a profiling process, and not in a timing one.
    profiled: bool = False
    # Of a latency.
    clock: Clock | None = None
    statistic: Statistic | None = None
    # Words that follow its unit, such as `of 256 threads`.
    about: str = ""

    @classmethod
    def of_latency(
        cls, clock: Clock, statistic: Statistic, tolerance: float = 0.0, floor_s: float = 0.0
    ) -> "Metric":
        title = f"{STATISTIC_NAMES[statistic]}, {clock} clock"
        metric = cls(f"{clock}.{statistic}", title, "latency", "s", "lower", tolerance, floor_s)
        metric.clock, metric.statistic = clock, statistic
        return metric

    @property
    def leads(self) -> bool:
        """Whether a row of the report can stand for it."""
        return self.kind in ("latency", "figure")

    @property
    def depends_on_machine_speed(self) -> bool:
        return not self.portable and (self.timed or is_time_or_rate(self.unit))

    @property
    def sign(self) -> str:
        """Of a change for the worse."""
        return "+" if self.better == "lower" else "-"

    def margin(self, old: float) -> float:
        return max(self.tolerance * abs(old), self.floor)

    def is_worse(self, old: float, new: float, times: float = 1.0) -> bool:
        """Whether `new` is past the limit, even once it is excused for being `times` as bad."""
        if self.better == "lower":
            return new - abs(new) * (1 - 1 / times) > old + self.margin(old)
        return new + abs(new) * (times - 1) < old - self.margin(old)

    def is_better(self, old: float, new: float, times: float = 1.0) -> bool:
        return self.is_worse(new, old, times)

    def best_first(self, values: Iterable[float]) -> list[float]:
        return sorted(values, reverse=self.better == "higher")

    def best(self, values: Iterable[float]) -> float:
        return min(values) if self.better == "lower" else max(values)


class Comparison(Record, omit_defaults=True):
    metric: Metric
    old: float
    new: float
    outcome: Outcome = "pass"
    # None if the figures are only shown side by side.
    judged_by: Method | None = None
    # Bounds on `new / old`.
    interval: tuple[float, float] | None = None
    # The value in each process that counted. With pairs, those at one index took turns.
    old_values: list[float] = []
    new_values: list[float] = []
    # `old` is a limit that the test sets itself, which can be neither allowed nor recorded.
    is_budget: bool = field(name="binding", default=False)
    reason: str = ""

    @property
    def ratio(self) -> float | None:
        return self.new / self.old if self.old > 0 and self.new > 0 else None

    @property
    def limit(self) -> float | None:
        """The change that is allowed, as a fraction."""
        is_known = self.judged_by and self.old
        return self.metric.margin(self.old) / abs(self.old) if is_known else None

    @property
    def limit_text(self) -> str:
        metric = self.metric
        if self.judged_by and metric.floor > metric.tolerance * abs(self.old):
            return amount(metric.floor, metric.unit)
        return percent(metric.tolerance) if self.judged_by else ""

    def __str__(self) -> str:
        metric, ratio = self.metric, self.ratio
        text = f"{amount(self.old, metric.unit)} -> {amount(self.new, metric.unit)}"
        text += f", {change(ratio)}" if ratio and not metric.exact else ""
        if not metric.leads:
            return f"{metric.title} {text}"
        text += f" ({interval(ratio, *self.interval)})" if ratio and self.interval else ""
        text += f", limit {metric.sign}{self.limit_text}"
        return f"{text} ({metric.title})" if metric.clock else text
