"""How much slower than its entry a timer may be."""

import math
from statistics import median

from ..records import Clock, Entry, Result, Statistic
from .statistics import quantile

# statistic -> (multiple of the tolerance that it gets at least, most that noise can widen it to).
# The fastest call is the steadiest; the others catch a slowdown that hits only some calls.
WIDTHS: dict[Statistic, tuple[float, float]] = {
    "min": (1, 0.15),
    "median": (3, 0.50),
    "p90": (6, 0.75),
}
MIN_PROCESSES_FOR_NOISE = 3
_MARGIN = 1.025
# Enough to outlast a busy spell of a shared machine, which can go on for half a minute.
PATIENT_CONFIRMATIONS = 20


def noise(entry: Entry, clock: Clock, statistic: Statistic) -> float:
    """How far above the middle a process of unchanged code may land; infinite if unknown."""
    figures = sorted(entry.seconds[clock][statistic])
    if len(figures) < MIN_PROCESSES_FOR_NOISE:
        return entry.noise.get(statistic, math.inf)
    return _MARGIN * (quantile(figures, 0.75) / quantile(figures, 0.25)) ** 3 - 1


def limit(
    entry: Entry, clock: Clock, statistic: Statistic, tolerance: float, floor_s: float = 0.0
) -> float:
    multiple, cap = WIDTHS[statistic]
    floor = floor_s / median(entry.seconds[clock][statistic])
    return max(multiple * tolerance, min(noise(entry, clock, statistic), cap), floor)


def too_noisy(entry: Entry, tolerance: float, floor_s: float = 0.0) -> bool:
    """Whether noise, not the settings, decides how small a slowdown the entry can catch."""
    if "min" not in entry.seconds[entry.clock]:
        return False
    asked = max(tolerance, floor_s / median(entry.seconds[entry.clock]["min"]))
    return limit(entry, entry.clock, "min", tolerance, floor_s) > asked


def confirmations(timers: int) -> int:
    """How many fresh processes must repeat a slowdown. False alarms add up over a suite."""
    return 4 + sum(timers >= size for size in (20, 80, 500))


def needs_patience(entry: Entry, result: Result) -> bool:
    """Whether the entry's own recording saw unchanged code run about as slowly as this."""
    if result.binding or result.limit is None:
        return False
    return result.now_s <= max(entry.seconds[result.clock][result.statistic]) * (1 + result.limit)
