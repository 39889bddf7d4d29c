"""The engine's record on the noise of two real machines. `inconclusive` is no catch.

With GPUPERF_REPLAYS=400 and -s, it prints the figures that the manual gives.
"""

import csv
import json
import math
import os
import random
from collections import Counter, defaultdict
from functools import cache
from statistics import fmean, median

import pytest

from pytest_gpuperf.model import Hardware
from pytest_gpuperf.schedule.turns import is_clear
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing.statistics import summarize

from .engine import gated
from .records import DATA, MACHINE, measurement

TRIALS = int(os.environ.get("GPUPERF_REPLAYS", 30))  # for each workload
WORKLOADS, SUITE_SIZE, PROBES = 5, 100, ("python", "stream")
MOST_GREEN = 0.12  # of the slowdowns


def lines(name):
    return list(map(json.loads, (DATA / name).read_text().splitlines()))


@cache
def host(name):
    """By workload, in order of time: each process's figures, and each pair's turns."""
    if name == "shared":
        rows, statistics = lines("neighbour.jsonl"), ("min", "median", "p90", "mean")
        alone = {
            work: [dict(zip(statistics, row["alone"][work], strict=True)) for row in rows]
            for work in rows[0]["alone"]
        }
        turns = {work: [row["turns"][work] for row in rows] for work in alone}
        return alone, {w: [[(1e3 * a, 1e3 * b) for a, b in t] for t in turns[w]] for w in turns}
    alone = defaultdict(list)
    with (DATA / "processes.csv").open() as file:
        for row in csv.DictReader(file):
            alone[row["workload"]].append({s: float(row[f"{s}_ns"]) for s in ("min", "median")})
    pinned = [row for row in lines("pairs.jsonl") if row.pop("mode") == "pin"]
    return alone, {work: [row[work] for row in pinned] for work in pinned[0]}


class Replay:
    def __init__(self, name, work, tolerance, behind_a_kernel=False):
        """`behind_a_kernel`, the noise is the host's work in front of a short and steady one."""
        self._behind_a_kernel = behind_a_kernel
        (self._alone, turns), self._work = host(name), work
        self._turns, self._settings = turns[work], Settings(tolerance=tolerance)
        self.length = len(self._alone[work])

    def _measurement(self, figures, at, factor, **more):
        kept = self._alone[self._work][0]
        seconds = {name: figures[name] * factor * 1e-9 for name in kept}
        # A workload cannot be its own probe, or a slowdown of it would look like the machine's.
        probes = {p: self._alone[p][at]["min"] * 1e-9 for p in PROBES if p != self._work}
        clocks = {"host": seconds}
        if self._behind_a_kernel:
            clocks["device"] = dict.fromkeys(seconds, 5e-6)
            more |= {
                "method": "events",
                "clock": "device",
                "hardware": Hardware("Card", MACHINE.cpu),
            }
        return measurement(1, seconds=clocks, probes_s=probes, settings=self._settings, **more)

    def processes(self, start, factor=1):
        for at in range(start, self.length):
            yield self._measurement(self._alone[self._work][at], at, factor)

    def pairs(self, start, factor):
        """Each takes the turns that the product would give it, of those that were recorded."""
        for at in range(start, self.length):
            turns = self._turns[at % len(self._turns)]
            ratios = [factor * new / old for old, new in turns]
            clear = (
                n for n in range(len(turns)) if is_clear(ratios[:n], self._settings.tolerance, 0)
            )
            sides = zip(*turns[: next(clear, None)], strict=True)
            yield [
                self._measurement(summarize(each), at, by, turns_s={"host": [t * by for t in each]})
                for each, by in zip(sides, (1, factor), strict=True)
            ]

    def one_after_the_other(self, start, factor):
        for number, at in enumerate(range(start, self.length - 1, 2)):
            old, new = (at + 1, at) if number % 2 else (at, at + 1)
            yield next(self.processes(old)), next(self.processes(new, factor))

    def verdict(self, gate, change, chance):
        then, now = (chance.randrange(self.length - 40) for _ in range(2))
        at_once = 1 if "in turn" in gate else 48
        pairs = (self.one_after_the_other if at_once == 1 else self.pairs)(now + 1, change)
        if gate.startswith("ref"):
            return gated(pairs, mode="against", size=SUITE_SIZE, at_once=at_once)
        recorded = gated(self.processes(then), mode="update", processes=5).entry
        return gated(
            self.processes(now, change),
            recorded,
            hardware=Hardware("Card", MACHINE.cpu) if self._behind_a_kernel else MACHINE,
            size=SUITE_SIZE,
            pairs=None if gate == "no history" else pairs,
            stand_in="it was rebased" * (gate == "stand-in"),
            at_once=at_once,
        )


def shares(name, gate, change):
    chance, tolerance = random.Random(0), 0.025 if gate == "ref" else 0.05
    replays = [Replay(name, work, tolerance, gate == "host work") for work in host(name)[1]]
    results = [replay.verdict(gate, change, chance) for replay in replays for _ in range(TRIALS)]
    found = Counter(result.verdict for result in results)
    pairs = fmean(r.processes if r.judged_by == "pairs" else 0 for r in results)
    said = ", ".join(f"{verdict} {n / len(results):.2%}" for verdict, n in found.most_common())
    print(f"\n{name} host, {gate}, {change - 1:+.0%}: {said}; {pairs:.1f} pairs each")
    if change > 1 and gate != "no history":
        assert median(result.ratio for result in results) > 1 + tolerance
    return found["regressed"] / len(results), found["inconclusive"] / len(results)


def luck(share):
    """How far so few replays may lie from the true share: two standard errors."""
    return 2 * math.sqrt(share * (1 - share) / (TRIALS * WORKLOADS))


@pytest.mark.parametrize(
    ("name", "gate", "most_red", "most_unsure"),
    [
        *((name, "repository", 0.001, 0.005) for name in ("calm", "shared")),
        *((name, "host work", 0.001, 0.005) for name in ("calm", "shared")),
        *((name, "ref", 0.001, 0.025) for name in ("calm", "shared")),
        *(("calm", gate, 0.003, 0.035) for gate in ("no history", "stand-in")),
        ("shared", "stand-in", 0.003, 0.3),
        ("shared", "no history", 0.003, 0.37),
        ("calm", "ref, in turn", 0.007, 0.05),
        ("shared", "ref, in turn", 0.007, 0.1),
    ],
)
def test_unchanged_code_is_not_red(name, gate, most_red, most_unsure):
    red, unsure = shares(name, gate, 1)
    assert red <= most_red + luck(most_red)
    assert unsure <= most_unsure + luck(most_unsure)


@pytest.mark.parametrize(
    ("name", "gate", "change", "least"),
    [
        *((name, "repository", 1.1, 0.95) for name in ("calm", "shared")),
        *((name, "stand-in", 1.1, 0.95) for name in ("calm", "shared")),
        *((name, "repository", 1.25, 0.98) for name in ("calm", "shared")),
        *((name, "host work", 1.25, 0.95) for name in ("calm", "shared")),
        ("calm", "ref", 1.05, 0.95),
        ("shared", "ref", 1.05, 0.93),
        ("calm", "no history", 1.25, 0.9),
        ("shared", "no history", 1.25, 0.2),
        ("calm", "ref, in turn", 1.1, 0.9),
        ("shared", "ref, in turn", 1.1, 0.6),
    ],
)
def test_a_slowdown_is_caught(name, gate, change, least):
    red, unsure = shares(name, gate, change)
    assert red >= least - luck(least)
    assert 1 - red - unsure <= MOST_GREEN + luck(MOST_GREEN)
