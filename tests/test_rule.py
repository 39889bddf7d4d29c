"""The verdict rule: its properties, and its record on noise from a real machine."""

import csv
import json
import random
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_gpuperf.gate import limits, paired, policy, verdicts
from pytest_gpuperf.records import Doubt, Key, Trial
from pytest_gpuperf.reruns.referee import Case, Referee
from pytest_gpuperf.saved.compare import rejudged

from . import records

DATA = Path(__file__).with_name("data")
TRIAL = Trial(id="test_it.py::test_a")
RANKS = {"improved": 0, "pass": 1, "regressed": 2}
times = st.lists(st.floats(1e-4, 1e-3), min_size=1, max_size=8)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


@seeded
@given(times, times, st.floats(1, 4))
def test_slower_is_never_judged_better(recorded, now, factor):
    def rank(scale):
        taken = [records.measurement(scale * seconds) for seconds in now]
        judged = verdicts.against_entry(TRIAL, taken, records.entry(*recorded), records.MACHINE)
        return RANKS[judged.verdict]

    assert rank(factor) >= rank(1)


@seeded
@given(times, st.floats(0, 2))
def test_a_limit_is_capped_but_never_below_the_tolerance(recorded, tolerance):
    limit = limits.limit(records.entry(*recorded), "host", "min", tolerance)
    assert tolerance <= limit <= max(tolerance, 0.15)


def test_one_wild_process_does_not_widen_a_limit():
    assert limits.limit(records.entry(1, 1.002, 1.001, 1.003, 9), "host", "min", 0.05) == 0.05


def test_larger_suites_need_more_confirmation():
    assert [limits.confirmations(size) for size in (1, 20, 100, 1000)] == [4, 5, 6, 7]


def test_a_saved_result_is_judged_again_as_the_run_judged_it():
    """Here only a process that drifted saw the code at its usual speed."""
    base, referee = records.entry(1, 1, 1), Referee(None, None)
    referee.use(records.baseline(base))
    taken = [records.measurement(1.3), records.measurement(1, doubts=[Doubt("drift", "")])]
    first, second = (Trial(id=TRIAL.id, measurements=[measured]) for measured in taken)
    result = referee.judge(Case(first, repeats=[second]))[0].result
    assert result.verdict == rejudged(result, base, records.MACHINE).verdict == "pass"


def baseline_gate_is_red(recording, later, slowdown):
    mins, medians = map(list, zip(*recording, strict=True))
    referee = Referee(None, None)
    referee.use(records.baseline(records.entry(seconds={"host": {"min": mins, "median": medians}})))
    trials = (
        Trial(id=TRIAL.id, measurements=[records.measurement(slowdown * low, slowdown * middle)])
        for low, middle in later
    )
    case = Case(next(trials))
    while not referee.is_settled(case):
        case.repeats.append(next(trials))
    return referee.judge(case)[0].result.verdict == "regressed"


@pytest.mark.parametrize(
    ("slowdown", "least", "most"), [(1, 0, 0.005), (1.25, 0.8, 1), (1.5, 0.97, 1)]
)
def test_replayed_noise_against_a_baseline(slowdown, least, most):
    workloads = defaultdict(list)
    with (DATA / "processes.csv").open() as file:
        for row in csv.DictReader(file):
            workloads[row["workload"]].append(
                [float(row[k]) * 1e-9 for k in ("min_ns", "median_ns")]
            )
    red = [
        baseline_gate_is_red(processes[start : start + 5], processes[later:], slowdown)
        for processes in workloads.values()
        for start in range(0, 210, 10)
        for later in range(5, 190, 10)
    ]
    print(f"{sum(red)} of {len(red)} red")
    assert least <= sum(red) / len(red) <= most


def paired_gate_is_red(recorded_pairs, slowdown, chance):
    entry, pairs = records.entry(1.0), []
    while True:
        rounds = [
            ({"host": [a * 1e-9]}, {"host": [b * 1e-9 * slowdown]})
            for a, b in chance.choice(recorded_pairs)
        ]
        pairs.append(paired.Pair(entry, entry, rounds))
        judgement = paired.judge(records.result(1.0), pairs, limits.confirmations(1))
        if not judgement.wants_more:
            return judgement.result.verdict in ("regressed", "inconclusive")


@pytest.mark.parametrize(
    ("slowdown", "least", "most"), [(1, 0, 0.005), (1.1, 0.9, 1), (1.25, 0.99, 1)]
)
def test_replayed_noise_against_a_ref(slowdown, least, most):
    lines = map(json.loads, (DATA / "pairs.jsonl").read_text().splitlines())
    pinned, chance = [line for line in lines if line.pop("mode") == "pin"], random.Random(0)
    red = [
        paired_gate_is_red([pair[workload] for pair in pinned], slowdown, chance)
        for workload in pinned[0]
        for _ in range(200)
    ]
    print(f"{sum(red)} of {len(red)} red")
    assert least <= sum(red) / len(red) <= most


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("test_conv", ["test_conv[3]", "test_conv[32]"]),
        ("test_conv.py::test_conv[3]", ["test_conv[3]"]),
        ("big", ["test_conv_big"]),
        ("test_conv_*", ["test_conv_big"]),
        ("test_conv.py", ["test_conv[3]", "test_conv[32]", "test_conv_big", "test_other"]),
    ],
)
def test_a_pattern_excuses_only_what_it_names(pattern, matched):
    names = ["test_conv[3]", "test_conv[32]", "test_conv_big", "test_other"]
    keys = {name: Key(f"test_conv.py::{name}", "main", "host") for name in names}
    assert [name for name in names if policy.matches(keys[name], [pattern])] == matched
