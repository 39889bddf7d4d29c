"""The engine's record on noise from a real machine. `inconclusive` is no catch, but is an alarm."""

import csv
import json
import random
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

import pytest

from pytest_gpuperf.settings import Settings

from .records import measurement, settled

DATA = Path(__file__).with_name("data")
SUITE_SIZE = 100


def assert_rates(results, slowdown, least):
    verdicts = Counter(result.verdict for result in results)
    covered = sum(
        r.ratio_interval[0] <= slowdown * 1.01 and slowdown <= r.ratio_interval[1] * 1.01
        for r in results
    )
    print(f"x{slowdown}: {dict(verdicts)}; {covered} intervals within 1% of the truth")
    if slowdown == 1:
        assert verdicts["regressed"] + verdicts["inconclusive"] <= least * len(results)
    else:
        assert verdicts["regressed"] >= least * len(results)


def workloads():
    found = defaultdict(list)
    with (DATA / "processes.csv").open() as file:
        for row in csv.DictReader(file):
            found[row["workload"]].append([float(row[k]) * 1e-9 for k in ("min_ns", "median_ns")])
    return found.values()


def measurements(processes, slowdown=1):
    return (measurement(slowdown * low, slowdown * middle) for low, middle in processes)


@pytest.mark.parametrize(
    ("slowdown", "rate"), [(1, 0.003), (1.1, 0.6), (1.15, 0.9), (1.25, 0.95), (1.5, 0.99)]
)
def test_against_a_baseline(slowdown, rate):
    results = []
    for processes in workloads():
        for start in range(0, 200, 10 if slowdown == 1 else 20):
            recorded = settled(measurements(processes[start:]), mode="update", processes=5).entry
            results += [
                settled(measurements(processes[later:], slowdown), recorded, size=SUITE_SIZE)
                for later in range(5, 195, 10 if slowdown == 1 else 20)
            ]
    assert_rates(results, slowdown, rate)


def pairs(recorded, slowdown, tolerance, chance):
    def side(turns):
        settings = Settings(tolerance=tolerance)
        return measurement(min(turns), median(turns), turns_s={"host": turns}, settings=settings)

    while True:
        old, new = zip(*chance.choice(recorded), strict=True)
        yield side([ns * 1e-9 for ns in old]), side([ns * 1e-9 * slowdown for ns in new])


@pytest.mark.parametrize(
    ("tolerance", "slowdown", "rate"),
    [
        (0.025, 1, 0.006),
        (0.025, 1.05, 0.88),
        (0.05, 1, 0.003),
        (0.05, 1.1, 0.95),
        (0.05, 1.25, 0.99),
    ],
)
def test_against_a_ref(tolerance, slowdown, rate):
    """One workload in five scatters by twice the lower tolerance, and has most of its errors."""
    lines = map(json.loads, (DATA / "pairs.jsonl").read_text().splitlines())
    pinned, chance = [line for line in lines if line.pop("mode") == "pin"], random.Random(0)
    results = [
        settled(
            pairs([pair[workload] for pair in pinned], slowdown, tolerance, chance),
            mode="against",
            size=SUITE_SIZE,
        )
        for workload in pinned[0]
        for _ in range(200)
    ]
    assert_rates(results, slowdown, rate)
