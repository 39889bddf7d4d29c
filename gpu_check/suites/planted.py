"""With `planted.json`, each test gains a kernel, a copy or a wait, and watches that count."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from example_suite import portable

IS_PLANTED = json.loads(Path(__file__).with_name("planted.json").read_text())
SOURCE = """KERNEL void NAME(GLOBAL float *x, int steps) {
    float y = x[THREAD];
    for (int i = 0; i < steps; i++) y = y * 0.5f + 0.25f;
    x[THREAD] = y;
}"""


@pytest.fixture
def jobs(gpu_device):
    """The usual work, and a far longer kernel, a copy and a wait to add to it."""
    device = gpu_device
    x = device.put(
        np.random.default_rng(0).random(2**22 if device.info.is_gpu else 2**16, "float32")
    )
    if device.backend == "torch":
        host, total = x.cpu().clone(), x.sum()
        return {
            "usual": x.relu,
            "kernel": x.sort,
            "copy": lambda: host.copy_(x),
            "sync": total.item,
        }
    if device.backend == "jax":
        return {"usual": lambda: -x, "kernel": x.sort, "copy": lambda: device.put(np.ones(99))}

    def kernel(name, steps):
        source = portable.source([], {}) + SOURCE.replace("NAME", name)
        return partial(portable.kernel(device, source, name, [1], 32), x, steps)

    wait = device.stream.synchronize if device.backend == "cuda" else lambda: device.queue.finish()
    return {
        "usual": kernel("usual", 20_000),
        "kernel": kernel("sort", 400_000),
        "copy": x.get,
        "sync": wait,
    }


@pytest.mark.parametrize(
    ("extra", "count"), [("kernel", "launches"), ("copy", "copies"), ("sync", "syncs")]
)
def test_planted(gpu_timer, jobs, extra, count):
    if extra not in jobs:
        pytest.skip("this library's profiler does not report it")
    gpu_timer(lambda: (jobs["usual"](), IS_PLANTED and jobs[extra](), None)[-1], watch=[count])
