"""The CUDA adapter against a double of CuPy, and the real pynvml against a stub library."""

import re
import subprocess
from types import SimpleNamespace

import pytest

from pytest_gpuperf.onnx import runtime

from .project import DOUBLES, ROOT

KERNEL = """
import cupy
from cupy import _enqueue as kernel
def test_a(gpu_device, gpu_timer):
    other = cupy.cuda.Stream(non_blocking=True)
    def work():
        {}
    gpu_timer(work, {})
"""
DRIVER = """
int launch(void) { return busy = 1; }
int hiccup(void) { static int seen; return seen++ ? 1 : launch(); }
int cuCtxSynchronize(void) { if (busy) usleep(100000); return busy = 0; }
int cuDevicePrimaryCtxGetState(int card, int *flags, int *active) { return !(*active = card < 2); }
"""


@pytest.fixture
def gpu(project):
    project.use_gpus(2)
    return project


def timed(project, body, settings="", *args, **env):
    project.tests(KERNEL.format(body, settings))
    return project.gate(*args, **env)


def freed(project):
    """Each time that a pool gave its memory back: the process, and the card."""
    lines = (project.scratch / "starts.freed").read_text().splitlines()
    return [tuple(map(int, line.split())) for line in lines]


@pytest.fixture
def driver(project):
    """The lines with which a test file loads a stub of CUDA's driver."""
    source = project.write("../driver.c", "#include <unistd.h>\nint busy;\n" + DRIVER)
    library = source.with_name("libcuda.so.1")
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library, source], check=True
    )
    return f"import ctypes\nDRIVER = ctypes.CDLL('{library}')\n"


def test_cupy_is_looked_for_only_where_there_is_a_driver(project, driver):
    project.write("hidden/cupy.py", "raise ImportError('No module named cupy')")
    outcome = project.gpuperf("devices", PYTHONPATH="hidden", LD_LIBRARY_PATH=str(project.scratch))
    assert "cuda not usable: No module named cupy. Install it: pip install 'cupy" in outcome
    assert "opencl:0" in outcome
    (project.scratch / "libcuda.so.1").write_text("no library")
    outcome = project.gpuperf("devices", PYTHONPATH="hidden", LD_LIBRARY_PATH=str(project.scratch))
    assert "cuda not usable: no NVIDIA driver" in outcome


def test_the_double_keeps_the_device_contract(gpu):
    selection = "cuda and not (torch or float8 or profile)"
    outcome = gpu.pytest(ROOT / "tests/test_device_contract.py", "-k", selection, "-rs")
    assert outcome.status == 0
    assert "skipped" not in outcome


def test_the_double_has_only_names_that_cupy_has(gpu):
    gpu.write(
        "names.py",
        """
    import inspect, runpy, sys, types
    import scripted
    double = runpy.run_path(sys.argv[1])
    sys.path.remove(sys.argv[1].rpartition("/")[0])
    import cupy
    def check(members, real):
        for name, member in members.items():
            if not name.startswith("_"):
                found = getattr(real, name)
                print(name)
                if isinstance(member, type | types.SimpleNamespace):
                    check({k: v for k, v in vars(member).items() if k != "ptr"}, found)
    names = "cuda ndarray array zeros ones empty copyto RawKernel get_default_memory_pool".split()
    check({name: double[name] for name in names}, cupy)
    inspect.signature(cupy.cuda.Event.record).bind("self", "stream")
    inspect.signature(cupy.array).bind("values", order="C")
    assert cupy.cuda.MemoryHook.malloc_postprocess and cupy.cuda.MemoryHook.free_postprocess
    """,
    )
    outcome = gpu.call("python", "names.py", DOUBLES / "gpu/cupy.py")
    assert outcome.status == 0
    assert "getDeviceProperties" in outcome


def test_host_delays_between_launches_stay_out_of_the_device_time(gpu):
    measured = timed(gpu, "kernel(0.1); spend(2); kernel(0.1)").results["a"]["measurement"]
    assert measured["seconds"]["device"]["median"] == pytest.approx(0.2e-3, rel=0.01)
    assert measured["seconds"]["host"]["median"] == pytest.approx(2.1e-3, rel=0.05)


def test_a_kernel_shorter_than_its_launch_reads_true(gpu):
    assert timed(gpu, "kernel(0.002)").results["a"]["median_s"] == pytest.approx(2e-6, rel=0.01)


@pytest.mark.parametrize("setting", ["", "setup=int"])
def test_an_empty_kernels_cost_is_taken_off_and_entries_with_it_stay_comparable(gpu, setting):
    gpu.env["FAKE_GAP_S"] = "1.7e-6"
    gpu.record(KERNEL.format("kernel(0.01)", setting))
    gpu.baseline.write_text(re.sub(r', "overhead_s": [^,]+', "", gpu.baseline.read_text()))
    result = gpu.gate().results["a"]
    assert result["median_s"] == pytest.approx(10e-6, rel=0.002)
    assert (result["verdict"], result["ratio"]) == ("pass", pytest.approx(1, rel=0.002))


def test_code_that_synchronises_is_timed_and_told(gpu):
    outcome = timed(gpu, "kernel(1); gpu_device.synchronize()")
    assert outcome.results["a"]["median_s"] == pytest.approx(1e-3, rel=0.02)
    assert "it synchronises" in outcome


@pytest.mark.parametrize("escape", ["with other: kernel(2)", "kernel(0.1); spend(2)"])
def test_work_that_escapes_the_device_clock_is_no_speed_up(gpu, escape):
    gpu.record(KERNEL.format("kernel(1)", ""))
    result = timed(gpu, escape).results["a"]
    assert (result["verdict"], result["clock"]) == ("regressed", "host")


@pytest.mark.slow
def test_three_percent_is_caught_at_a_tolerance_of_two(gpu):
    gpu.ini(gpuperf_processes=3)
    gpu.record(KERNEL.format("kernel(1)", "tolerance='2%'"))
    assert timed(gpu, "kernel(1.03)", "tolerance='2%'").verdicts == {"a": "regressed"}


@pytest.mark.parametrize(
    ("setting", "told"), [("cache='cold'", "cache"), ("clock='host'", "method")]
)
def test_methods_are_never_compared_across(gpu, setting, told):
    gpu.record(KERNEL.format("kernel(1)", ""))
    result = timed(gpu, "kernel(1)", setting).results["a"]
    assert result["verdict"] == "incomparable"
    assert told in result["reason"]
    assert result["median_s"] == pytest.approx(1e-3, rel=0.02)


def test_a_test_with_only_a_timer_waits_for_the_gpu(gpu):
    gpu.tests("import cupy\ndef test_a(gpu_timer): gpu_timer(lambda: cupy._enqueue(3))")
    result = gpu.gate().results["a"]
    assert (result["clock"], result["median_s"]) == ("host", pytest.approx(3e-3, rel=0.01))


def test_rates_are_held_against_the_peak(gpu):
    half = timed(gpu, "kernel(1)", "bytes_moved=5e8").results["a"]["measurement"]
    assert half["share_of_peak"] == pytest.approx(0.5, rel=0.02)
    outcome = timed(gpu, "kernel(0.004765)", "bytes_moved=58.5e6", "--gpuperf-update")
    assert outcome.status == 1
    assert "not physically possible" in outcome
    assert not (gpu.path / "baselines").exists()


def test_peak_memory_can_be_gated(gpu):
    outcome = timed(gpu, "kernel(1); cupy.zeros(10**6)", "memory_budget='5MB'")
    assert "peak memory 8.00 MB is over its budget of 5.00 MB" in outcome
    outcome = timed(gpu, "kernel(1)", "memory_budget='5MB'", FAKE_ALLOCATOR="1")
    assert "cannot report peak memory" in outcome


def test_a_missing_back_end_skips_and_fails_a_strict_run(gpu):
    source = """
    @pytest.mark.gpuperf(devices=["cuda", "cpu"])
    def test_a(gpu_timer): gpu_timer(lambda: spend(1))
    """
    gpu.record(source)
    outcome = gpu.gate("--baseline=local", "--gpuperf-strict", FAKE_GPUS="")
    assert "1 passed, 1 skipped" in outcome
    assert "skipped for want of a device" in outcome
    assert outcome.status == 1


def test_a_run_that_skips_a_back_end_is_not_headed_as_passed(gpu):
    gpu.tests("""
    @pytest.mark.gpuperf(devices=["cuda", "cpu"])
    def test_a(gpu_timer): gpu_timer(lambda: spend(1))
    """)
    gpu.commit()
    outcome = gpu.gate("--gpuperf-against=HEAD", "--gpuperf-markdown=../report.md", FAKE_GPUS="")
    assert "test_a[cuda]: skipped for want of a cuda device" in outcome
    assert "Partly checked" in (gpu.scratch / "report.md").read_text()


def test_onnx_runtime_may_not_fall_back_to_the_cpu(gpu):
    gpu.tests("""
    import onnx
    def test_a(gpu_model):
        text = '<ir_version: 10, opset_import: ["":17]> m (float x) => (float y) {y = Relu(x)}'
        onnx.save(onnx.parser.parse_model(text), "m.onnx")
        gpu_model("m.onnx")
    def test_b(gpu_model): gpu_model("m.onnx", provider_options={"trt_fp16_enable": True})
    """)
    outcome = gpu.gate()
    assert "would run m.onnx on the CPU, not on NVIDIA Double 9000" in outcome
    assert "would run m.onnx without TensorRT" in outcome


def test_an_option_of_tensorrt_chooses_it_on_the_timed_stream():
    card = SimpleNamespace(
        backend="cuda", info=SimpleNamespace(index=1), stream=SimpleNamespace(ptr=7)
    )
    place = {"device_id": 1, "user_compute_stream": 7}
    assert runtime.providers_for(card, {"trt_fp16_enable": True, "use_tf32": 1}) == [
        ("TensorrtExecutionProvider", place | {"trt_fp16_enable": True}),
        ("CUDAExecutionProvider", place | {"use_tf32": 1}),
    ]


@pytest.fixture
def nvml(gpu):
    library = gpu.scratch / "libnvidia-ml.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, DOUBLES / "nvml_stub.c"], check=True)
    gpu.env["LD_LIBRARY_PATH"] = str(gpu.scratch)
    return gpu


def test_telemetry_is_of_the_card_at_that_pci_address(nvml):
    outcome = timed(nvml, "kernel(1)")
    assert outcome.run["environment"].items() >= {"driver": "580.1", "power limit": "700 W"}.items()
    state = outcome.results["a"]["measurement"]["telemetry"][0]
    assert (state["power_w"], state["temperature_c"], state["memory_bytes"]) == (250, 84, 2**30)
    assert "power limit 350 W" in nvml.gate("--gpuperf-device=cuda:1", "-v")


def test_any_query_may_fail_alone(nvml):
    denied = timed(
        nvml, "kernel(1)", NVML_DENY="nvmlDeviceGetMemoryInfo nvmlSystemGetDriverVersion"
    )
    state = denied.results["a"]["measurement"]["telemetry"][0]
    assert (denied.status, state["memory_bytes"], state["sm_clock_mhz"]) == (0, None, 1980)
    assert nvml.gate(NVML_DENY="nvmlInitWithFlags").results["a"]["measurement"]["telemetry"] == []


@pytest.mark.slow
def test_throttling_excuses_a_slow_result_but_the_power_cap_and_a_new_driver_do_not(nvml):
    nvml.record(KERNEL.format("kernel(1)", ""))
    hot = timed(nvml, "kernel(2)", NVML_REASONS="0x20", NVML_MHZ="600")
    assert (hot.status, hot.verdicts) == (0, {"a": "inconclusive"})
    assert "throttled (thermal slowdown, 84 C, 600 MHz)" in hot
    assert nvml.update(NVML_REASONS="0x20").status == 1
    assert nvml.recorded_ms() == {"a": 1}
    capped = nvml.gate(NVML_REASONS="0x4", NVML_DRIVER="590")
    assert capped.verdicts == {"a": "regressed"}
    assert "driver 580.1 -> 590.1" in capped


@pytest.mark.slow
def test_a_busy_tenant_excuses_a_slow_result_but_an_idle_one_does_not(nvml):
    nvml.record(KERNEL.format("kernel(1)", ""))
    busy = timed(nvml, "kernel(2)", "", "--gpuperf-strict", NVML_PROCESSES="2", NVML_LOAD="90")
    assert (busy.status, busy.verdicts) == (1, {"a": "inconclusive"})
    assert "another process kept the GPU 90% busy" in busy
    assert nvml.gate(NVML_PROCESSES="2").verdicts == {"a": "regressed"}


def test_a_tenant_that_a_container_hides_is_still_seen(nvml):
    outcome = timed(nvml, "kernel(1)", "", "-o", "gpuperf_confirm_time=0", NVML_LOAD="90")
    assert outcome.verdicts == {"a": "inconclusive"}


def test_fresh_processes_get_the_memory_back_and_exclusive_mode_is_named(nvml):
    body = "kernel(1); assert not PROCESS"
    outcome = timed(
        nvml, body, "", "--gpuperf-update", "-o", "gpuperf_processes=2", NVML_COMPUTE_MODE="3"
    )
    assert (0, 0) in freed(nvml)
    assert "exclusive-process mode" in outcome


def test_each_side_gives_its_memory_back_before_it_is_timed_and_after_its_test(gpu):
    gpu.tests(KERNEL.format("kernel(1)", ""))
    gpu.commit()
    assert gpu.gate("--gpuperf-against=main").verdicts == {"a": "pass"}
    assert [freed(gpu).count((side, 0)) for side in (1, 2)] == [2, 2]


def test_auto_warns_when_it_passes_over_a_card(nvml):
    nvml.tests("def test_a(gpu_device, gpu_timer): gpu_timer(lambda: spend(1))")
    warning = "passed over NVIDIA Double 9000"
    assert warning in nvml.gate("--gpuperf-markdown=report.md", FAKE_GPUS="")
    assert warning in (nvml.path / "report.md").read_text()
    assert warning not in nvml.gate("--gpuperf-device=cpu", FAKE_GPUS="")


@pytest.mark.parametrize(
    ("before", "after"),
    [("kernel(0.005)", "with other: kernel(0.005)"), ("kernel(0.06)", "with other: kernel(0.09)")],
)
def test_a_short_kernel_that_leaves_the_stream_is_no_speed_up(gpu, before, after):
    gpu.record(KERNEL.format(before, "setup=int"))
    result = timed(gpu, after, "setup=int").results["a"]
    assert result["clock"] == "host"
    assert result["ratio"] > 0.95


def test_a_held_reading_is_not_compared_with_a_free_one(gpu):
    gpu.record(KERNEL.format("kernel(5); spend(24.5); kernel(0.1)", ""))
    result = timed(gpu, "kernel(5); spend(25.5); kernel(0.1)").results["a"]
    assert (result["verdict"], result["clock"]) == ("pass", "host")


@pytest.mark.parametrize(("rate", "clock"), [(3 / 125, "device"), (0.1, "host"), (9, "host")])
def test_a_clock_in_another_unit_is_converted_or_not_used(gpu, rate, clock):
    result = timed(gpu, "kernel(1)", FAKE_CLOCK_RATE=str(rate)).results["a"]
    assert (result["clock"], result["median_s"]) == (clock, pytest.approx(1e-3, rel=0.01))


def test_a_limit_is_no_finer_than_the_tick(gpu):
    gpu.env["FAKE_TICK_S"] = "1.024e-6"
    gpu.record(KERNEL.format("kernel(0.005)", "setup=int"))
    result = timed(gpu, "kernel(0.0052)", "setup=int").results["a"]
    assert (result["verdict"], result["clock"]) == ("pass", "device")
    assert result["measurement"]["tick_s"] == pytest.approx(1.024e-6)


def test_a_test_that_uses_no_gpu_is_timed_alike_after_one_that_does(gpu):
    work = "lambda: (spend(1), np.ones(10**6)), memory_budget='9MB'"
    host = f"def test_{{}}(gpu_timer): gpu_timer({work})\n"
    gpu.tests(host.format("first") + KERNEL.format("kernel(1)", "") + host.format("last"))
    results = gpu.gate().results
    for measured in (results[name]["measurement"] for name in ("first", "last")):
        assert measured["hardware"]["gpu"] is None
        assert measured["peak_memory_bytes"] == pytest.approx(8e6, rel=0.01)


def test_jax_leaves_memory_for_fresh_processes(project):
    project.write("conftest.py", "import os; assert os.environ['XLA_PYTHON_CLIENT_PREALLOCATE']")
    project.env.pop("XLA_PYTHON_CLIENT_PREALLOCATE", None)
    project.tests(a=1)
    assert project.update().status == 0


def test_every_card_that_was_started_is_waited_for_and_freed(project, driver):
    project.use_gpus(3)
    source = """
import cupy
def test_a(gpu_timer):
    with cupy.cuda.Device(1): second = cupy.cuda.Stream()
    def work():
        with second: cupy._enqueue(3)
    gpu_timer(work)
"""
    project.ini(gpuperf_processes=2)
    project.record(driver + source)
    assert project.recorded_ms() == {"a": pytest.approx(3, rel=0.01)}
    assert {card for _, card in freed(project)} == {0, 1}


def test_work_that_only_the_driver_knows_of_is_untrusted(project, driver):
    project.tests(driver, slow_once="DRIVER.hiccup()", queued="DRIVER.launch()")
    outcome = project.update()
    assert "CUDA work was still running after the timed call" in outcome
    assert list(project.recorded_ms()) == ["slow_once"]


@pytest.mark.parametrize(("rate", "status"), [("1", 0), ("0.8", 1)])
def test_the_doctor_fails_a_clock_that_lies(gpu, rate, status):
    outcome = gpu.gpuperf("doctor", FAKE_CLOCK_RATE=rate)
    assert outcome.status == status, outcome
    assert ("1% against a baseline, and 1% against a ref" in outcome) == (status == 0)
    assert str(gpu.scratch) not in outcome
