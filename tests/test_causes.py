"""Causes and watch=, from scripted profiles."""

from itertools import repeat

import pytest
from msgspec.structs import replace

from pytest_gpuperf.causes import profiles
from pytest_gpuperf.model import Doubt, Part, Profile, Recording
from pytest_gpuperf.reports import failures, markdown, terminal
from pytest_gpuperf.settings import Settings

from . import records
from .engine import gated


def profile(totals=None, **parts):
    """A part is its milliseconds, or its count and those, or its detail too."""
    found = {}
    for name, part in parts.items():
        count, milliseconds, *detail = part if isinstance(part, tuple) else (1, part)
        found[name.replace("_", " ")] = Part(count, milliseconds / 1000, *detail)
    return Profile(found, totals or {})


def judged(old, new, now_ms, watch=(), values=None, **changes):
    """`new` is the profile of every process, or a list with each one's."""
    totals = old.totals | {f"most {name}": n for name, n in old.most.items()} if old else {}
    counts = {name: [number] for name, number in totals.items()}
    entry = records.entry(0.002, 0.002, 0.002, profile=old, values=counts | (values or {}))
    process = records.measurement(now_ms / 1000, settings=Settings(watch=watch), **changes)
    each = iter(new) if isinstance(new, list) else repeat(new)
    return gated(repeat(process), entry, profiles=each)


def causes(old, new, now_ms):
    return [" ".join(line.split()) for line in judged(old, new, now_ms).causes]


def test_the_parts_that_explain_it_come_largest_first_and_then_the_counts():
    old = profile(
        {"launches": 2, "copies": 0},
        kernel_conv=(1, 1.5, "registers 32, block 64"),
        kernel_bias=0.5,
    )
    new = profile(
        {"launches": 3, "copies": 1},
        kernel_conv=(1, 2.7, "registers 96, block 64"),
        kernel_bias=0.52,
        kernel_pad=0.4,
        copy_to_the_host=(1, 0.01, "size 4.00 MB"),
    )
    assert causes(old, new, 3.6) == [
        "+1.20 ms kernel conv 1.50 ms -> 2.70 ms, registers 32 -> 96",
        "+400 us kernel pad new, 1 launch",
        "launches 2 -> 3; copies to the host 0 -> 1 (4.00 MB)",
    ]


def test_functions_are_blamed_only_for_what_the_library_does_not_explain():
    old = profile(operator_mm=1.8, function_forward=1.9, function_pick=0.1)
    in_operator = profile(operator_mm=3.8, function_forward=3.9, function_pick=0.1)
    in_python = profile(operator_mm=1.85, function_forward=1.95, function_pick=2.1)
    assert [line.split()[3] for line in causes(old, in_operator, 4)] == ["mm"]
    assert [line.split()[3] for line in causes(old, in_python, 4)] == ["pick"]


def test_a_wait_costs_only_what_the_kernels_leave_unexplained():
    new = profile(kernel_a=(50, 2), sync_finish=(50, 3), function_loop=3)
    assert causes(profile(kernel_a=(50, 2), function_loop=0.2), new, 3) == [
        "+1.00 ms sync finish new, 50 calls"
    ]


def test_a_function_is_not_blamed_for_a_copy_that_it_waits_for():
    old = profile({"syncs": 0}, kernel_a=2, function_fetch=0.01)
    new = profile({"syncs": 1}, kernel_a=2, copy_to_the_host=1.3, function_fetch=2.21)
    assert causes(old, new, 4.8)[:2] == [
        "+1.30 ms copy to the host new, 1 copy",
        "+900 us function fetch 10.0 us -> 2.21 ms",
    ]


def test_no_cause_is_made_up():
    def even(milliseconds):
        return profile(**{f"kernel_{name}": milliseconds / 4 for name in "abcd"})

    assert "spread out" in causes(even(2), even(2.8), 2.8)[0]
    assert "were not slower" in causes(even(2), even(2.02), 2.8)[0]
    assert "no earlier profile" in causes(None, even(2.8), 2.8)[0]


def test_a_part_that_a_short_profile_left_out_is_not_called_new():
    whole = profile(**{f"kernel_k{n}": 0.001 * (n + 1) for n in range(60)})
    slow = replace(whole, parts=whole.parts | {"kernel k0": Part(1, 0.002)})
    (cause,) = causes(profiles.shortened(whole), slow, 4)
    assert "kernel k0 2.00 ms, and not among the entry's parts" in cause


def test_a_profiler_that_fails_changes_no_verdict():
    result = judged(profile(kernel_a=2), None, 4)
    assert (result.verdict, result.causes) == ("regressed", [])
    assert "could not be profiled" in result.notes[-1]


def test_a_clean_run_is_not_profiled():
    assert judged(profile(kernel_a=2), [], 2).verdict == "pass"


ONE, TWO = profile({"launches": 1}, kernel_a=2), profile({"launches": 2}, kernel_a=2, kernel_pad=0)


@pytest.mark.parametrize(
    ("old", "new", "verdict", "said"),
    [
        (ONE, [ONE], "pass", ""),
        (TWO, [ONE], "pass", "Keep the gain"),
        (ONE, [TWO], "regressed", "launches 1 -> 2 (1 more of kernel pad)"),
        (profile({"launches": 0}), [ONE], "regressed", "launches 0 -> 1"),
        (ONE, [None], "inconclusive", "could not be profiled"),
        (ONE, [profile(function_f=2)], "inconclusive", "no profiler here sees"),
        (None, [ONE], "inconclusive", "--gpuperf-update"),
    ],
)
def test_a_watched_count(old, new, verdict, said):
    result = judged(old, new, 2, watch=("launches",))
    assert result.verdict == verdict
    assert said in " ".join([result.reason, *result.notes])


@pytest.mark.parametrize(
    ("most", "verdict", "said"),
    [({"launches": 1}, "regressed", "in the busiest calls 1 -> 3"), ({}, "pass", "Record it anew")],
)
def test_a_count_that_rose_in_only_some_calls(most, verdict, said):
    old, new = (Profile(ONE.parts, ONE.totals, most=each) for each in (most, {"launches": 3}))
    result = judged(old, [new], 2, watch=("launches",))
    assert result.verdict == verdict
    assert said in " ".join([result.reason, *result.notes])


@pytest.mark.parametrize(
    ("old", "new", "verdict", "said"),
    [
        ((1, 1), (0, 0), "regressed", "nothing is compiled any more"),
        ((1, 1), (1, 0), "regressed", "nothing is compiled any more"),
        ((1, None), (0, 0), "regressed", "nothing is compiled any more"),
        ((3, 2), (1, 1), "pass", "Keep the gain"),
        ((2, None), (3, 1, 2), "pass", "Record it anew"),
        ((2, None), (4, 1, 3), "regressed", "compiles 2 -> 3"),
        ((2, 1), (3, 1, 2), "regressed", "compiles 2 -> 3"),
    ],
)
def test_compiles_that_vanish_or_that_an_older_entry_did_not_count(old, new, verdict, said):
    def counted(compiles, graphs, former=None):
        return Profile(totals={"compiles": compiles}, graphs=graphs, former_compiles=former)

    result = judged(counted(*old), counted(*new), 2, watch=("compiles",))
    assert result.verdict == verdict
    assert said in " ".join([result.reason, *result.notes])


def test_a_count_fails_however_busy_the_machine():
    busy = Doubt("busy", "other jobs took all of the CPU")
    assert judged(ONE, TWO, 2, watch=("launches",), doubts=[busy], load=1.0).verdict == "regressed"


@pytest.mark.parametrize(
    ("peak", "verdict"), [(1e8, "regressed"), (1.05e6, "pass"), (None, "inconclusive")]
)
def test_watched_memory(peak, verdict):
    watched = {"memory": [1e6]}
    assert judged(ONE, ONE, 2, ("memory",), watched, peak_memory_bytes=peak).verdict == verdict
    assert judged(ONE, ONE, 2, (), watched, peak_memory_bytes=peak).verdict == "pass"


@pytest.mark.parametrize(
    ("recorded", "alone", "own", "verdict"),
    [
        (1.0, 20.0, 0.01, "regressed"),  # the run's own process found its kernel in a cache
        (1.0, 1.3, 20.0, "pass"),  # it also paid for starting the library
        (0.01, 0.01, 1.1, "pass"),  # a cache that cannot be emptied, cold as when recorded
        (0.01, 0.01, 20.0, "inconclusive"),
    ],
)
def test_a_watched_first_call(recorded, alone, own, verdict):
    watched = {"first_call": [1.0, recorded, recorded], "cold first call": [recorded]}
    old, new = (Profile(first_call_s=s) for s in (recorded, alone))
    assert judged(old, new, 2, ("first_call",), watched, first_call_s=own).verdict == verdict


def test_every_report_has_the_causes_and_the_software_that_changed():
    recording = Recording("c" * 40, cpu=records.MACHINE.cpu, environment={"driver": "570"})
    baseline = records.entry(0.002, 0.002, 0.002, profile=ONE, recording=recording)
    trial = replace(records.TRIAL, environment={"driver": "580"})
    result = gated(repeat(0.004), baseline, trial, profiles=repeat(profile(kernel_a=4)))
    run = records.run(result)
    failure = str(failures.Failure.of([result], [result], failures.Context.of(run)))
    for text in (failure, "\n".join(terminal.render(run)), markdown.render(run)):
        assert "kernel a" in text
        assert "software changed: driver 570 -" in text
    assert "gpuperf bisect cccccccccccc -- test_it.py::test_a" in failure


def test_a_watched_failure_names_its_figure_once_and_does_not_blame_the_latency():
    failing = [judged(ONE, TWO, 2, ("launches",))]
    told = str(failures.Failure.of(failing, failing, failures.Context("gate", "local")))
    assert told.startswith("regressed: launches 1 -> 2 (1 more of kernel")
    assert told.count("launches 1 -> 2") == 1
