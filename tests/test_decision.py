"""The decision engine, on scripted figures."""

from itertools import chain, cycle, repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from pytest_gpuperf.gate import strict
from pytest_gpuperf.gate.decision import decide
from pytest_gpuperf.gate.evidence import Terms, from_result
from pytest_gpuperf.records import Doubt, Hardware, Key
from pytest_gpuperf.reruns.case import Case, Repeat
from pytest_gpuperf.settings import Settings

from .records import MACHINE, TRIAL, entry, measurement, settled, suite_of

QUIET = entry(1, 1, 1, 1, 1)
BUSY = Doubt("busy", "other jobs took 80% of the CPU")
noise = st.lists(st.floats(1, 1.5), min_size=1, max_size=8)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)


def against(pairs, **terms):
    return settled(pairs, mode="against", **terms)


@seeded
@given(noise, noise, st.floats(1, 2))
def test_twice_the_limit_never_passes_whatever_the_noise(recorded, now, beyond):
    """The code's own speed is that of its best process, since noise only adds time."""
    base = entry(*recorded, *recorded, *recorded)
    limit = settled(repeat(min(recorded)), base).limit
    slowed = min(recorded) * (1 + 2 * limit) * beyond * 1.001
    result = settled((slowed * factor for factor in cycle(now)), base)
    assert result.verdict in ("regressed", "inconclusive")


@seeded
@given(st.floats(0.96, 1.025), st.integers(1, 1000))
def test_half_the_limit_passes(ratio, size):
    assert settled(repeat(ratio), QUIET, size=size).verdict == "pass"
    assert against(repeat((1, ratio)), size=size).verdict == "pass"


@seeded
@given(noise, st.floats(0.5, 3))
def test_every_judged_delta_lies_in_its_interval_and_a_pass_over_the_limit_is_explained(now, by):
    for result in (
        settled((by * factor for factor in cycle(now)), QUIET),
        against((1, by * factor) for factor in cycle(now)),
    ):
        low, high = result.ratio_interval
        assert low * 0.999999 <= result.ratio <= high * 1.000001
        if result.verdict == "pass" and result.ratio > 1 + result.limit:
            assert any("over its limit" in note for note in result.notes)


def test_clear_cases_stop_early_and_close_ones_in_a_large_suite_take_more():
    taken = [settled(repeat(ratio), QUIET).processes for ratio in (1, 2, 1.1)]
    assert taken == [1, 5, 8]
    assert settled(repeat(1.1), QUIET, size=100).processes == 10


def test_one_wild_process_does_not_widen_a_limit_and_noise_widens_it_only_so_far():
    assert settled(repeat(1), entry(1, 1.002, 1.001, 1.003, 9)).limit == 0.05
    assert settled(repeat(1), entry(0.75, 1, 1, 1, 1)).limit == 0.4


@pytest.mark.parametrize("pattern", [[3, 3, 3, 1], [3, 1, 3, 3], [1.5, 1, 1.5], [3, 1, 3, 1, 3]])
def test_a_slowdown_in_most_processes_does_not_pass(pattern):
    assert settled(cycle(pattern), QUIET, strict=True).fails
    assert against(((1, new) for new in cycle(pattern)), strict=True).fails


def test_a_few_slow_processes_are_noise():
    assert settled(chain([2, 2, 2], repeat(1)), QUIET).verdict == "pass"
    assert against(chain([(1, 2)], repeat((1, 1)))).verdict == "pass"


def test_pairs_that_disagree_wildly_are_no_improvement():
    assert against(chain([(1, 4), (14, 4), (14, 4)], repeat((1, 4)))).verdict == "regressed"
    result = against(chain([(1, 4)], repeat((14, 4))))
    assert result.verdict == "inconclusive"
    assert "from best process to best" in result.reason


def test_an_improvement_is_confirmed_before_it_is_announced_or_accepted():
    assert settled(chain([0.8], repeat(1)), QUIET).verdict == "pass"
    assert against(chain([(1, 0.8)], repeat((1, 1)))).verdict == "pass"
    confirmed = settled(repeat(0.8), QUIET)
    assert (confirmed.verdict, confirmed.processes) == ("improved", 5)
    lucky = settled([0.8])
    outdated = [
        bool(decide(from_result(result, QUIET, MACHINE), Terms("accept")).outdates)
        for result in (confirmed, lucky)
    ]
    assert outdated == [True, False]


def test_a_saved_result_is_judged_again_as_the_run_judged_it():
    for processes in ([1.3, 1], [1.3], [0.5], [1.04], [3, 3, 3, 1]):
        result = settled(cycle(processes), QUIET)
        again = decide(from_result(result, QUIET, MACHINE), Terms("compare"))
        assert again.verdict == result.verdict


def test_an_entry_of_format_1_is_judged_on_the_figures_that_it_has():
    old = entry(seconds={"host": {"min": [1, 1, 1], "median": [1, 1, 1]}})
    trial = replace(TRIAL, dtype="float16", error=0.1)
    assert settled(repeat(measurement(1, mean=9)), old, trial).verdict == "pass"
    assert settled(repeat(measurement(1, mean=9)), QUIET).statistic == "mean"


@pytest.mark.parametrize(
    ("dtype", "error", "told"),
    [
        ("bfloat16", 1e-7, "from float32 to bfloat16"),
        ("float32", 5e-4, "error rose from 1.0e-07 to 5.0e-04"),
        ("float32", 1e-6, None),
        ("float64", 0, None),
    ],
)
def test_a_loss_of_precision_is_no_free_speed_up(dtype, error, told):
    base = replace(QUIET, dtype="float32", error=1e-7)
    trial = replace(TRIAL, dtype=dtype, error=error)
    result = settled(repeat(0.5), base, trial)
    assert (result.verdict, result.fails) == (("regressed", True) if told else ("improved", False))
    assert (told or "") in result.reason
    assert not settled(repeat(0.5), base, trial, allow=["test_a"]).fails


def test_no_check_hides_another():
    over_budget = measurement(3, settings=Settings(budget_s=2))
    result = settled(repeat(over_budget), QUIET, allow=["test_a"])
    assert (result.fails, result.entry) == (True, None)
    assert "over its budget" in result.reason
    assert "1.00 s -> 3.00 s" in result.reason
    assert settled(repeat(over_budget), QUIET, mode="update", processes=3).fails


def test_changed_inputs_still_show_their_delta():
    result = settled([2], QUIET, replace(TRIAL, inputs="other"))
    assert (result.verdict, result.ratio, result.limit) == ("incomparable", 2, None)


@pytest.mark.parametrize("seconds", [1, 5])
def test_a_spoiled_measurement_is_inconclusive_soon_and_never_recorded(seconds):
    spoiled = iter([measurement(seconds, load=0.8, doubts=[BUSY])] * 3)
    result = settled(spoiled, QUIET)
    assert (result.verdict, result.entry) == ("inconclusive", None)
    assert BUSY.text in result.reason
    assert settled(repeat(measurement(1, load=0.8)), mode="update", processes=5).fails


@pytest.mark.parametrize(
    ("seconds", "verdict"), [(1.02, "pass"), (1.25, "inconclusive"), (1.5, "regressed")]
)
def test_under_load_only_a_large_slowdown_is_the_code(seconds, verdict):
    result = settled(repeat(measurement(seconds, load=0.8)), QUIET)
    assert result.verdict == verdict
    assert result.processes <= 6


def test_the_load_of_the_cpu_does_not_excuse_a_gpu():
    figures = {"min": 1.25, "median": 1.25}
    card = Hardware("Card", MACHINE.cpu)
    on_gpu = {"method": "events", "clock": "device"}
    loaded = measurement(1, load=0.8, hardware=card, **on_gpu)
    loaded = replace(loaded, seconds={"device": figures})
    base = entry(seconds={"device": {"min": [1, 1, 1], "median": [1, 1, 1]}}, **on_gpu)
    assert settled(repeat(loaded), base, hardware=card).verdict == "regressed"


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
    assert [name for name in names if strict.matches(keys[name], [pattern])] == matched


def test_against_a_ref_a_changed_model_is_judged_like_changed_code():
    old, new = (
        replace(TRIAL, model=model, measurements=[measurement(s)])
        for model, s in (("a", 1), ("b", 2))
    )
    case = Case(new, repeats=[Repeat(new, True, old)] * 5)
    (result,) = suite_of(case, mode="against").results(case, "")
    assert (result.verdict, result.ratio) == ("regressed", pytest.approx(2))
    assert "the model or its options changed" in result.notes[0]


def on_a_card(device, host, recorded_beside=MACHINE.cpu):
    """The result of such times, against an entry of one second on each clock."""
    card, on_gpu = Hardware("Card", MACHINE.cpu), {"method": "events", "clock": "device"}

    def figures(device, host):
        times = {"device": device, "host": host}
        return {clock: dict.fromkeys(("min", "median"), s) for clock, s in times.items()}

    now = replace(measurement(1, hardware=card, **on_gpu), seconds=figures(device, host))
    base = entry(seconds=figures([1] * 3, [1] * 3), **on_gpu)
    return settled(repeat(now), base, hardware=Hardware("Card", recorded_beside))


def test_host_work_is_guarded_beside_another_cpu_too():
    assert on_a_card(1, 2, "Another CPU").verdict == "pass"
    assert on_a_card(0.1, 5.1, "Another CPU").verdict == "regressed"


def test_the_clock_that_saw_most_of_a_slowdown_is_reported():
    assert (on_a_card(2, 2.2).clock, on_a_card(1.1, 6).clock) == ("device", "host")


def test_a_tenfold_gain_is_flagged():
    assert "no cache" in settled(repeat(0.05), QUIET).notes[0]


def test_one_fast_process_does_not_clear_a_slowdown_of_most_calls():
    processes = cycle(measurement(1, median) for median in (3, 1, 3, 3))
    assert settled(processes, QUIET).verdict == "regressed"


@pytest.mark.parametrize("dtype", ["float16", "int8", "float32+bfloat16"])
def test_any_of_several_outputs_may_lose_precision(dtype):
    assert settled([1], replace(QUIET, dtype="float32+float16"), replace(TRIAL, dtype=dtype)).fails


def test_a_doubling_does_not_pass_an_entry_that_was_mostly_recorded_in_a_busy_spell():
    base = entry(736, 765, 788, 621, 769, 645, 763, 428, 440)
    assert settled(repeat(2 * 428), base).verdict in ("regressed", "inconclusive")


def test_two_lucky_pairs_do_not_clear_a_slowdown():
    assert against(chain([(1, 0.73), (1, 0.93)], repeat((1, 1.5)))).verdict == "regressed"
