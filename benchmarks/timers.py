"""How truly the timer reads kernels of known duration, beside other timers.

    python benchmarks/timers.py [cuda | opencl]

On CUDA the peers are Triton's do_bench and CuPy's benchmark. OpenCL has neither, so there they
are the two usual methods: a pair of markers, and the host clock around a wait.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
from tabulate import tabulate

from pytest_gpuperf.devices import nvml, registry
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing.timer import Mode, Timer
from pytest_gpuperf.units import seconds

DURATIONS_S = (2e-6, 10e-6, 50e-6, 200e-6, 1e-3, 10e-3)
RUNS = 5
CHAIN = """kernel void chain(global float *x, ulong steps) {
    float y = x[0];
    for (ulong i = 0; i < steps; i++) y = y * 0.5f + 1;
    x[0] = y;
}"""
GATED_TEST = """
from timers import kernel_of
def test_kernel(gpu_device, gpu_timer):
    launch = kernel_of(gpu_device)
    gpu_timer(lambda: launch({units}), tolerance="2%")
"""


def kernel_of(device):
    """Launches a kernel that lasts for some units: nanoseconds on CUDA, steps on OpenCL."""
    if device.backend == "cuda":
        import cupy

        wait = cupy.RawKernel(Path(__file__).with_name("known_duration.cu").read_text(), "wait_for")
        return lambda units: wait((1,), (1,), (np.uint64(units),))
    import pyopencl as cl

    chain, x = cl.Program(device.context, CHAIN).build().chain, device.put(np.zeros(1, "float32"))
    return lambda units: chain(device.queue, (1,), (1,), x.data, np.uint64(units))


def units_per_second(device, launch):
    """An OpenCL kernel has no clock, so its steps are calibrated by long runs."""
    if device.backend == "cuda":
        return 1e9
    steps = 10**7
    return steps / median(host_clock(device, lambda: launch(steps), 1) for _ in range(9))


def ours(device, job):
    timer = Timer(device, Settings(), Mode())
    timer(job)
    return timer.measurements["main"].median_s


def without_telemetry(device, job):
    with patch.object(nvml, "card_of", return_value=None):
        return ours(device, job)


def host_clock(device, job, calls=50):
    def once():
        began = time.perf_counter()
        job()
        device.synchronize()
        return time.perf_counter() - began

    return median(once() for _ in range(calls))


def marker_pair(device, job):
    def once():
        start = device.events.mark()
        job()
        return device.events.seconds(start, device.events.mark())

    return median(once() for _ in range(50))


def do_bench(_, job):
    import cupy
    import triton.testing

    with cupy.cuda.Stream.null:  # where PyTorch records its events
        return triton.testing.do_bench(job, return_mode="median") * 1e-3


def cupy_benchmark(_, job):
    from cupyx.profiler import benchmark

    return float(np.median(benchmark(job, n_repeat=100).gpu_times))


def one_run(spec):
    device = registry.open_device(registry.resolve(spec))
    timers = [ours, marker_pair, host_clock]
    if device.backend == "cuda":
        timers = [ours, *[do_bench] * bool(find_spec("triton")), cupy_benchmark, without_telemetry]
    with device.activated():
        launch = kernel_of(device)
        rate = units_per_second(device, launch)
        return {
            timer.__name__: [
                timer(device, lambda s=s: launch(round(s * rate))) for s in DURATIONS_S
            ]
            for timer in timers
        }


def gate_is_red(spec, slowdowns):
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH", "")]
        env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        command = [sys.executable, "-B", "-m", "pytest", "-p", "pytest_gpuperf.plugin"]

        def run(slowdown, flag):
            Path(folder, "test_it.py").write_text(GATED_TEST.format(units=round(1e6 * slowdown)))
            options = [flag, f"--gpuperf-device={spec}"]
            return subprocess.run(command + options, cwd=folder, env=env, capture_output=True)

        run(1, "--gpuperf-update").check_returncode()
        return [b"regressed" in run(slowdown, "--gpuperf").stdout for slowdown in slowdowns]


def main(spec):
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh_processes:
        runs = list(fresh_processes.map(one_run, [spec] * RUNS))
    read = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    errors = {name: np.median(taken, axis=0) / DURATIONS_S - 1 for name, taken in read.items()}
    spreads = read["ours"].std(axis=0, ddof=1) / read["ours"].mean(axis=0)
    columns = {
        "kernel": map(seconds, DURATIONS_S),
        **{f"{name}: error": [f"{e:+.1%}" for e in found] for name, found in errors.items()},
        "ours: spread of runs": [f"{spread:.1%}" for spread in spreads],
    }
    print(f"{registry.resolve(spec).name}, {RUNS} processes\n")
    print(tabulate(columns, "keys", tablefmt="github", disable_numparse=True))
    unchanged, slower = gate_is_red(spec, [1, 1.03])
    print(f"\nAt a 2% tolerance: unchanged code red: {unchanged}; 3% slower red: {slower}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "auto")
