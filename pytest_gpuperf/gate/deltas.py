"""How far each figure moved, with an interval over processes and the limit that applies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, median_high

from ..records import STATISTIC_NAMES, Clock, Entry, Statistic
from ..settings import Settings
from ..timing.statistics import median_bounds, median_interval, robust_deviation
from ..units import change, interval, percent, seconds
from .comparable import fair_clock, held_alike
from .evidence import Evidence

# statistic -> (its least limit, in tolerances; the most that noise can widen that to).
# The fastest call is the steadiest; the others catch a slowdown that hits only some calls.
_LIMITS: dict[Statistic, tuple[float, float]] = {
    "min": (1, 0.40),
    "median": (3, 0.50),
    "p90": (6, 0.75),
    "mean": (6, 0.75),
}
_HOST_LIMIT, _OTHER_CPU_LIMIT = 0.5, 2.0
# A busy spell can double the median and the mean of most processes.
_TYPICAL_LIMIT = 1.5
PROCESSES_THAT_SHOW_NOISE, _UNKNOWN_NOISE = 3, 0.15
# Two processes of the same code differ by about this much. It counts as one pair's evidence.
_PAIR_DEVIATION = 0.016
# So many pairs show how far they scatter, which a limit then has to cover.
_PAIRS_THAT_SHOW_NOISE = 5
# Calls that nothing interrupted still share caches and memory with the other jobs.
LOAD_MARGIN = 1.3


@dataclass(frozen=True)
class Delta:
    clock: Clock
    statistic: Statistic
    old_s: float
    new_s: float
    # Bounds on the true ratio.
    low: float
    high: float
    limit: float
    # Whether noise, not the settings, decided the limit.
    noisy: bool = False
    floor_s: float = 0.0

    @property
    def ratio(self) -> float:
        return self.new_s / self.old_s

    @property
    def slower(self) -> bool:
        return self.ratio > 1 + self.limit

    @property
    def faster(self) -> bool:
        return self.ratio * (1 + self.limit) < 1

    @property
    def surely_slower(self) -> bool:
        return self.slower and self.low > 1 + self.limit / 2

    @property
    def under_twice_the_limit(self) -> bool:
        return self.high < 1 + 2 * self.limit or self.high <= 1

    def __str__(self) -> str:
        is_floor = self.floor_s >= 0.999 * self.limit * self.old_s > 0
        limit = seconds(self.floor_s) if is_floor else percent(self.limit)
        return (
            f"{seconds(self.old_s)} -> {seconds(self.new_s)}, {change(self.ratio)} "
            f"({interval(self.ratio, self.low, self.high)}), limit +{limit} "
            f"({STATISTIC_NAMES[self.statistic]}, {self.clock} clock)"
        )


def deltas(evidence: Evidence, old: Entry) -> list[Delta]:
    """Every gated figure, the steadiest first. There is none if the two share no clock."""
    new, settings = evidence.new, evidence.settings
    has_host = "host" in old.seconds and "host" in new.seconds
    same_cpu = evidence.old_hardware.cpu == evidence.hardware.cpu
    clock = fair_clock(old, new) if has_host and same_cpu else new.clock
    if clock not in old.seconds or (clock == "device" and not held_alike(old, new)):
        return []
    if clock == "device":  # readings that differ by one tick may be of the same work
        floor_s = max(settings.floor_s, 1.5 * new.tick_s)
        evidence = replace(evidence, settings=replace(settings, floor_s=floor_s))
    statistics = [
        name for name in _LIMITS if name in old.seconds[clock] and name in new.seconds[clock]
    ]
    estimate = _over_pairs if evidence.turn_ratios else _over_processes
    floor_s = evidence.settings.floor_s
    found = [replace(d, floor_s=floor_s) for d in estimate(evidence, old, clock, statistics)]
    if clock == "device" and has_host and "min" in old.seconds["host"]:
        # The device clock is blind to added host work, so the host's has a wide limit too.
        host = estimate(evidence, old, "host", ["min"])[0]
        floor_s = max(settings.floor_s, 2 * new.empty_lap_s)
        widest = _HOST_LIMIT if same_cpu else _OTHER_CPU_LIMIT
        bound = max(widest, 3 * settings.tolerance, floor_s / host.old_s)
        found.append(replace(host, limit=bound, floor_s=floor_s))
    if evidence.load and not evidence.turn_ratios:
        found = [_under_load(delta, evidence, delta is found[0]) for delta in found]
    return found


def _under_load(delta: Delta, evidence: Evidence, is_steadiest: bool) -> Delta:
    if delta.clock == "device" and evidence.hardware.gpu:
        return delta
    limit = delta.limit if is_steadiest else (1 + delta.limit) * LOAD_MARGIN - 1
    return replace(delta, low=delta.low / LOAD_MARGIN, limit=limit)


def _second_best(values: Sequence[float]) -> float:
    """A recorded figure's usual value: noise only slows, but one process may have been lucky."""
    return sorted(values)[(len(values) + 1) // 4]


def noise(entry: Entry, clock: Clock, statistic: Statistic) -> float:
    """How far an unchanged figure may land from its recorded value, as a fraction."""
    figures = sorted(entry.seconds[clock][statistic])
    if len(figures) < PROCESSES_THAT_SHOW_NOISE:
        unknown = _UNKNOWN_NOISE if statistic == "min" else _LIMITS[statistic][1]
        return min(entry.noise.get(statistic, unknown), unknown)
    if statistic == "min":
        # A process can be luckier than the usual value, and most may have been unluckier.
        usual = _second_best(figures)
        return max(math.pow(usual / figures[0], 1.5), median(figures) / usual) - 1
    return figures[-2] / figures[0] - 1


def limit(statistic: Statistic, old_s: float, settings: Settings, noise: float = 0.0) -> float:
    tolerances, widest = _LIMITS[statistic]
    return max(tolerances * settings.tolerance, min(noise, widest), settings.floor_s / old_s)


def _over_processes(
    evidence: Evidence, old: Entry, clock: Clock, statistics: Sequence[Statistic]
) -> list[Delta]:
    """Against an entry: each figure's best process, then its typical one."""
    found = [_best_process(evidence, old, clock, statistic) for statistic in statistics]
    for statistic in (name for name in statistics if name != "p90"):
        recorded, now = old.seconds[clock][statistic], evidence.new.seconds[clock][statistic]
        old_s, new_s = median(recorded), median_high(now)
        seen = max(1.05 * max(recorded) / old_s - 1, noise(old, clock, "median"))
        widened = min(seen, _TYPICAL_LIMIT) if statistic == "min" else _TYPICAL_LIMIT
        bound = max(limit("median", old_s, evidence.settings), widened)
        low, high = median_bounds(now)[0] / old_s, new_s / old_s
        found.append(Delta(clock, statistic, old_s, new_s, low, high, bound))
    return found


def _best_process(evidence: Evidence, old: Entry, clock: Clock, statistic: Statistic) -> Delta:
    """Noise only ever adds time, so the best process is the one that saw the code itself."""
    recorded, now = old.seconds[clock][statistic], evidence.new.seconds[clock][statistic]
    # A stall that is rare shows in the mean of only some processes.
    old_s, new_s = fmean(recorded) if statistic == "mean" else _second_best(recorded), min(now)
    known_noise = noise(old, clock, statistic)
    # How much faster than usual a process can be, and how much slower than the best most are.
    luck = _second_best(recorded) / min(recorded)
    spread = max(median(values) / min(values) for values in (recorded, now))
    if len(recorded) < PROCESSES_THAT_SHOW_NOISE:
        luck = spread = 1 + known_noise / 2
    reach = math.sqrt(1 / len(now) + 1 / len(recorded))
    # More processes only make it likelier that the best of them was lucky too.
    low, high = new_s / old_s / spread**reach, new_s / old_s * luck ** max(reach, 1)
    bound = limit(statistic, old_s, evidence.settings, known_noise)
    noisy = bound > limit(statistic, old_s, evidence.settings)
    return Delta(clock, statistic, old_s, new_s, low, high, bound, noisy)


def _over_pairs(
    evidence: Evidence, old: Entry, clock: Clock, statistics: Sequence[Statistic]
) -> list[Delta]:
    """Against a ref: the typical pair. Its medians come from turns taken back to back."""
    found = []
    for statistic in [name for name in statistics if name != "min"] or statistics:
        before, after = old.seconds[clock][statistic], evidence.new.seconds[clock][statistic]
        ratios = [new_s / old_s for old_s, new_s in zip(before, after, strict=True)]
        turns = [pair.get(clock, []) for pair in evidence.turn_ratios]
        old_s = median(before)
        expected = _PAIR_DEVIATION
        if statistic == "median" and all(turns):
            ratios = list(map(median, turns))
            # Pairs differ from each other by at least what the turns of one leave open.
            widths = [math.log(high / low) for low, high in map(median_interval, turns)]
            expected = max(expected, median(widths) / 2)
        ratio, low, high = _typical(ratios, expected)
        # The paired median is as steady as the fastest call, and gets its limit.
        terms = "min" if statistic == "median" else statistic, old_s, evidence.settings
        scatter = (
            robust_deviation(list(map(math.log, ratios)))
            if len(ratios) >= _PAIRS_THAT_SHOW_NOISE
            else 0
        )
        bound = limit(*terms, scatter)
        found.append(
            Delta(clock, statistic, old_s, old_s * ratio, low, high, bound, bound > limit(*terms))
        )
    return found


def _typical(ratios: Sequence[float], expected_deviation: float) -> tuple[float, float, float]:
    """The median, and its 95% interval. The lower end holds for any distribution of noise."""
    logs, count = [math.log(ratio) for ratio in ratios], len(ratios)
    variance = (expected_deviation**2 + (count - 1) * robust_deviation(logs) ** 2) / count
    reach = 2.5 * math.sqrt(variance / count)  # two standard errors of a median
    middle = median(logs)
    low = min(middle - reach, median_bounds(logs)[0])
    return math.exp(middle), math.exp(low), math.exp(middle + reach)
