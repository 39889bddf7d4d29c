"""Order statistics, which one wild sample cannot move."""

import math
from collections.abc import Sequence
from statistics import fmean, median

from ..model import Statistic

_DRIFT = 0.25


def quantile(ordered: Sequence[float], share: float) -> float:
    position = share * (len(ordered) - 1)
    below = int(position)
    above = min(below + 1, len(ordered) - 1)
    return ordered[below] + (ordered[above] - ordered[below]) * (position - below)


def summarize(samples: Sequence[float]) -> dict[Statistic, float]:
    ordered = sorted(samples)
    middle, tail = quantile(ordered, 0.5), quantile(ordered, 0.9)
    return {"min": ordered[0], "median": middle, "p90": tail, "mean": fmean(ordered)}


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """About a 95% interval for the median, if the values are independent."""
    ordered = sorted(values)
    reach = min(0.5, 0.98 / math.sqrt(len(ordered)))
    return quantile(ordered, 0.5 - reach), quantile(ordered, 0.5 + reach)


def robust_deviation(values: Sequence[float]) -> float:
    """The standard deviation, as the middle half of the values suggests it."""
    middle = median(values)
    return 1.48 * median(abs(value - middle) for value in values)


def drift(samples: Sequence[float]) -> float | None:
    """The last quarter's latency over the first's, if it moved far and steadily one way.

    Each quarter is represented by its fastest sample, so that a burst of noise is no drift.
    """
    size = len(samples) // 4
    if size < 4:
        return None
    floors = [min(samples[i * size : (i + 1) * size]) for i in range(4)]
    ratio = floors[-1] / floors[0]
    steady = floors == sorted(floors, reverse=ratio < 1)
    return ratio if steady and max(ratio, 1 / ratio) > 1 + _DRIFT else None
