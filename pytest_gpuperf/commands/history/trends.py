"""From runs in order to a `Trend` for each timer on each hardware."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from ...model import Key, Metric, changed_software
from ...model.trend import Point, Step, Trend
from ...reports import table
from . import commits, steps
from .runs import Reading, SavedRun

CHAINED = "any hardware, by the ratios against each run's ref"
_ANY = "any hardware"
# Steps are looked for from this size on, and a figure with a finer tolerance is magnified to it.
_USUAL_TOLERANCE, _MOST_MAGNIFIED = 0.05, 1000


class _Seen(NamedTuple):
    """One commit. `order` is its place among all the runs."""

    run: SavedRun
    reading: Reading
    order: int


def trends(runs: Sequence[SavedRun]) -> list[Trend]:
    series: dict[tuple[str, Key], dict[str, list[_Seen]]] = defaultdict(lambda: defaultdict(list))
    for order, (run, setting) in enumerate(zip(runs, _settings(runs), strict=True)):
        for key, reading in ((key, found) for key, found in run.readings.items() if found):
            hardware = run.hardware if reading.ratio is None else CHAINED
            hardware = _ANY if reading.metric and reading.metric.portable else hardware
            series[hardware + setting, key][run.name].append(_Seen(run, reading, order))
    typical = {name: list(map(_typical, each.values())) for name, each in series.items()}
    titles = commits.subjects({run.commit for run in runs if run.commit})
    points = {r.name: Point(r.name, titles.get(r.name, ""), f"{r.time:%Y-%m-%d}") for r in runs}
    found = {name: _trend(*name, seen, points) for name, seen in typical.items()}
    _mark_new_hardware(found, typical)
    return [found[name] for name in sorted(found)]


def _settings(runs: Sequence[SavedRun]) -> list[str]:
    """For each run: the software by which it is kept apart from others, as in a CI matrix.

    An upgrade is a change within one trend. Versions that alternate are not.
    """
    software = [run.environment | {"python": _release(run)} for run in runs]
    machines = ["" if run.ref else run.hardware for run in runs]
    seen: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for run, machine, own in zip(runs, machines, software, strict=True):
        for name, version in own.items():
            # A mixed pool's ratios are chained whatever its drivers are.
            if version and (machine or name == "python"):
                seen[machine, name].append((run.name, version))
    apart = set()
    for place, each in seen.items():
        versions = [version for _, version in each]
        changes = sum(before != now for before, now in pairwise(versions))
        shares_a_commit = len(set(each)) > len(dict(each))
        if shares_a_commit or changes > 2 * len(set(versions)):
            apart.add(place)
    return [
        "".join(f", {name} {own[name]}" for name in sorted(own) if (machine, name) in apart)
        for machine, own in zip(machines, software, strict=True)
    ]


def _release(run: SavedRun) -> str:
    return ".".join(run.environment.get("python", "").split(".")[:2])


def left_out(runs: Sequence[SavedRun]) -> list[str]:
    """What the trends do not show of their tests."""
    untrusted = Counter(key for run in runs for key, found in run.readings.items() if not found)
    last = {(run.hardware, key): run.name for run in runs for key in run.readings}
    newest = {run.hardware: run.name for run in runs}
    ended = [key for (hardware, key), name in last.items() if name != newest[hardware]]
    names = table.short_names([*untrusted, *ended])
    counted = [f"{names[key]} ({number})" for key, number in untrusted.most_common()]
    said = {
        "failed, or gave no figure to trust, in some runs": counted,
        "not in the latest run": sorted({names[key] for key in ended}),
    }
    return [f"{why}: {table.some(tests, 5)}" for why, tests in said.items() if tests]


def _typical(repeats: Sequence[_Seen]) -> _Seen:
    ordered = sorted(repeats, key=lambda seen: seen.reading.ratio or seen.reading.value)
    return ordered[(len(ordered) - 1) // 2]


def _trend(hardware: str, key: Key, seen: Sequence[_Seen], points: dict[str, Point]) -> Trend:
    marks, breaks = _changes(seen)
    is_chained = hardware.startswith(CHAINED)
    values = _chained(seen) if is_chained else [one.reading.value for one in seen]
    metric = seen[-1].reading.metric
    logs, gain = _logs(values, metric)
    # With one fixed ref, each run's error is its own, and does not add up along a chain.
    is_linked = is_chained and len({one.run.ref for one in seen}) > len(seen) / 2
    found, creeps, net = [], [], 0.0
    for start, end in pairwise([0, *breaks, len(seen)]):
        if is_linked:
            confirmed = [one.reading.is_confirmed for one in seen[start:end]]
            heights, creep = steps.in_chain(logs[start:end], confirmed)
        else:
            heights, creep = steps.in_levels(logs[start:end])
        found += [Step(start + at, math.exp(height / gain)) for at, height in heights.items()]
        creeps += [creep] if creep else []
        ends = max(min(5, (end - start) // 3), 1)
        moved = median(logs[end - ends : end]) - median(logs[start : start + ends])
        net += sum(heights.values()) + (creep or 0) if heights or creep else moved
    for step in found if is_chained else ():
        before, now = (seen[at].run.hardware for at in (step.at - 1, step.at))
        if before != now:
            marks[step.at].append(f"hardware changed: {before} -> {now}")
    return Trend(
        key=key,
        hardware=hardware,
        points=[points[one.run.name] for one in seen],
        values=values,
        unit=metric.unit if metric else "s",
        better=metric.better if metric else "lower",
        change=math.exp(net / gain),
        steps=sorted(found, key=lambda step: step.at),
        creep=math.exp(sum(creeps) / gain) if creeps else None,
        marks=marks,
    )


def _logs(values: list[float], metric: Metric | None) -> tuple[list[float], float]:
    """A series in which up is worse, and the factor by which its logarithms were multiplied."""
    gain = 1.0
    if metric:
        finer = _USUAL_TOLERANCE / max(metric.tolerance, _USUAL_TOLERANCE / _MOST_MAGNIFIED)
        gain = max(finer, 1) * (1 if metric.better == "lower" else -1)
    offset = 0 if min(values) > 0 else 2 * max(map(abs, values)) or 1
    return [gain * math.log(value + offset) for value in values], gain


def _changes(seen: Sequence[_Seen]) -> tuple[dict[int, list[str]], list[int]]:
    """What changed beside the code, and where that makes the two sides incomparable."""
    marks, breaks = defaultdict[int, list[str]](list), []
    terms, software = seen[0].reading.terms, {seen[0].run.hardware: seen[0].run.environment}
    for at, one in enumerate(seen[1:], 1):
        before, now = software.get(one.run.hardware, one.run.environment), one.run.environment
        if before != now and (changed := changed_software(before, now)):
            marks[at].append(f"software changed: {', '.join(changed)}")
        software[one.run.hardware] = now
        if one.reading.ratio is not None and one.reading.terms:
            marks[at].append("inputs changed")
        elif changed := _differing(terms or {}, one.reading.terms or {}):
            marks[at] += [f"{name} changed" for name in changed]
            breaks.append(at)
        terms = one.reading.terms or terms
    return marks, breaks


def _differing(before: dict[str, str | None], now: dict[str, str | None]) -> list[str]:
    """Versions of one tool may list different settings."""
    return [name for name, value in before.items() if now.get(name, value) != value]


def _chained(seen: Sequence[_Seen]) -> list[float]:
    """As if every commit had run on the first run's machine."""
    first = seen[0].reading
    levels, chained = dict[str, float](), [first.value / (first.ratio or 1)]
    for one in seen:
        ref_s = levels.setdefault(one.run.ref or "", chained[-1])
        chained.append(ref_s * (one.reading.ratio or 1))
        if one.run.commit and one.run.commit[:8] != one.run.ref:
            levels[one.run.commit[:8]] = chained[-1]
    return chained[1:]


def _mark_new_hardware(
    found: dict[tuple[str, Key], Trend], typical: dict[tuple[str, Key], list[_Seen]]
) -> None:
    """A trend that starts where another of its test has ended took over from it."""
    by_test = defaultdict(list)
    for hardware, key in (name for name in typical if not name[0].startswith(CHAINED)):
        by_test[key[:2]].append((hardware, key))
    for names in by_test.values():
        names.sort(key=lambda name: typical[name][0].order)
        for old, new in pairwise(names):
            if old[0] != new[0] and typical[old][-1].order < typical[new][0].order:
                found[new].marks[0].append(f"hardware changed: {old[0]} -> {new[0]}")
