"""The deciding layer, on scripted figures."""

from itertools import chain, cycle, repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from pytest_gpuperf.evidence import saved
from pytest_gpuperf.judge import strict
from pytest_gpuperf.judge.inputs import GateOptions
from pytest_gpuperf.model import Doubt, Hardware, Key, Metric, Recording
from pytest_gpuperf.reports import terminal
from pytest_gpuperf.schedule.case import Case, ProcessResult
from pytest_gpuperf.settings import Settings

from .engine import gated, suite_of
from .records import MACHINE, TRIAL, entry, measurement, run

QUIET = entry(1, 1, 1, 1, 1, values={"probe python": [1] * 5})
NOISY = entry(1.25, 1, 1.3, 1.35, 1.4)
BUSY = Doubt("busy", "other jobs took 80% of the CPU")
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)


def against(pairs, **terms):
    return gated(pairs, mode="against", **terms)


def on(machine, code=1, base=QUIET, *, probes=1, history=True, **terms):
    """The result where the machine, the code and the probes each take so many times as long."""
    old, new = (measurement(machine * by, probes_s={"python": probes}) for by in (1, code))
    return gated(repeat(new), base, pairs=repeat((old, new)) if history else None, **terms)


@pytest.mark.parametrize(
    ("machine", "code", "probes", "verdict", "judged_by"),
    [
        (1, 1.04, 1, "pass", "screen"),
        (1, 1.06, 1, "regressed", "pairs"),
        (1, 0.9, 1, "improved", "pairs"),
        (1.4, 1, 1, "pass", "pairs"),
        (1.4, 1.1, 1, "regressed", "pairs"),
        (0.8, 1, 0.8, "pass", "pairs"),
        (0.9, 1.11, 0.9, "regressed", "pairs"),  # the two cancel, and the probes give it away
        (3, 1, 2.5, "pass", "pairs"),
        (2, 1, 1, "inconclusive", "pairs"),  # nothing explains it
    ],
)
def test_the_entry_screens_and_the_old_code_decides(machine, code, probes, verdict, judged_by):
    result = on(machine, code, probes=probes)
    assert (result.verdict, result.judged_by) == (verdict, judged_by)
    assert (result.ratio, result.limit) == (pytest.approx(code), pytest.approx(0.05))


@pytest.mark.parametrize(("floor_s", "judged_by"), [(0.5, "pairs"), (3, "screen")])
def test_a_faster_machine_hides_nothing_far_below_the_floor(floor_s, judged_by):
    now = measurement(1, probes_s={"python": 0.8}, settings=Settings(floor_s=floor_s))
    result = gated(repeat(now), QUIET, pairs=repeat((now, now)))
    assert (result.verdict, result.judged_by) == ("pass", judged_by)


@pytest.mark.parametrize(
    ("base", "now", "probes", "verdict", "said"),
    [
        (QUIET, 1.1, 1, "regressed", "there is no history"),
        (QUIET, 1.15, 1.15, "inconclusive", "the machine is slower"),
        (QUIET, 2.5, 2, "inconclusive", "the machine is slower"),
        (QUIET, 5, 2, "regressed", "over 8 processes"),
        (QUIET, 0.8, 1, "improved", "by its entry alone"),
        (QUIET, 0.8, 0.8, "pass", "the machine is faster too"),
        (QUIET, 1, 0.8, "pass", "by its entry alone"),  # as a wait would
        (replace(NOISY, values=QUIET.values), 1, 0.8, "inconclusive", "the machine is faster"),
        (NOISY, 1.12, 1, "inconclusive", "too noisy"),
        (NOISY, 1.4, 1, "inconclusive", "too noisy"),
        (NOISY, 2, 1, "regressed", "1.30 s -> 2.00 s"),
        (entry(1), 1.1, 1, "inconclusive", "too few processes"),
    ],
)
def test_with_no_history_the_entry_decides_or_says_why_it_cannot(base, now, probes, verdict, said):
    result = on(now, base=base, probes=probes, history=False)
    assert (result.verdict, result.judged_by) == (verdict, "entry")
    assert said in " ".join([result.reason, *result.notes])


def test_a_noisy_entry_widens_no_limit():
    assert [on(1, code, NOISY).verdict for code in (1, 1.12)] == ["pass", "regressed"]


def test_a_shift_of_both_sides_is_said_once_for_the_run():
    results = [on(1.2), replace(on(1.2), id="test_it.py::test_b")]
    said = " ".join(" ".join(terminal.render(run(*results))).split())
    assert said.count("the recorded code too ran +20.0% from its entry") == 1


@pytest.mark.parametrize(("machine", "verdict"), [(1, "pass"), (1.2, "regressed")])
def test_a_new_driver_that_slows_both_sides_is_judged_by_the_entry(machine, verdict):
    base = replace(QUIET, recording=Recording(environment={"driver": "570"}))
    result = on(machine, base=base, trial=replace(TRIAL, environment={"driver": "580"}))
    assert result.verdict == verdict
    assert ("software changed: driver 570 -> 580" in result.causes) == (verdict == "regressed")


@pytest.mark.parametrize(
    ("votes", "verdict"),
    [
        ("--", "pass"),
        ("++++", "regressed"),
        ("+++-----", "pass"),
        ("-+++++", "regressed"),
        ("+-" * 8, "inconclusive"),
    ],
)
def test_pairs_vote_until_one_side_is_far_enough_ahead(votes, verdict):
    result = against([(1, 1.2 if vote == "+" else 1) for vote in votes])
    assert (result.verdict, result.processes) == (verdict, len(votes))


@pytest.mark.parametrize(
    ("first", "rest", "verdict"),
    [
        ([(1.3, 1.2), (1.5, 1.2)], (1, 1.2), "regressed"),
        ([(1.3, 1), (1, 1)], (1, 1), "pass"),
        ([(1, 1)], (1, 1.2), "inconclusive"),
    ],
)
def test_noisy_sides_that_take_no_turns_need_more_to_be_green_or_red(first, rest, verdict):
    assert against(chain(first, repeat(rest)), at_once=1).verdict == verdict


def test_a_large_suite_and_a_fine_tolerance_ask_for_more_votes():
    fine = measurement(1.02, settings=Settings(tolerance=0.01))
    usual = against(repeat((1, 2))).processes
    assert against(repeat((1, 2)), size=1000).processes > usual
    assert against(repeat((1, fine))).processes > usual


@seeded
@given(st.lists(st.floats(1, 1.5), min_size=1, max_size=8), st.floats(0.5, 3), st.booleans())
def test_a_pass_is_within_its_limit_and_interval_or_explained(noise, by, has_history):
    times = [by * factor for factor in noise]
    pairs = ((1, taken) for taken in cycle(times)) if has_history else None
    result = gated(cycle(times), QUIET, pairs=pairs)
    low, high = result.ratio_interval
    assert low * 0.999999 <= result.ratio <= high * 1.000001
    if result.verdict == "pass":
        assert result.ratio <= 1.050001
        assert result.ratio > 1 / 1.0501 or "is not `improved`" in " ".join(result.notes)


@pytest.mark.parametrize("pattern", [[3, 3, 3, 1], [3, 3, 1]])
def test_a_slowdown_in_most_processes_does_not_pass(pattern):
    assert gated(cycle(pattern), QUIET, strict=True).fails
    assert against(((1, new) for new in cycle(pattern)), strict=True).fails


def test_a_few_slow_processes_are_noise():
    assert gated(chain([2, 2, 2], repeat(1)), QUIET).verdict == "pass"
    assert against(chain([(1, 2)], repeat((1, 1)))).verdict == "pass"


def test_pairs_that_disagree_wildly_are_no_improvement():
    assert against(chain([(1, 4), (14, 4), (14, 4)], repeat((1, 4)))).verdict == "regressed"


def test_an_improvement_is_confirmed_before_it_is_announced_or_accepted():
    assert gated(chain([0.8], repeat(1)), QUIET).verdict == "pass"
    assert against(chain([(1, 0.8)], repeat((1, 1)))).verdict == "pass"
    confirmed, lucky = gated(repeat(0.8), QUIET), gated([0.8])
    outdated = [
        saved.judge(r, QUIET, MACHINE, GateOptions("accept")).update_reason
        for r in (confirmed, lucky)
    ]
    assert outdated == ["-20.0% (min)", ""]


def test_work_that_is_only_put_off_is_no_improvement():
    deferred = measurement(0.2, mean=1.1)
    for result in (gated(repeat(deferred), QUIET), against(repeat((1, deferred)))):
        assert result.verdict == "pass"
        assert "its mean did not fall" in result.notes[-1]


@pytest.mark.parametrize(
    ("base", "now", "probes", "is_replaced"),
    [
        (QUIET, [1.3, 1, 1.3], 1, False),
        (QUIET, [2, 2, 2], 2, False),
        (NOISY, [1.3, 1.5, 1.6], 1, False),
        (NOISY, [1, 1, 1], 1, True),
        (QUIET, [0.8, 0.8, 0.8], 0.8, True),
        (QUIET, [1.1, 1.1, 1.1], 1, True),
    ],
)
def test_an_update_never_loosens_an_entry_on_noise(base, now, probes, is_replaced):
    processes = [measurement(taken, probes_s={"python": probes}) for taken in now]
    assert bool(gated(processes, base, mode="update", processes=3).update_reason) == is_replaced


@pytest.mark.parametrize(("kinds", "is_said"), [("d--", False), ("dd", False), ("ddd", True)])
def test_drift_is_said_only_if_every_process_drifts(kinds, is_said):
    drift = Doubt("drift", "it drifted")
    processes = [measurement(1, doubts=[drift] * (kind == "d")) for kind in kinds]
    result = gated(processes, mode="update", processes=len(kinds))
    assert ("it drifted" in " ".join(result.notes), result.fails) == (is_said, is_said)


@pytest.mark.parametrize(
    ("better", "old", "new", "is_worse"),
    [
        ("lower", 0, 8, True),
        ("lower", -10, -9.6, False),
        ("lower", -10, -9, True),
        ("higher", 100, 96, False),
        ("higher", 100, 90, True),
        ("higher", 0, -1, True),
    ],
)
def test_a_metric_may_be_zero_negative_or_better_when_higher(better, old, new, is_worse):
    assert Metric("m", "m", better=better, tolerance=0.05).is_worse(old, new) == is_worse


def test_an_entry_of_format_1_is_judged_on_the_figures_that_it_has():
    old = entry(seconds={"host": {"min": [1, 1, 1], "median": [1, 1, 1]}})
    trial = replace(TRIAL, dtype="float16", errors=[0.1])
    assert gated(repeat(measurement(1, mean=9)), old, trial).verdict == "pass"
    assert gated(repeat(measurement(1, mean=9)), QUIET).statistic == "mean"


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
    trial = replace(TRIAL, dtype=dtype, errors=[error])
    result = gated(repeat(0.5), base, trial)
    assert (result.verdict, result.fails) == (("regressed", True) if told else ("improved", False))
    assert told in result.reason if told else result.reason == ""
    assert not gated(repeat(0.5), base, trial, allow=["test_a"]).fails


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [([0], [0, 0.01], "pass"), ([0, 0.01], [0.01], "pass"), ([0], [0.001, 0.01], "regressed")],
)
def test_adding_or_removing_an_assertion_is_no_loss_of_precision(before, now, verdict):
    base = replace(QUIET, error=max(before), errors=before)
    assert gated(repeat(1), base, replace(TRIAL, errors=now)).verdict == verdict


def test_a_budget_is_put_to_the_same_vote():
    def judged(*times):
        budget = Settings(budget_s=2)
        return gated(measurement(taken, settings=budget) for taken in cycle(times)).verdict

    assert [judged(1), judged(3), judged(3, 1, 1, 1), judged(3, 1)] == [
        *("new", "regressed", "new", "inconclusive")
    ]


@pytest.mark.parametrize(
    ("now", "verdict"), [(1, "pass"), (1.2, "inconclusive"), (1.5, "regressed")]
)
def test_pairs_that_other_jobs_spoiled_show_only_a_large_slowdown(now, verdict):
    old, new = (measurement(s, median=9 / s, load=0.8, doubts=[BUSY]) for s in (1, now))
    assert gated(repeat(new), QUIET, pairs=repeat((old, new))).verdict == verdict


def test_memory_is_settled_by_pairs_and_never_put_down_to_the_machine():
    def process(peak):
        return measurement(1, peak_memory_bytes=peak, settings=Settings(watch=("memory",)))

    base = replace(QUIET, values={"memory": [1e6]})
    verdicts = [
        gated(repeat(process(9e6)), base, pairs=repeat((process(old), process(new)))).verdict
        for old, new in ((1e6, 9e6), (9e6, 9e6), (1e6, 1e6))
    ]
    assert verdicts == ["regressed", "regressed", "pass"]


def test_no_check_hides_another():
    over_budget = measurement(3, settings=Settings(budget_s=2))
    result = gated(repeat(over_budget), QUIET, allow=["test_a"])
    assert (result.fails, result.entry) == (True, None)
    assert "over its budget" in result.reason
    assert "1.00 s -> 3.00 s" in result.reason
    assert gated(repeat(over_budget), QUIET, mode="update", processes=3).fails


def test_changed_inputs_still_show_their_delta():
    result = gated([2], QUIET, replace(TRIAL, inputs="other"))
    assert (result.verdict, result.ratio, result.limit) == ("incomparable", 2, None)


@pytest.mark.parametrize("seconds", [1, 5])
def test_a_spoiled_measurement_is_inconclusive_soon_and_never_recorded(seconds):
    spoiled = iter([measurement(seconds, load=0.8, doubts=[BUSY])] * 3)
    result = gated(spoiled, QUIET)
    assert (result.verdict, result.entry) == ("inconclusive", None)
    assert BUSY.text in result.reason
    assert gated(repeat(measurement(1, load=0.8)), mode="update", processes=5).fails


@pytest.mark.parametrize(
    ("seconds", "verdict"), [(1.02, "pass"), (1.25, "inconclusive"), (1.5, "regressed")]
)
def test_under_load_only_a_large_slowdown_is_the_code(seconds, verdict):
    result = gated(repeat(measurement(seconds, load=0.8)), QUIET)
    assert result.verdict == verdict


def test_the_load_of_the_cpu_does_not_excuse_a_gpu():
    figures = {"min": 1.25, "median": 1.25}
    card = Hardware("Card", MACHINE.cpu)
    on_gpu = {"method": "events", "clock": "device"}
    loaded = measurement(1, load=0.8, hardware=card, **on_gpu)
    loaded = replace(loaded, seconds={"device": figures})
    base = entry(seconds={"device": {"min": [1, 1, 1], "median": [1, 1, 1]}}, **on_gpu)
    assert gated(repeat(loaded), base, hardware=card).verdict == "regressed"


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
    case = Case(new, results=[ProcessResult(new, ["main"], True, old, ["main"]) for _ in range(5)])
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
    return gated(repeat(now), base, hardware=Hardware("Card", recorded_beside))


def test_host_work_is_guarded_beside_another_cpu_too():
    assert on_a_card(1, 2, "Another CPU").verdict == "pass"
    assert on_a_card(0.1, 5.1, "Another CPU").verdict == "regressed"


def test_a_call_that_waits_longer_for_the_host_is_red_and_says_which_clock_moved():
    result = on_a_card(1, 1.2)
    assert (result.verdict, result.clock) == ("regressed", "host")
    assert "lost on the host, and the device's own reads 1.00 s -> 1.00 s" in result.notes[-1]
    assert on_a_card(1, 1.04).verdict == "pass"


def test_the_clock_that_saw_most_of_a_slowdown_is_reported():
    assert (on_a_card(2, 2.2).clock, on_a_card(1.1, 6).clock) == ("device", "host")


def test_a_tenfold_gain_is_flagged():
    assert "no cache" in gated(repeat(0.05), QUIET).notes[-1]


@pytest.mark.parametrize("dtype", ["float16", "int8", "float32+bfloat16"])
def test_any_of_several_outputs_may_lose_precision(dtype):
    assert gated([1], replace(QUIET, dtype="float32+float16"), replace(TRIAL, dtype=dtype)).fails


def test_two_lucky_pairs_do_not_clear_a_slowdown():
    assert against(chain([(1, 0.73), (1, 0.93)], repeat((1, 1.5)))).verdict == "regressed"
