"""Steps and creep in a series of log latencies. Pure functions."""

import math
from collections.abc import Sequence
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...devices.base import import_vendor
from ...timing.statistics import robust_deviation

Series = NDArray[np.float64]
# The least change that is worth a reader's time, and the fewest runs that show a level.
_LEAST, _HELD = math.log(1.05), 3
# Runs this close count as alike. It is well under the gap between two cards of a pool.
_BANDWIDTH, _PENALTY = 0.012, 2
# How often chance may give such a step in one trend. Real noise needs it this low.
_CHANCE = 1e-6
# A step is measured over up to so many runs on each side.
_WINDOW = 40
# Noise that is so many times smaller than a step cannot be its cause.
_QUIET = 6
_SIGMAS, _LEAST_NOISE = 2.5, 0.002


def in_levels(logs: Sequence[float]) -> tuple[dict[int, float], float | None]:
    """Of runs measured each by itself: every step by its first run, and any creep.

    ruptures proposes where the runs' distribution changes, which a pool's mix of speeds does not.
    The least convincing of those places is dropped until the rest all hold.
    """
    values = np.array(logs)
    if len(values) < 2 * _HELD:
        return {}, None
    edges, judged = [0, *_search(values, pen=_PENALTY)], cache(partial(_judged, values))
    while each := [judged(*edges[at : at + 3]) for at in range(len(edges) - 2)]:
        if (weakest := min(each)).is_step:
            break
        del edges[1 + each.index(weakest)]
    steps = {}
    for start, at, end in zip(edges, edges[1:], edges[2:], strict=False):
        before, after = _near(values[start:at], values[at:end])
        place = at - len(before) + _search(np.concatenate([before, after]), n_bkps=1)[0]
        steps[place] = _shift(before, after)
    creep = sum(_creep(values[start:end]) for start, end in pairwise(edges))
    return steps, creep if abs(creep) >= _LEAST else None


def _search(values: Series, **until: float) -> list[int]:
    ruptures = import_vendor("ruptures", "'pytest-gpuperf[history]'")
    # The closest neighbours show the noise that neither a step nor a pool adds to.
    width = max(_BANDWIDTH, 2 * float(np.quantile(np.abs(np.diff(values)), 0.25)))
    search = ruptures.KernelCPD("rbf", min_size=_HELD, params={"gamma": 0.5 / width**2})
    return list(map(int, search.fit(values).predict(**until)))


def _near(before: Series, after: Series) -> tuple[Series, Series]:
    return before[-_WINDOW:], after[:_WINDOW]


def _shift(before: Series, after: Series) -> float:
    """Hodges and Lehmann's estimate. A median would jump from one card of a pool to the other."""
    return float(np.median(np.subtract.outer(after, before)))


class _Judged(NamedTuple):
    is_step: bool
    surprise: float


def _judged(values: Series, start: int, at: int, end: int) -> _Judged:
    sides = values[start:at], values[at:end]
    height = abs(_shift(*_near(*sides)))
    if height < _LEAST or _is_slope(*_near(*sides)):
        return _Judged(False, _surprise(*sides))
    surprise = _surprise(*sides) * _independence(sides, height)
    edges = [n - 1 for n in (start, at, end) if 0 < n < len(values)]
    others = np.abs(np.delete(np.diff(values), edges))
    is_quiet = np.quantile(others, 0.97) < height / _QUIET
    return _Judged(bool(is_quiet) or surprise >= math.log(len(values) / _CHANCE), surprise)


def _surprise(before: Series, after: Series) -> float:
    """How unlikely it is, as a logarithm, that the shorter stretch was drawn from the longer.

    It is Chernoff's bound on the share of runs beyond a threshold, at the most telling one.
    """
    short, long = sorted((before, after), key=len)
    if _shift(long, short) < 0:
        short, long = -short, -long
    found = np.arange(len(short), 0, -1) / len(short)
    usual = (np.sum(long >= np.sort(short)[:, None], axis=1) + 0.2) / (len(long) + 0.4)
    rest = np.maximum(1 - found, 1e-9)
    divergence = found * np.log(found / usual) + rest * np.log(rest / (1 - usual))
    return len(short) * float(np.max(divergence * (found > usual)))


def _independence(sides: Sequence[Series], height: float) -> float:
    """What a run is worth, where it shares the machine's slow spells with its neighbours."""
    noise = np.concatenate([np.clip(side - np.median(side), -height, height) for side in sides])
    noise -= noise.mean()
    alike = max(float(np.mean(noise[1:] * noise[:-1]) / (noise.var() + (height / _QUIET) ** 2)), 0)
    return (1 - alike) / (1 + alike)


def _is_slope(before: Series, after: Series) -> bool:
    """Whether one straight line fits better than two levels, with the spikes cut off."""
    sides = [np.minimum(side, np.quantile(side, 0.85)) for side in (before, after)]
    both = np.concatenate(sides)
    runs = np.arange(len(both))
    line = np.polyval(np.polyfit(runs, both, 1), runs)
    return bool(np.sum((both - line) ** 2) < sum(side.var() * len(side) for side in sides))


def _creep(level: Series) -> float:
    """From its first third to its last, whose middles are two thirds of it apart."""
    if (size := len(level) // 3) < _HELD:
        return 0.0
    first, last = level[:size], level[-size:]
    return 1.5 * _shift(first, last) if _surprise(first, last) >= -math.log(_CHANCE) else 0.0


def in_chain(
    logs: Sequence[float], confirmed: Sequence[bool]
) -> tuple[dict[int, float], float | None]:
    """Of runs each measured against the last. Their errors add up, so each link is judged alone."""
    links = np.diff(logs)
    if not len(links):
        return {}, None
    noise = max(robust_deviation(links.tolist()), _LEAST_NOISE)
    large = {at + 1: float(link) for at, link in enumerate(links) if confirmed[at + 1]}
    large = {at: link for at, link in large.items() if abs(link) >= _LEAST / 2}
    undone = [at for at in large if abs(large[at] + large.get(at + 1, 0)) < abs(large[at]) / 3]
    steps = {at: link for at, link in large.items() if at not in undone and at - 1 not in undone}
    rest = [float(link) for at, link in enumerate(links) if at + 1 not in large]
    spread = max(noise, float(np.std(rest))) if rest else noise
    is_creep = abs(sum(rest)) >= max(_LEAST, _SIGMAS * spread * math.sqrt(len(rest)))
    return steps, sum(rest) if is_creep else None
