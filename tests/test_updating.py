"""--gpuperf-update, from outside."""

import getpass
import json
import signal
import socket
import time

import pytest


def test_it_changes_only_what_left_its_limit(project):
    project.record(same=1, slower=1, unselected=1)
    before = project.baseline.read_text()
    project.tests(same=1.04, slower=1, unselected=1)
    assert "nothing to change" in project.update()
    assert project.baseline.read_text() == before
    project.tests(same=1.04, slower=2, unselected=2, added=1)
    outcome = project.update("-k", "not unselected")
    assert "1 added, 1 replaced, 1 within their limit" in outcome
    assert project.recorded_ms() == {"added": 1, "same": 1, "slower": 2, "unselected": 1}


def test_with_no_name_the_file_is_named_for_the_hardware_and_is_anonymous(project):
    project.use_gpus()
    project.tests(a=1)
    assert project.gate("--gpuperf-update").status == 0
    text = (project.path / "baselines" / "double-9000.json").read_text()
    assert json.loads(text)["hardware"]["gpu"] == "Double 9000"
    assert not any(own in text for own in (socket.gethostname(), getpass.getuser(), "/tmp"))
    assert project.gate().verdicts == {"a": "pass"}


@pytest.mark.slow
def test_a_slow_spell_leaves_the_entry_and_slower_code_replaces_it(project):
    project.ini(gpuperf_processes=3)
    project.record(a="float(os.environ.get('SPELL', 1))")
    project.commit()
    assert "nothing to change" in project.update(SPELL="1.3")
    project.tests(a=1.1)
    assert "replaced test_it.py::test_a: +10.0%" in project.update()


def test_pruning_needs_a_whole_run_without_failures(project):
    project.recorded(a=1, gone=1, skipped=1)
    skipped = "@pytest.mark.skip\ndef test_skipped(gpu_timer): pass\n"
    project.tests(skipped, a=1)
    for partial in (["-k", "a"], ["test_it.py::test_a"], ["--lf"]):
        assert "needs a full run" in project.update("--gpuperf-prune", *partial)
    project.tests(skipped, a="1 / 0")
    assert "nothing was pruned" in project.update("--gpuperf-prune")
    assert len(project.recorded_ms()) == 3
    project.tests(skipped, a=1)
    assert "pruned test_it.py::test_gone" in project.update("--gpuperf-prune")
    assert project.recorded_ms() == {"a": 1, "skipped": 1}


def test_a_traced_or_unrepeatable_test_is_not_recorded(project):
    project.ini(gpuperf_processes=2)
    project.tests("""
    def test_unseeded(gpu_timer, gpu_corpus):
        gpu_corpus.track("x", np.random.rand(3))
        gpu_timer(lambda: spend(1))
    def test_traced(gpu_timer):
        sys.settrace(lambda *_: None)
        gpu_timer(lambda: spend(1))
        sys.settrace(None)
    """)
    outcome = project.update()
    assert "2 failed" in outcome
    assert "seed them" in outcome
    assert "coverage or a debugger" in outcome
    assert not project.baseline.exists()


def test_concurrent_updates_all_land_though_they_share_no_temporary_folder(project):
    project.tests(a=1, b=2, c=3)
    update = ["pytest", "--gpuperf-update", "--baseline=local", "-k"]
    project.write("conftest.py", "import os, time\nos.fsync = lambda _: time.sleep(1)")
    folders = {name: str(project.write(f"../{name}/kept", "").parent) for name in "abc"}
    for process in [
        project.start(*update, f"test_{name}", TMPDIR=folder, GPUPERF_LOCK_DIR=folder)
        for name, folder in folders.items()
    ]:
        process.communicate()
    assert project.recorded_ms() == {"a": 1, "b": 2, "c": 3}


def test_ctrl_c_and_a_crash_leave_the_file_alone(project):
    project.ini(gpuperf_processes=2)
    project.recorded(a=1, b=1)
    project.tests(a=2, b="os.abort()")
    assert project.update().status != 0
    project.tests(a=2, b="(open('waiting', 'w'), time.sleep(99)) if PROCESS else 1")
    (project.scratch / "starts").write_text("")
    process = project.start("pytest", "--gpuperf-update", "--baseline=local")
    while not (project.path / "waiting").exists() and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 2
    assert project.recorded_ms() == {"a": 1, "b": 1}


def test_exitfirst_keeps_what_passed(project):
    project.tests(a=1, b="1 / 0", c=1)
    assert project.update("-x").status == 1
    assert project.recorded_ms() == {"a": 1}


def test_pruning_keeps_tests_that_this_machine_does_not_collect(project):
    source = """
    @pytest.mark.parametrize("n", {})
    def test_data(gpu_timer, n): gpu_timer(lambda: spend(1))
    """
    project.tests(file="test_optional.py", optional=1)
    project.record(source.format([1]), a=1)
    project.tests(source.format([]), a=1)
    project.write("conftest.py", "collect_ignore = ['test_optional.py']")
    assert project.update("--gpuperf-prune").status == 0
    assert set(project.recorded_ms()) == {"a", "data[1]", "optional"}


def test_accept_finds_the_baseline_that_the_run_used(project):
    project.recorded(a=1)
    used = project.write("perf/ci.json", project.baseline.read_text())
    project.tests(a=0.5)
    project.gate("--baseline=perf/ci.json")
    assert "updated ci.json" in project.gpuperf("accept", project.scratch / "run.json", cwd="perf")
    assert project.recorded_ms() == {"a": 1}
    used.unlink()
    assert "which is not here" in project.gpuperf("accept", project.scratch / "run.json")


def test_no_output_overwrites_a_baseline_or_a_test(project):
    project.record("def test_a(gpu_timer): gpu_timer(lambda: spend(1), name='results')")
    project.write("conflicted.json", f"<<<<<<< HEAD\n{project.baseline.read_text()}")
    for option in (
        "--gpuperf-json=baselines/local.json",
        "--gpuperf-json=conflicted.json",
        "--junitxml=baselines/local.json",
        "--gpuperf-markdown=test_it.py",
    ):
        assert "would overwrite" in project.pytest("--gpuperf", option)
    assert "is not a manifest" in project.gpuperf("corpus", "write", "test_it.py")
    assert project.gate().verdicts == {"a results": "pass"}


def test_pruning_keeps_tests_that_a_conftest_or_a_condition_hides(project):
    conditional = "if {}:\n    def test_rare(gpu_timer): gpu_timer(lambda: spend(1))\n"
    project.record(conditional.format(True), a=1, big=1, gone=1)
    project.tests(conditional.format(False), a=1, big=1)
    project.write("conftest.py", "def pytest_collection_modifyitems(items): del items[1:]")
    assert project.update("--gpuperf-prune").status == 0
    assert set(project.recorded_ms()) == {"a", "big", "rare"}
