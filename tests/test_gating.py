"""A run against a committed baseline, from outside."""

import json
from xml.etree import ElementTree

import pytest

WRONG = """
def test_a(gpu_timer):
    assert_close(gpu_timer(lambda: spend(0.1)), 1.0)
"""


def test_every_verdict_in_one_run(project):
    inputs = """
    def test_inputs(gpu_timer, gpu_corpus):
        gpu_corpus.track("x", np.{}(4))
        gpu_timer(lambda: spend(1))
    """
    project.record(inputs.format("zeros"), same=1, slower=1, faster=1)
    project.tests(inputs.format("ones"), same=1.03, slower=2, faster=0.5, added=1)
    outcome = project.gate()
    assert outcome.verdicts == {
        "same": "pass",
        "slower": "regressed",
        "faster": "improved",
        "added": "new",
        "inputs": "incomparable",
    }
    assert "2 failed, 3 passed" in outcome
    assert "3 of 5 latencies checked" in outcome
    assert "the inputs changed" in outcome
    assert outcome.results["slower"]["ratio"] == pytest.approx(2, rel=1e-3)


def test_a_regression_is_an_ordinary_failure(project):
    project.recorded(a=1, b=1)
    project.tests(a=2, b=1)
    outcome = project.gate("--junitxml=junit.xml")
    assert outcome.status == 1
    failed, passed = sorted(
        ElementTree.parse(project.path / "junit.xml").iter("testcase"), key=lambda c: c.get("name")
    )
    assert "1.00 ms -> 2.00 ms, +100.0% (+100 to +100), limit +5%" in failed.find("failure").text
    assert "--gpuperf-update" in failed.find("failure").text
    assert passed.find("failure") is None
    assert passed.find("properties/property[@name='gpuperf.main.verdict']").get("value") == "pass"
    assert project.gate("--lf").verdicts == {"a": "regressed"}
    assert project.gate("-x").verdicts == {"a": "regressed"}
    allowed = project.gate("--gpuperf-allow=test_a")
    assert allowed.status == 0
    assert "regressed (allowed)" in allowed


def test_a_fast_wrong_result_fails_and_is_not_recorded(project):
    project.recorded(a=1)
    project.tests(WRONG, b=1)
    assert project.gate().verdicts["a"] == "failed"
    assert project.update().status == 1
    assert project.recorded_ms() == {"a": 1, "b": 1}


def test_a_clean_run_starts_no_process_and_suspects_share_theirs(project):
    many = """
    @pytest.mark.parametrize("n", range(20))
    def test_many(gpu_timer, n):
        gpu_timer(lambda: spend({}))
    """
    project.record(many.format(5))
    project.commit()
    assert project.gate().processes == 1
    project.tests(many.format(10))
    outcome = project.gate("--tb=no")
    assert set(outcome.verdicts.values()) == {"regressed"}
    assert outcome.processes < 20


def test_one_slow_process_is_no_regression(project):
    project.recorded(a=1)
    project.tests(a="1 if PROCESS else 2")
    outcome = project.gate("--gpuperf-strict")
    assert (outcome.status, outcome.results["a"]["judged_by"]) == (0, "entry")


def test_a_slowdown_of_only_some_calls_is_caught(project):
    project.recorded(a=1)
    project.tests("from itertools import cycle\nTURNS = cycle([1, 1, 1, 3])", a="next(TURNS)")
    result = project.gate().results["a"]
    assert (result["verdict"], result["statistic"]) == ("regressed", "p90")


def test_drift_that_returns_is_a_regression(project):
    project.recorded(a=1)
    project.tests("from itertools import count\nCALLS = count(20)", a="next(CALLS) / 20")
    outcome = project.gate()
    assert outcome.verdicts == {"a": "regressed"}
    assert "drifted" in outcome


@pytest.mark.parametrize(
    ("trouble", "told"),
    [
        ("os.abort()", "crashed"),
        pytest.param("time.sleep(99)", "hung", marks=pytest.mark.slow),
        ("pytest.skip('no')", "skipped"),
    ],
)
def test_trouble_in_a_fresh_process_never_passes(project, trouble, told):
    project.recorded(a=1)
    project.ini(gpuperf_timeout="4s" if told == "hung" else "100s")
    project.tests(a=f"{trouble} if PROCESS else 2")
    outcome = project.gate()
    assert outcome.status == 1
    assert told in outcome.results["a"]["reason"]


def test_a_fresh_process_sees_the_options_and_writes_no_report(project):
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--ms', type=int)")
    project.tests(
        "def test_a(gpu_timer, request): gpu_timer(lambda: spend(request.config.option.ms))"
    )
    assert project.update("--ms=1").status == 0
    outcome = project.gate("--ms=2", GITHUB_STEP_SUMMARY=str(project.path / "summary"))
    assert outcome.verdicts == {"a": "regressed"}
    assert (project.path / "summary").read_text().count("gpuperf:") == 1


def test_the_nearest_setting_wins(project):
    source = """
    @pytest.mark.gpuperf(tolerance="30%")
    def test_marker(gpu_timer): gpu_timer(lambda: spend(1))
    @pytest.mark.gpuperf(tolerance="30%")
    def test_call(gpu_timer): gpu_timer(lambda: spend(1), tolerance="2.5%")
    def test_floor(gpu_timer): gpu_timer(lambda: spend(1), floor="2ms")
    """
    project.record(source, plain=1)
    project.ini(gpuperf_tolerance="10%")

    def limits(*args):
        return {name: round(r["limit"], 3) for name, r in project.gate(*args).results.items()}

    assert limits() == {"marker": 0.3, "call": 0.025, "floor": 2, "plain": 0.1}
    assert limits("--gpuperf-tolerance=20%")["plain"] == 0.2


def test_a_budget_needs_no_baseline_and_cannot_be_allowed(project):
    project.tests("def test_a(gpu_timer): gpu_timer(lambda: spend(2), budget='1ms')")
    outcome = project.gate("--gpuperf-allow=test_a")
    assert outcome.status == 1
    assert "median 2.00 ms is over its budget of 1.00 ms" in outcome
    assert project.update().status == 1
    assert not project.baseline.exists()


def test_strict_runs_fail_on_what_went_unchecked(project):
    project.recorded(a=1, b=1)
    assert project.gate(CI="true").status == 0
    assert "no latency was checked" in project.gate("-k", "nothing", CI="true")
    project.tests(a=1, renamed=1)
    assert project.gate().status == 0
    assert project.gate("--gpuperf-no-strict", CI="true").status == 0
    outcome = project.gate(CI="true")
    assert "1 failed" in outcome
    assert "did not run: test_it.py::test_b" in outcome
    project.tests(a=1)
    assert project.gate(CI="true").status == 1
    assert project.gate("-k", "test_a", CI="true").status == 0
    assert project.gate("--gpuperf-allow=test_b", CI="true").status == 0


def test_other_hardware_is_shown_but_never_judged_or_mixed_in(project):
    project.recorded(a=1)
    saved = json.loads(project.baseline.read_text()) | {"hardware": {"cpu": "Abacus"}}
    project.baseline.write_text(json.dumps(saved))
    project.tests(a=3)
    outcome = project.gate("--baseline=local")
    assert (outcome.status, outcome.verdicts) == (0, {"a": "reference"})
    assert "cannot gate" in project.gate("--baseline=local", "--gpuperf-strict")
    assert project.gate().verdicts == {"a": "new"}
    assert "never mixes hardware" in project.update()
    assert json.loads(project.baseline.read_text()) == saved


def test_variants_name_a_winner_and_must_keep_their_speedup(project):
    project.tests("""
    @pytest.mark.gpuperf(variant="{way}", reference="plain", speedup=1.5)
    @pytest.mark.parametrize("size", [1, 2])
    @pytest.mark.parametrize("way", ["tiled", "fused", "plain"])
    def test_job(gpu_timer, way, size):
        gpu_timer(lambda: spend(size * {"plain": 4, "tiled": size, "fused": 3}[way]))
    """)
    outcome = project.gate()
    assert "geometric mean fused 1.33x geometric mean tiled 2.83x" in outcome
    assert "tiled wins 2 of 2" in outcome
    assert "1.33x as fast as 'plain', and 1.5x is required" in outcome
    assert "2 failed, 4 passed" in outcome


def test_xfail_skips_and_subtests_never_turn_red_into_green(project):
    source = """
    @pytest.mark.xfail
    def test_expected(gpu_timer): gpu_timer(lambda: spend({ms}))
    def test_skips_late(gpu_timer): gpu_timer(lambda: spend({ms})); {ms} > 1 and pytest.skip("late")
    @pytest.fixture
    def cleanup():
        yield
        assert {ms} == 1
    def test_teardown(gpu_timer, cleanup): gpu_timer(lambda: spend({ms}))
    """
    names = {"expected", "skips_late", "teardown"}
    if pytest.version_tuple >= (9,):
        names.add("subtests")
        source += """def test_subtests(gpu_timer, subtests):
        gpu_timer(lambda: spend({ms}))
        with subtests.test(): assert {ms} == 1
    """
    project.record(source.format(ms=1))
    project.tests(source.format(ms=2))
    outcome = project.gate("--gpuperf-strict")
    assert outcome.status == 1
    assert "1 xfailed" in outcome
    assert "1 regressed (allowed)" in outcome
    assert "did not run: test_it.py::test_skips_late" in outcome
    assert outcome.verdicts["teardown"] == outcome.verdicts.get("subtests", "failed") == "failed"
    project.update()
    assert project.recorded_ms() == dict.fromkeys(names, 1) | {"expected": 2}


def test_ids_are_the_same_from_a_subfolder(project):
    project.tests(file="deep/test_é b.py", a=1)
    assert project.update().status == 0
    outcome = project.gate("--gpuperf-strict", cwd="deep")
    assert (outcome.status, outcome.results["a"]["id"]) == (0, "deep/test_é b.py::test_a")


def test_variants_of_like_named_functions_stay_apart(project):
    source = """
    @pytest.mark.gpuperf(variant="{{way}}", reference="plain", speedup=np.float64(2))
    @pytest.mark.parametrize("way", np.array(["fast", "plain"]))
    def test_it(gpu_timer, way): gpu_timer(lambda: spend({} if way == "fast" else {}), name=NAME)
    NAME = np.str_("all")
    """
    project.tests(source.format(8, 20), file="test_a.py")
    project.tests(source.format(4, 4), file="test_b.py")
    failing = [result["id"] for result in project.gate().run["results"] if result["fails"]]
    assert failing == ["test_b.py::test_it[fast]"]


def test_a_strict_run_misses_a_folder_that_left_testpaths_but_not_an_ignored_one(project):
    project.ini(testpaths="one two three", gpuperf_processes=1)
    for folder in ("one", "two", "three"):
        project.tests(file=f"{folder}/test_{folder}.py", a=1)
    project.update()
    (project.path / "two").rename(project.path / "elsewhere")
    for ignore in ("--ignore=three/test_three.py", "--ignore-glob=*_three.py"):
        outcome = project.gate("--gpuperf-strict", "-o", f"addopts={ignore}")
        assert outcome.status == 1
        assert [key[0] for key in outcome.run["missing"]] == ["two/test_two.py::test_a"]


def test_a_budget_with_nothing_timed_fails(project):
    project.tests("""
    @pytest.mark.gpuperf(budget="1ms")
    def test_a(): spend(50)
    """)
    assert "has a budget, but timed nothing" in project.gate()


LEAVES_STATE = """
STATE = []
def test_untimed(): STATE.append({})
def test_a(gpu_timer): gpu_timer(lambda: spend(1 + sum(STATE)))
"""


def test_a_slowdown_that_needs_the_tests_before_it_is_caught_and_can_be_recorded(project):
    project.record(LEAVES_STATE.format(0))
    project.commit()
    project.tests(LEAVES_STATE.format(1))
    for mode in ("--gpuperf", "--gpuperf-against=main"):
        outcome = project.gate(mode)
        assert outcome.verdicts == {"a": "regressed"}
        assert "may depend on the tests before it" in outcome
        assert outcome.results["a"]["old_profile"] and outcome.results["a"]["causes"]
    assert project.update().status == 0
    assert project.recorded_ms() == {"a": 2}


@pytest.mark.slow
def test_a_rare_stall_is_caught_by_the_mean(project):
    project.recorded(a=1)
    project.commit()
    project.tests(
        "from itertools import count\nCALLS = count(1)", a="1 if next(CALLS) % 90 else 91"
    )
    for mode in ("--gpuperf", "--gpuperf-against=main"):
        result = project.gate(mode).results["a"]
        assert (result["verdict"], result["statistic"]) == ("regressed", "mean")


def test_a_narrower_result_fails_until_it_is_recorded(project):
    source = "def test_a(gpu_timer): gpu_timer(lambda: {{'y': np.full(2, spend(1), '{}')}})"
    project.record(source.format("float32"))
    project.tests(source.format("float16"))
    outcome = project.gate()
    assert outcome.status == 1
    assert "less precise: its type went from float32 to float16" in outcome
    assert project.gpuperf("accept", project.scratch / "run.json").status == 0
    assert project.gate().status == 0


def test_confirming_stops_when_its_time_is_up(project):
    project.recorded(a=1)
    project.tests(a=2)
    outcome = project.gate("-o", "gpuperf_confirm_time=1ms", CI="true")
    assert (outcome.status, outcome.verdicts) == (1, {"a": "inconclusive"})
    assert "but gpuperf_confirm_time (1.00 ms) ran out" in outcome


def test_a_run_names_its_commit_time_parameters_and_processes(project):
    project.record("""
    @pytest.mark.parametrize("size, order, blob", [(np.int64(8), "C", [1])])
    def test_a(gpu_timer, size, order, blob): gpu_timer(lambda: spend(1))
    """)
    project.commit()
    run = project.gate().run
    (result,) = run["results"]
    assert run["commit"] == project.git("rev-parse", "HEAD").strip()
    assert run["time"].endswith("Z")
    assert run["expected"] == [result["id"]]
    assert result["params"] == {"size": 8, "order": "C"}
    assert [len(result[side]["host"]["mean"]) for side in ("old_seconds", "new_seconds")] == [1, 1]


def test_a_test_that_an_earlier_one_warms_up_is_confirmed_after_it(project):
    source = """
    WARM = []
    def test_warms(): WARM.append(True)
    def test_a(gpu_timer): gpu_timer(lambda: spend({} if WARM else 2))
    """
    project.record(source.format(1))
    project.tests(source.format(0.8))
    assert project.gate().verdicts == {"a": "improved"}
