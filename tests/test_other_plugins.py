"""Beside pytest-xdist, -cov, -randomly, -timeout, -rerunfailures and -benchmark."""

import json
from itertools import pairwise

import pytest

XDIST = ["-p", "xdist.plugin", "-n", "2"]


@pytest.mark.slow
def test_all_of_them_at_once(project):
    del project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    project.env["PYTEST_PLUGINS"] = "scripted,unloaded"
    options = ["-n", "2", "--timeout=200", "--reruns=2", "-p", "randomly"]
    project.tests("def test_peer(benchmark): benchmark(int)", a=1, b=1)
    assert project.update(*options).status == 0
    assert project.recorded_ms() == {"a": 1, "b": 1}
    project.tests(a=1, b=2)
    outcome = project.gate(*options, "--gpuperf-strict")
    assert (outcome.status, outcome.verdicts) == (1, {"a": "pass", "b": "regressed"})


def test_coverage_is_never_recorded_or_blamed_on_the_code(project):
    coverage = ["-p", "pytest_cov.plugin", "--cov=."]
    project.recorded(a=1)
    project.tests(a=2)
    assert project.gate(*coverage).verdicts == {"a": "inconclusive"}
    assert project.update(*coverage).status == 1
    assert project.recorded_ms() == {"a": 1}


def test_a_rerun_counts_once(project):
    project.recorded(a=1)
    project.tests("""
    TRIES = []
    def test_a(gpu_timer):
        TRIES.append(gpu_timer(lambda: spend(1)))
        assert len(TRIES) > 1
    """)
    outcome = project.gate("-p", "pytest_rerunfailures", "--reruns=1")
    assert (outcome.status, len(outcome.run["results"])) == (0, 1)
    assert "rerun 1 time" in outcome


def test_a_dead_worker_frees_its_lock_and_fails_the_run(project):
    project.recorded(a=1, b=1, c=1)
    project.tests(a="os._exit(0)", b=1, c=1)
    outcome = project.gate(*XDIST)
    assert (outcome.status, outcome.verdicts) == (1, {"b": "pass", "c": "pass"})


def test_xdist_compares_with_a_ref(project):
    project.tests(a=1, b=1)
    project.commit()
    project.tests(a=1, b=2)
    assert project.gate(*XDIST, "--gpuperf-against=main").verdicts == {
        "a": "pass",
        "b": "regressed",
    }


USES = """
import json
@pytest.mark.parametrize("n", range(6))
def test_use(gpu_device, gpu_timer, n):
    began = time.time()
    gpu_timer(lambda: spend(1))
    time.sleep(0.05)
    with open("uses", "a") as log:
        print(json.dumps([gpu_device.info.index, began, time.time()]), file=log)
"""


@pytest.mark.parametrize("gpus", [1, 2])
def test_workers_spread_over_the_gpus_and_never_share_one(project, gpus):
    project.use_gpus(gpus)
    project.tests(USES)
    for process in [project.start("pytest", "--gpuperf", *XDIST) for _ in range(2)]:
        process.communicate()
    uses = sorted(map(json.loads, (project.path / "uses").read_text().splitlines()))
    assert len(uses) == 12
    assert {card for card, *_ in uses} == set(range(gpus))
    assert all(a[2] <= b[1] for a, b in pairwise(uses) if a[0] == b[0])
