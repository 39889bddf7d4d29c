"""Kernels of given durations. `plan.json` makes some of them do a few percent more work.

Run as a script with a device's spec, it first finds how much work takes a microsecond there.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from example_suite import portable
from pytest_gpuperf.devices import registry

HERE = Path(__file__).parent
PLAN = json.loads((HERE / "plan.json").read_text())
HORNER = """KERNEL void horner(GLOBAL float *x, int steps) {
    float y = 0, at = x[THREAD];
    for (int i = 0; i < steps; i++) y = y * at + 0.25f;
    x[THREAD] = fmin(y, at);
}"""


def work(device, size):
    """Its duration is in proportion to `size`."""
    if device.backend == "torch":
        import torch

        x = torch.full((size,), 0.5, device=device.native)
        y = torch.empty_like(x)
        return lambda: torch.erfinv(x, out=y)
    x = device.put(np.full(32, 0.5, "float32"))
    source = portable.source([], {}) + HORNER
    return partial(portable.kernel(device, source, "horner", [1], 32), x, size)


def size_per_us(device):
    def call_s(size):
        job, taken = work(device, size), []
        for _ in range(5):
            began = time.perf_counter()
            job()
            device.synchronize()
            taken.append(time.perf_counter() - began)
        return min(taken)

    size = 1024
    while (took_s := call_s(size)) < 0.002:
        size *= 2
    return size / took_s / 1e6


@pytest.mark.parametrize("copy", range(len(PLAN["slowdowns"])))
@pytest.mark.parametrize("us", PLAN["durations_us"])
def test_kernel(gpu_device, gpu_timer, us, copy):
    size = us * json.loads((HERE / "size_per_us.json").read_text())
    gpu_timer(work(gpu_device, round(size * (1 + PLAN["slowdowns"][copy] / 100))))


if __name__ == "__main__":
    device = registry.open_device(registry.resolve(sys.argv[1]))
    (HERE / "size_per_us.json").write_text(json.dumps(size_per_us(device)))
