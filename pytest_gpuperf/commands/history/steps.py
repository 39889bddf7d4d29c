"""Steps and creep in a series of log latencies. Pure functions."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ...devices.base import import_vendor
from ...timing.statistics import robust_deviation

Series = NDArray[np.float64]
# The least change that is worth a reader's time.
_LEAST = math.log(1.05)
# A level must hold for so many runs: the fewer in a quiet series, the more in a noisy one.
_HELD, _HELD_IN_NOISE = 3, 14
# A step is measured over up to so many runs on each side.
_WINDOW = 30
_STRETCH, _WANDERS = 6, 2
_PENALTY, _SIGMAS, _LEAST_NOISE = 2, 2.5, 0.002


def _level(values: Series) -> float:
    """Noise only adds time, so a low quantile is steadier than the median."""
    return float(np.quantile(values, 0.25, method="nearest"))


def _noise(values: Series) -> float:
    """From neighbours' differences, which steps and creep hardly touch."""
    return max(robust_deviation(np.diff(values).tolist()) / math.sqrt(2), _LEAST_NOISE)


def _without_spikes(values: Series) -> Series:
    """A rise that lasts fewer than `_HELD` runs is cut off, and so is a lone dip."""

    def windows(series: Series, size: int) -> Series:
        return np.lib.stride_tricks.sliding_window_view(series, size)

    # A dip next to an end would leave the runs beyond it looking like a short rise.
    values = values.copy()
    values[:2], values[-2:] = np.median(values[:3]), np.median(values[-3:])
    floors = windows(values, _HELD).min(axis=1)
    opened = windows(np.pad(floors, _HELD - 1, mode="edge"), _HELD).max(axis=1)
    return np.asarray(np.median(windows(np.pad(opened, 1, mode="reflect"), 3), axis=1))


def in_levels(logs: Sequence[float]) -> tuple[dict[int, float], float | None]:
    """Of runs measured each by itself: every step by its first run, and any creep."""
    values = np.array(logs)
    if len(values) < 2 * _HELD:
        return {}, None
    noise, smooth = _noise(values), _without_spikes(values)
    least = max(_LEAST, _WANDERS * _wander(values))
    ruptures = import_vendor("ruptures", "'pytest-gpuperf[history]'")
    search = ruptures.KernelCPD(kernel="linear", min_size=_HELD).fit(smooth)
    penalty = _PENALTY * noise**2 * math.log(len(values))
    edges = [0, *map(int, search.predict(pen=penalty))]
    while len(edges) > 2:
        strengths = [
            _strength(values, smooth, edges[at : at + 3], noise, least)
            for at in range(len(edges) - 2)
        ]
        if min(strengths) >= 1:
            break
        del edges[1 + strengths.index(min(strengths))]
    steps = {}
    for start, at, end in zip(edges, edges[1:], edges[2:], strict=False):
        steps[_best_split(values, start, at, end, noise)] = _height(values, start, at, end)
    return steps, _creep([smooth[start:end] for start, end in pairwise(edges)], noise, least)


def _sides(values: Series, start: int, at: int, end: int) -> tuple[Series, Series]:
    return values[max(start, at - _WINDOW) : at], values[at : min(end, at + _WINDOW)]


def _height(values: Series, start: int, at: int, end: int) -> float:
    before, after = _sides(values, start, at, end)
    return _level(after) - _level(before)


def _strength(
    values: Series, smooth: Series, edges: Sequence[int], noise: float, least: float
) -> float:
    """Of the middle one of three edges. It is 1 for the least step that counts."""
    start, at, end = edges
    height, shorter = abs(_height(values, start, at, end)), min(at - start, end - at, _WINDOW)
    # A busy spell can last for a dozen runs.
    needed = min(_HELD + (10 * noise / max(height, _LEAST)) ** 2 // 1, _HELD_IN_NOISE)
    strength = height / max(least, _SIGMAS * noise * math.sqrt(2 / shorter))
    if strength >= 1 and (shorter < needed or _is_slope(*_sides(smooth, start, at, end))):
        return min(shorter / needed, 0.99)
    return strength


def _is_slope(before: Series, after: Series) -> bool:
    """Whether one straight line fits better than two levels."""
    both = np.concatenate([before, after])
    runs = np.arange(len(both))
    line = np.polyval(np.polyfit(runs, both, 1), runs)
    off_levels = sum(np.abs(side - np.median(side)).sum() for side in (before, after))
    return bool(np.abs(both - line).sum() < off_levels)


def _best_split(values: Series, start: int, at: int, end: int, noise: float) -> int:
    """By the series' own noise: a fast run is on the lower level, but a slow one on either."""
    before, after = map(_level, _sides(values, start, at, end))
    usual = np.concatenate([values[start:at] - before, values[at:end] - after])
    first, last = max(start + 1, at - _WINDOW // 2), min(end - 1, at + _WINDOW // 2)

    def fit(level: float) -> Series:
        distances = (values[first:last, None] - level - usual) / (noise / 3)
        return np.asarray(np.log(np.exp(-(distances**2) / 2).mean(axis=1) + 1e-3))

    fits = np.concatenate([[0], np.cumsum(fit(before) - fit(after))])
    chances = np.exp(fits - fits.max())
    # The run that is likeliest to be right, or next to the right one.
    return first + int((np.convolve(chances, [1, 1.5, 1])[1:-1]).argmax())


def _wander(values: Series) -> float:
    """How far the level of unchanged code moves from one stretch of runs to the next."""
    stretches = np.lib.stride_tricks.sliding_window_view(values, _STRETCH)
    levels = np.quantile(stretches, 0.25, axis=1)
    moves = levels[_STRETCH:] - levels[:-_STRETCH]
    # A step shows in a share of the moves, which must be small.
    return float(np.median(np.abs(moves))) if len(moves) >= 4 * _STRETCH else 0.0


def _creep(levels: Sequence[Series], noise: float, least: float) -> float | None:
    """What the levels between the steps gained, each from its first runs to its last."""
    total = variance = 0.0
    for level in (level for level in levels if len(level) >= 3 * _HELD):
        size = len(level) // 3
        # The thirds' middles are two thirds of the level apart.
        total += 1.5 * (_level(level[-size:]) - _level(level[:size]))
        variance += 1.5**2 * 2 * noise**2 / size
    return total if abs(total) >= max(least, 2 * _SIGMAS * math.sqrt(variance)) else None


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
