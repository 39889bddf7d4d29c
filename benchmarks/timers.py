"""How truly the timer reads kernels of known duration, beside other timers.

    python benchmarks/timers.py [cuda | opencl] [PROCESSES]

On CUDA the peers are Triton's do_bench and CuPy's benchmark. OpenCL has neither, so there they
are the two usual methods: a pair of markers, and the host clock around a wait.
"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from statistics import median
from unittest.mock import patch

import numpy as np
from tabulate import tabulate

from pytest_gpuperf.commands.doctor.clocks import KnownWork, measure
from pytest_gpuperf.devices import nvml, registry
from pytest_gpuperf.units import seconds

DURATIONS_S = (2e-6, 10e-6, 50e-6, 200e-6, 1e-3, 10e-3)


def ours(device, job):
    return measure(device, job).median_s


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


def do_bench(device, job):
    import torch
    import triton.testing

    # PyTorch records its events on its own current stream.
    with torch.cuda.stream(torch.cuda.ExternalStream(device.stream.ptr)):
        return triton.testing.do_bench(job, return_mode="median") * 1e-3


def cupy_benchmark(_, job):
    from cupyx.profiler import benchmark

    return float(np.median(benchmark(job, n_repeat=100).gpu_times))


def one_run(spec):
    device = registry.open_device(registry.resolve(spec))
    timers = [ours, marker_pair, host_clock]
    if device.backend == "cuda":
        timers = [ours, cupy_benchmark, without_telemetry]
        if find_spec("triton"):
            timers.append(do_bench)
    with device.activated():
        work = KnownWork(device)
        jobs = [work.job(work.units(duration_s)) for duration_s in DURATIONS_S]
        return {timer.__name__: [timer(device, job) for job in jobs] for timer in timers}


def main(spec="auto", processes=5):
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh_processes:
        runs = list(fresh_processes.map(one_run, [spec] * int(processes)))
    read = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    errors = {name: np.median(taken, axis=0) / DURATIONS_S - 1 for name, taken in read.items()}
    spreads = read["ours"].std(axis=0, ddof=min(len(runs) - 1, 1)) / read["ours"].mean(axis=0)
    columns = {
        "kernel": map(seconds, DURATIONS_S),
        **{f"{name}: error": [f"{e:+.1%}" for e in found] for name, found in errors.items()},
        "ours: spread of runs": [f"{spread:.1%}" for spread in spreads],
    }
    print(f"{registry.resolve(spec).name}, {processes} processes\n")
    print(tabulate(columns, "keys", tablefmt="github", disable_numparse=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
