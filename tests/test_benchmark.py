"""Suites written for pytest-benchmark or pytest-codspeed, gated as they are."""

import inspect
import itertools
import random
import re

import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.benchmark.fixture import Benchmark
from pytest_gpuperf.devices import registry
from pytest_gpuperf.plugin import benchmark as plugin
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing.mode import Mode
from pytest_gpuperf.timing.timer import Timer

SUITE = """
@pytest.mark.benchmark(group="ways", min_rounds=9)
def test_call(benchmark):
    benchmark.extra_info["size"] = np.int64(3)
    assert benchmark(spend, milliseconds={ms}) == {ms}
    assert benchmark.stats.stats.min == benchmark.stats["min"] < 0.1

@pytest.mark.benchmark(group="ways")
def test_decorator(benchmark):
    @benchmark
    def result():
        return spend(3)
    assert result == 3

def test_pedantic(benchmark):
    made = []
    def setup():
        made.append(spend(20))
        return (1,), dict()
    def teardown(milliseconds):
        spend(made.pop())
    assert benchmark.pedantic(spend, setup=setup, teardown=teardown, rounds=3) == 1
    assert not made

@pytest.mark.codspeed_benchmark
def test_whole(tmp_path):
    spend(2)

def test_untimed():
    pass
"""
CONFTEST = """
import pytest
def pytest_benchmark_update_json(config, benchmarks, output_json): pass
@pytest.fixture
def benchmark(benchmark):
    benchmark.extra_info["wrapped"] = True
    return benchmark
"""


@pytest.mark.parametrize("installed", [False, True])
def test_a_suite_is_measured_whether_or_not_its_plugin_is_there(project, installed):
    if installed:
        project.env["PYTEST_PLUGINS"] += ",pytest_benchmark.plugin"
    project.ini(
        gpuperf_processes=2, addopts="--strict-markers --benchmark-disable --benchmark-only"
    )
    project.write("conftest.py", CONFTEST)
    project.tests(SUITE.format(ms=1))
    outcome = project.update("--gpuperf-benchmark")
    assert outcome.status == 0, outcome
    assert project.recorded_ms() == {"call": 1, "decorator": 3, "pedantic": 1, "whole": 2}
    assert outcome.results["call"]["extra_info"] == {"wrapped": True, "size": "3"}
    assert "test_decorator 3.00 ms 3.00x" in outcome
    assert "1 skipped" in outcome
    if not installed:
        project.tests(SUITE.format(ms=2))
        outcome = project.gate("--gpuperf-benchmark")
        assert [name for name, said in outcome.verdicts.items() if said != "pass"] == ["call"]
        assert "--gpuperf-baseline=local --gpuperf-benchmark" in outcome


def test_without_the_option_nothing_changes_and_the_option_is_named(project):
    project.use_real_clock()
    project.env["PYTEST_PLUGINS"] += ",pytest_benchmark.plugin"
    project.write("test_it.py", "def test_a(benchmark):\n    assert benchmark(int) == 0\n")
    outcome = project.gate("--benchmark-disable")
    assert (outcome.status, outcome.results) == (0, {})
    assert "To gate them, pass --gpuperf-benchmark" in outcome


ODD_SUITE = """
import unittest
from pytest_codspeed import BenchmarkFixture

@pytest.mark.benchmark
class TestCase(unittest.TestCase):
    def test_method(self):
        spend(2)

    @unittest.skip("not today")
    def test_skipped(self):
        raise AssertionError

@pytest.mark.parametrize("ms", [pytest.param(3, marks=pytest.mark.benchmark), 4])
def test_some(ms):
    spend(ms)

@pytest.mark.benchmark
@pytest.mark.gpuperf(devices=["cpu"])
def test_on():
    spend(5)

def test_raises(benchmark):
    with pytest.raises(ZeroDivisionError):
        benchmark(lambda: 1 / 0)

def test_info(benchmark: BenchmarkFixture):
    benchmark.extra_info = "text"
    benchmark(spend, 1)
"""


def test_unittest_methods_expected_errors_and_codspeeds_options(project):
    project.ini(gpuperf_processes=1, addopts="--codspeed --codspeed-mode=walltime")
    project.tests(ODD_SUITE)
    project.write(
        "conftest.py", "def pytest_sessionstart(session): assert not session.config.option.codspeed"
    )
    outcome = project.update("--gpuperf-benchmark")
    assert outcome.status == 0, outcome
    assert project.recorded_ms() == {"method": 2, "info": 1, "some[3]": 3, "on[cpu]": 5}
    assert "unmeasured" not in outcome
    assert outcome.results["info"]["extra_info"] == {"text": "'text'"}


@pytest.mark.parametrize(
    "wrong", [{"rounds": "3"}, {"args": 3}, {"setup": 3}, {"setup": lambda: [1, 2, 3]}, {"x": 1}]
)
def test_a_wrong_argument_of_pedantic_gets_a_sentence(wrong):
    timer = Timer(registry.host(), Settings(), Mode(measuring=False))
    with pytest.raises(GpuperfError, match=r"pedantic|rounds"):
        Benchmark(timer, "a", "a").pedantic(int, **wrong)


@pytest.mark.parametrize(
    ("options", "calls"),
    [({}, 1), ({"rounds": 3, "warmup_rounds": 2}, 5), ({"rounds": 2, "iterations": 4}, 9)],
)
def test_pedantic_calls_as_often_as_pytest_benchmark_does(timer, spend, options, calls):
    made, benchmark = [], Benchmark(timer, "a", "a")
    benchmark.pedantic(lambda: made.append(spend(0.017)), **options)
    assert len(made) == calls
    assert benchmark.stats.median == pytest.approx(0.017)
    assert benchmark.stats.rounds == options.get("rounds", 1)
    assert benchmark.stats.iterations == options.get("iterations", 1)


@pytest.mark.parametrize("rounds", [1, 2, 5, 7, 200])
def test_each_statistic_is_pytest_benchmarks(timer, spend, rounds):
    theirs = pytest.importorskip("pytest_benchmark.stats").Stats()
    chance, benchmark = random.Random(rounds), Benchmark(timer, "a", "t.py::a")
    theirs.data = [0.01 * chance.lognormvariate(0, 1) for _ in range(rounds)]
    times = iter(theirs.data)
    benchmark.pedantic(lambda: spend(next(times)), rounds=rounds)
    assert benchmark.stats.stats.as_dict() == pytest.approx(theirs.as_dict())
    assert benchmark.stats.as_dict()["fullname"] == benchmark.stats.get("fullname") == "t.py::a"


def test_it_has_each_member_and_option_of_pytest_benchmark(timer):
    theirs = pytest.importorskip("pytest_benchmark.plugin")
    source = inspect.getsource(theirs.BenchmarkFixture)
    members = {
        *re.findall(r"self\.([a-z]\w+)", source),
        *re.findall(r"^    def ([a-z]\w+)", source, re.M),
    }
    assert not [name for name in members if not hasattr(Benchmark(timer, "a", "a"), name)]
    options = re.findall(
        r"""['"](?:--benchmark-|\{prefix\})([a-z-]+)['"]""",
        inspect.getsource(theirs).replace("--{", "{"),
    )
    assert set(options) - {"csv"} == {*plugin._FLAGS, *plugin._VALUED}  # that is its command's


def test_a_suites_own_timer_gives_the_statistics_and_ours_the_verdict(timer, spend):
    benchmark = Benchmark(timer, "a", "a")
    benchmark._timer = itertools.count(step=3).__next__
    benchmark(spend, 0.01)
    assert (benchmark.stats["mean"], benchmark.stats["rounds"]) == (3, 5)
    assert timer.measurements["main"].median_s == pytest.approx(0.01)


def test_codspeed_gives_setup_the_arguments(timer, spend):
    seen = []
    Benchmark(timer, "a", "a").pedantic(spend, args=(0.01,), setup=seen.append, rounds=2)
    assert seen == [0.01, 0.01]
