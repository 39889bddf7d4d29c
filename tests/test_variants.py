"""Variants take turns with their reference, and the table names only a winner that is clear."""

import csv
from itertools import cycle

import pytest
from msgspec.structs import replace

from pytest_gpuperf.model import Variant
from pytest_gpuperf.processes.messages import Finished
from pytest_gpuperf.reports import variants
from pytest_gpuperf.reports.rows import Row
from pytest_gpuperf.schedule.case import Case, PairResult

from .engine import settle, suite_of
from .records import TRIAL, measurement


def way(name, taken, required=None, case=""):
    variant = Variant("job", case, name, "plain", required)
    taken = measurement(taken) if isinstance(taken, int | float) else taken
    return replace(
        TRIAL, id=name + case, address=name, measurements=[taken], variants={"main": variant}
    )


def results_of(alone, in_turns, required=None, case="", **limits):
    """Each gives the reference's reading first: in the run itself, and then in every pair."""

    def answer(kind, _):
        plain, fused = (Finished("passed", trial=way("", taken)) for taken in next(pairs))
        return PairResult(fused, plain)

    pairs = cycle(in_turns)
    cases = [Case(way("plain", alone[0], None, case)), Case(way("fused", alone[1], required, case))]
    suite = suite_of(cases[0], profiles="none")
    suite.add(cases[1])
    settle(suite, cases, answer, **limits)
    return [result for each in cases for result in suite.results(each)]


def test_a_slow_spell_neither_names_the_winner_nor_meets_a_speed_up():
    results = results_of((1.6, 1.25), [(1, 1.25)], required=1.1)
    assert results[1].reason == (
        "0.80x as fast as 'plain', and 1.1x is required, over 4 pairs of processes"
    )
    assert (results[1].verdict, results[1].is_final) == ("regressed", True)
    assert str(Row.of(results[1])) == "speed-up budget 1.1 times -> 0.8 times, -27.3%"
    (group,) = variants.groups(results)
    assert group.title().endswith("plain wins 1 of 1")
    assert group.table().rows[2] == ["", "fused", "1.25 s", "0.80x", "0.80 to 0.80"]


def test_a_slow_spell_fails_no_speed_up():
    assert not results_of((2, 3), [(2, 1)], required=1.5)[1].fails


def test_pairs_that_disagree_name_no_winner_and_meet_no_speed_up():
    results = results_of((2, 1), [(1, 1.1), (1.1, 1)], required=1.0)
    assert results[1].verdict == "inconclusive"
    assert variants.groups(results)[0].title().endswith("no clear winner")


def test_a_speed_up_is_not_met_once_the_time_is_up():
    results = results_of((2, 1), [(2, 1)], required=1.5, confirm_s=0)
    assert results[1].verdict == "inconclusive"
    assert variants.groups(results)[0].winner("") is None


def on(clock, **medians):
    seconds = {name: measurement(taken).seconds["host"] for name, taken in medians.items()}
    return measurement(1, method="events", clock=clock, seconds=seconds)


@pytest.mark.parametrize(
    ("plain", "fused", "factor"),
    [
        (on("device", device=3, host=120), on("device", device=1, host=99), 3),
        (on("device", device=3, host=240), on("host", device=1, host=120), 2),
        (on("host", host=120), on("device", device=3, host=120), 1),
    ],
)
def test_both_are_read_on_one_clock(plain, fused, factor):
    assert results_of((plain, fused), [(plain, fused)])[1].variant.speed_up.factor == factor


def test_no_mean_is_taken_across_forward_and_backward():
    times = {"8-forward": 1, "16-forward": 0.25, "8-backward": 4}
    results = [r for case, s in times.items() for r in results_of((1, s), [(1, s)], case=case)]
    assert {group.passes: group.means()[0][4] for group in variants.groups(results)} == {
        "forward": "2.00x",
        "backward": "0.25x",
    }


@pytest.mark.parametrize("at_once", [48, 1])
def test_the_timers_of_one_test_take_turns_and_one_run_gives_the_table(project, at_once):
    project.ini(gpuperf_at_once=at_once)
    project.tests("""
    @pytest.mark.gpuperf(reference="plain")
    def test_job(gpu_timer):
        for name, ms in {"tiled": 1, "plain": 4 if PROCESS else 0.5, "fused": 2}.items():
            gpu_timer(lambda: np.ones(2**17 if ms > 1 else 1).sum() + spend(ms), name=name)
    """)
    outcome = project.gate()
    assert "tiled wins 1 of 1" in outcome
    assert outcome.processes == (3 if at_once > 1 else 2)
    shown = project.gpuperf("compare", "../run.json", "--csv=t.csv", "--html=t.html")
    assert (shown.status, "tiled wins 1 of 1" in shown) == (0, True)
    rows = {row["variant"]: row for row in csv.DictReader((project.path / "t.csv").open())}
    assert float(rows["fused"]["speedup_low"]) == pytest.approx(2, rel=0.01)
    assert float(rows["fused"]["peak_bytes"]) >= 2**20 > float(rows["tiled"]["peak_bytes"])


def test_cases_stay_apart_however_their_parameters_are_written(project):
    project.tests("""
    @pytest.mark.gpuperf(variant="{way}", reference="plain")
    @pytest.mark.parametrize("way", ["plain"])
    @pytest.mark.parametrize("backward", [False])
    @pytest.mark.parametrize("run", [lambda: 1, lambda: 2], ids=["small", "large"])
    @pytest.mark.parametrize(("size", "mode"), [pytest.param(8, 1, id="wgrad")])
    def test_job(gpu_timer, way, backward, run, size, mode): gpu_timer(lambda: spend(run()))
    """)
    cases = {result["variant"]["case"] for result in project.gate().run["results"]}
    assert cases == {f"8 (wgrad)-1 (wgrad)-{run}-backward=False" for run in ("small", "large")}


def test_timers_that_name_a_pass_meet_the_reference_of_that_pass(project):
    project.tests("""
    TIMES = {"mine forward": 1, "mine backward": 3, "torch forward": 2, "torch backward": 12}
    @pytest.mark.gpuperf(reference="torch forward", speedup=1.5)
    def test_job(gpu_timer):
        for name, ms in TIMES.items():
            gpu_timer(lambda: spend(ms), name=name)
    """)
    outcome = project.gate()
    variants = [result["variant"] for result in outcome.run["results"]]
    factors = {v["case"]: v["speed_up"]["factor"] for v in variants if v["name"] == "mine"}
    assert (outcome.status, factors) == (0, pytest.approx({"forward": 2, "backward": 4}, rel=0.01))
