"""OpenCL on the CPU, and the CPU builds of PyTorch and JAX, on the real clock and wide margins."""

import hashlib
import mmap
import re
import time
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

from pytest_gpuperf.devices import registry

from .project import ROOT
from .test_device_contract import measure

SPIN = """kernel void spin(global float *x, int steps) {
    float y = x[0];
    for (int i = 0; i < steps; i++) y = y * 0.5f + 1;
    x[0] = y;
}"""


@pytest.fixture(scope="module")
def device():
    return registry.open_device(registry.resolve("opencl"))


@pytest.fixture(scope="module")
def spin(device):
    kernel, x = cl.Program(device.context, SPIN).build().spin, device.put(np.zeros(1, "float32"))
    return lambda steps, queue=device.queue: kernel(queue, (1,), (1,), x.data, np.int32(steps))


def test_the_queue_is_held_while_the_host_submits(device, spin):
    gap_s = 0.003  # far below the longest hold, even if a busy machine stretches it

    def with_a_gap():
        spin(1000)
        time.sleep(gap_s)
        spin(1000)

    measured = measure(device, with_a_gap)
    assert measured.seconds["device"]["min"] < gap_s / 2 < measured.host_median_s


def test_work_on_another_queue_is_timed_and_named(device, spin):
    other = cl.CommandQueue(device.context)
    measured = measure(device, lambda: spin(10_000_000, other) and None)
    assert measured.median_s > 0.002
    assert measured.clock == "host"


def test_a_driver_without_marker_times_is_timed_by_kernels(spin, monkeypatch):
    def refuse(_):
        raise cl.LogicError("no marker")

    monkeypatch.setattr(cl, "enqueue_marker", refuse)
    info = registry.resolve("opencl")
    fresh = registry.backends()["opencl"](info)
    measured = measure(fresh, fresh.copy_job(2**24))
    assert measured.method == "events"
    assert measured.median_s > 20e-6


def test_jax_is_waited_for_by_a_test_with_no_device():
    jnp = pytest.importorskip("jax.numpy")
    matrix = jnp.ones((1024, 1024))
    measured = measure(registry.host(), lambda: [matrix @ matrix])
    assert measured.seconds["host"]["min"] > 1e-3 or registry.resolve("jax").is_gpu


@pytest.mark.slow
def test_a_kernel_made_ten_times_slower_fails(project):
    project.use_real_clock()
    source = f"""
import numpy as np, pyopencl as cl, pytest
@pytest.mark.gpuperf(devices=["opencl"])
def test_a(gpu_device, gpu_timer):
    kernel = cl.Program(gpu_device.context, {SPIN!r}).build().spin
    x = gpu_device.put(np.zeros(1, "float32"))
    arguments = gpu_device.queue, (1,), (1,), x.data, np.int32(STEPS)
    gpu_timer(lambda: kernel(*arguments), min_samples=9, max_time=0)
"""
    project.write("test_it.py", source.replace("STEPS", "1_000_000"))
    assert project.update().status == 0
    project.write("test_it.py", source.replace("STEPS", "10_000_000"))
    result = project.gate().results["a[opencl]"]
    assert (result["verdict"], result["backend"]) == ("regressed", "opencl")


def test_jax_work_whose_result_is_dropped_is_waited_for():
    jax = pytest.importorskip("jax")
    square, matrix = jax.jit(lambda a: a @ a), jax.numpy.ones((1024, 1024))
    measured = measure(registry.host(), lambda: square(matrix) is None)
    assert measured.seconds["host"]["min"] > 1e-3 or registry.resolve("jax").is_gpu


def test_jax_work_on_a_second_device_is_waited_for(project):
    pytest.importorskip("jax")
    project.use_real_clock()
    project.write(
        "test_it.py",
        """
    import jax, numpy as np
    def test_a(gpu_timer):
        x = jax.device_put(np.ones((1024, 1024), "float32"), jax.devices()[1])
        square = jax.jit(lambda a: a @ a)
        gpu_timer(lambda: {"y": square(x)}, name="kept", max_time=0)
        gpu_timer(lambda: square(x) is None, name="dropped", max_time=0)
    """,
    )
    outcome = project.gate(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")
    assert [result["now_s"] > 1e-3 for result in outcome.results.values()] == [True, True]


@pytest.mark.slow
def test_memory_is_of_the_allocator_that_did_the_work_or_unknown():
    torch = pytest.importorskip("torch")

    def peak(job):
        return measure(registry.host(), job, memory_budget="1GB").peak_memory_bytes

    def map_and_touch():
        with mmap.mmap(-1, 50_000_000) as memory:
            for page in range(0, len(memory), 4096):
                memory[page] = 1

    assert peak(lambda: torch.ones(10_000_000)) == pytest.approx(40e6, rel=0.01)
    assert peak(map_and_touch) is None


def test_memory_is_read_where_ctypes_cannot_open_the_program_itself(monkeypatch):
    def as_on_windows(name, **_):
        raise TypeError if name is None else OSError

    monkeypatch.setattr("ctypes.CDLL", as_on_windows)
    measured = measure(registry.host(), lambda: np.empty(10**6), memory_budget="1GB")
    assert measured.peak_memory_bytes == pytest.approx(8e6, rel=0.01)


@pytest.mark.slow
def test_cpu_tensors_are_not_put_down_to_a_card_that_another_test_started(monkeypatch):
    torch = pytest.importorskip("torch")
    card = SimpleNamespace(name="NVIDIA H100", L2_cache_size=2**20)
    answers = {"is_initialized": True, "device_count": 1, "memory_reserved": 2**21}
    answers |= {"memory_allocated": 512, "max_memory_allocated": 512, "get_device_properties": card}
    for name in [*answers, "synchronize", "reset_peak_memory_stats"]:
        monkeypatch.setattr(torch.cuda, name, lambda *_, name=name: answers.get(name))
    kept, dropped = lambda: torch.ones(10_000_000), lambda: torch.ones(10_000_000) is None
    for job in (kept, kept, dropped):
        measured = measure(registry.host(), job, memory_budget="1MB")
        assert measured.peak_memory_bytes == pytest.approx(40e6, rel=0.01)
        assert measured.hardware.gpu is None


def unseen(job, **settings):
    measured = measure(registry.host(), job, **settings)
    return any(doubt.kind == "unseen" for doubt in measured.doubts)


def test_a_queue_that_no_one_waits_for_is_noticed_and_sync_answers_it():
    data, pending = bytes(8_000_000), []
    with ThreadPoolExecutor(1) as queue:

        def launch():
            time.sleep(0.001)
            pending.append(queue.submit(hashlib.md5, data))

        assert unseen(launch)
        assert not unseen(launch, sync=lambda: wait(pending))


@pytest.mark.parametrize("piece_s", [0.005, 0.03])
def test_a_queue_that_only_waits_for_its_device_is_noticed(piece_s):
    with ThreadPoolExecutor(1) as queue:
        assert unseen(lambda: (time.sleep(0.0005), queue.submit(time.sleep, piece_s))[0])
        queue.shutdown(cancel_futures=True)


def test_a_thread_pool_that_spins_is_no_queue():
    matrix = np.ones((256, 256), "float32")
    assert not unseen(lambda: matrix @ matrix)


@pytest.mark.parametrize(("suite", "device"), [("kernels", "opencl"), ("torch", "torch:cpu")])
def test_wrong_but_fast_kernels_are_red_and_their_honest_twins_green(project, suite, device):
    project.use_real_clock()
    project.ini(gpuperf_device=device, gpuperf_max_time="20ms", pythonpath=ROOT)
    project.write("test_it.py", (ROOT / "gpu_check" / "suites" / f"wrong_{suite}.py").read_text())
    outcome = project.gate("-rA", "--tb=no")
    said = re.findall(r"^(PASSED|FAILED) .*?\[(\w+)\]", outcome.output, re.MULTILINE)
    assert set(said) == {("PASSED", "honest"), ("FAILED", "wrong")}, outcome
    assert len(said) >= 16
