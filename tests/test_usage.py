"""The plugin when it is not asked for, and when it is asked for wrongly."""

import json

import pytest

from pytest_gpuperf.formats import store
from pytest_gpuperf.formats.locks import lock_devices

from . import records


def test_unused_it_is_silent_and_imports_nothing_heavy(project):
    project.env["PYTEST_PLUGINS"] = "pytest_gpuperf.plugin"
    heavy = "numpy msgspec tabulate jinja2 psutil cupy pyopencl pynvml onnxruntime"
    project.write(
        "test_it.py",
        f"import sys\ndef test_it(): assert not {set(heavy.split())} & set(sys.modules)",
    )
    outcome = project.pytest("-q")
    assert outcome.status == 0
    assert "gpuperf" not in outcome


def test_without_the_flag_each_body_runs_once(project):
    project.tests("""
    def test_it(gpu_timer):
        calls = []
        setup = lambda: calls.append("setup")
        assert gpu_timer(lambda: calls.append("call") or 7, setup=setup) == 7
        for lap in gpu_timer.laps("laps"):
            with lap: calls.append("lap")
        assert calls == ["setup", "call", "lap"]
        assert gpu_timer.measurements == {"main": None, "laps": None}
    """)
    assert project.pytest().status == 0


def test_a_project_keeps_its_own_baseline_option_and_fixtures(project):
    project.write(
        "conftest.py",
        """
    import pytest
    def pytest_addoption(parser): parser.addoption("--baseline")
    @pytest.fixture
    def gpu_device(): return "mine"
    """,
    )
    project.tests("""
    def test_a(gpu_device, gpu_timer, request):
        assert (gpu_device, request.config.option.baseline) == ("mine", "theirs")
        gpu_timer(lambda: spend(1))
    """)
    assert project.pytest("--baseline=theirs").status == 0
    outcome = project.gate("--baseline=theirs")
    assert outcome.status == 0
    assert "use --gpuperf-baseline" in outcome


@pytest.mark.parametrize(
    ("args", "told"),
    [
        ("--gpuperf --baseline=titan", "Known baselines: known"),
        ("--gpuperf --baseline=../known", "is not a baseline name"),
        ("--baseline=known", "does nothing without --gpuperf"),
        ("--gpuperf-strict", "does nothing without --gpuperf"),
        ("--gpuperf --gpuperf-prune", "does nothing without --gpuperf-update"),
        ("--gpuperf --gpuperf-tolerance=5", "such as '5%'"),
        ("--gpuperf --gpuperf-device=cuda", "cuda is not available: "),
        ("--gpuperf --gpuperf-device=cpu:3", "Present: cpu:0"),
        ("--gpuperf --gpuperf-device=tpu", "Known: auto, cuda"),
        ("--gpuperf-update --gpuperf-against=main", "uses no baseline"),
        (
            "--gpuperf-update -o gpuperf_processes=none",
            "gpuperf_processes: expected a whole number",
        ),
        ("--gpuperf --baseline=../damaged.json", "$.entries[0].seconds"),
    ],
)
def test_misuse_stops_the_run_before_any_test(project, args, told):
    text = store.render(records.baseline(records.entry(0.001)))
    project.write("baselines/known.json", text)
    project.write("../damaged.json", text.replace("0.001", "-1"))
    project.tests(a="open('ran', 'w')")
    outcome = project.pytest(*args.split())
    assert outcome.status == pytest.ExitCode.USAGE_ERROR
    assert told in outcome
    assert not (project.path / "ran").exists()


def test_two_baselines_of_this_hardware_need_a_choice_unless_one_is_local(project):
    project.recorded(a=1)
    project.write("baselines/other.json", project.baseline.read_text())
    assert project.gate().run["baseline"] == "local"
    project.baseline.rename(project.baseline.with_stem("third"))
    outcome = project.gate()
    assert outcome.status == pytest.ExitCode.USAGE_ERROR
    assert "other, third" in outcome


def test_mistakes_in_a_test_fail_it_with_the_fix(project):
    project.tests("""
    def test_called_already(gpu_timer): gpu_timer(spend(1))
    def test_same_name(gpu_timer): gpu_timer(lambda: spend(1)); gpu_timer(lambda: spend(1))
    def test_no_with(gpu_timer):
        for lap in gpu_timer.laps(): spend(1)
    def test_breaks(gpu_timer):
        for lap in gpu_timer.laps(): break
    @pytest.mark.gpuperf(tolerence="5%")
    def test_misspelt(gpu_timer): pass
    def test_coroutine(gpu_timer):
        async def work(): yield
        gpu_timer(work)
    """)
    outcome = project.gate()
    assert "5 failed, 1 error" in outcome
    for fix in ("lambda: work(x)", "its own name=", "`with lap:`", "run to the end", "'tolerence'"):
        assert fix in outcome
    assert "pytest_gpuperf/" not in outcome


def test_a_report_that_cannot_be_written_fails_the_run_but_is_shown(project):
    project.tests(a=1)
    outcome = project.gate("--gpuperf-html=test_it.py/report.html")
    assert outcome.status == 1
    assert "cannot write" in outcome
    assert "1 new" in outcome


def test_a_back_end_registers_through_an_entry_point(project):
    project.write("npu-1.dist-info/METADATA", "Name: npu\nVersion: 1\n")
    project.write("npu-1.dist-info/entry_points.txt", "[pytest_gpuperf.devices]\nnpu = npu:Npu\n")
    project.write(
        "npu.py",
        """
    from pytest_gpuperf import Device, DeviceInfo
    class Npu(Device):
        backend = "npu"
        discover = classmethod(lambda cls: [DeviceInfo("npu", 0, "Neural 1", is_gpu=True)])
        def put(self, array): return array.copy()
        def synchronize(self): pass
    """,
    )
    project.env["PYTHONPATH"] += f":{project.path}"
    project.record("def test_a(gpu_device, gpu_timer): gpu_timer(lambda: spend(1))")
    saved = json.loads(project.baseline.read_text())
    assert (saved["hardware"]["gpu"], saved["entries"][0]["backend"]) == ("Neural 1", "npu")


def test_waiting_for_a_device_says_so(project, monkeypatch):
    monkeypatch.setenv("GPUPERF_LOCK_DIR", project.env["GPUPERF_LOCK_DIR"])
    project.tests(a=1)
    with lock_devices(["cpu"], print):
        process = project.start("pytest", "--gpuperf")
        assert any("waiting for the lock on cpu" in line for line in process.stdout)
    assert "1 passed" in process.communicate()[0]


def test_a_lock_that_cannot_be_made_names_the_remedy(project):
    project.tests(a=1)
    outcome = project.gate(GPUPERF_LOCK_DIR=str(project.path / "test_it.py" / "locks"))
    assert outcome.status == 1
    assert "Point GPUPERF_LOCK_DIR at a folder" in outcome


def test_a_module_fixture_takes_the_session_device_and_its_tests_are_timed_on_it(project):
    project.use_gpus()
    project.tests("""
    import cupy
    @pytest.fixture(scope="module")
    def device(gpu_session_device):
        return gpu_session_device
    def test_a(device, gpu_timer): gpu_timer(lambda: cupy._enqueue(1))
    def test_b(device, gpu_device): assert device is gpu_device
    """)
    outcome = project.gate()
    assert outcome.status == 0
    assert (outcome.results["a"]["backend"], outcome.results["a"]["clock"]) == ("cuda", "device")


def test_tests_that_await_their_verdict_count_as_progress(project):
    project.tests(a=1, file="test_a.py")
    project.tests(b=1, file="test_b.py")
    assert "test_a.py ~ [ 50%]" in project.update("-o", "gpuperf_processes=2")
