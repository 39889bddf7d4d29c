"""The suite that gate.py measures: 100 tests over eight kinds of real work, 0.2 to 2 ms each.

A test does 20 units of its work. `units.json`, beside this file, gives some tests more.
"""

import hashlib
import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest

UNITS = json.loads(Path(__file__).with_name("units.json").read_text())


def values(*shape):
    return np.random.default_rng(0).random(shape, dtype="float32")


def matmul(units, scale, _device):
    a = values(units, 64 + 4 * scale, 96)
    b, out = values(96, 96), np.empty_like(a)
    return lambda: np.matmul(a, b, out=out)


def stream(units, scale, _device):
    x = np.ones(units * 10_000 * (6 + scale), "float32")
    y = x.copy()
    return lambda: np.add(x, y, out=y)


def sort(units, scale, _device):
    rows = values(units, 2000 + 500 * scale)
    return lambda: np.sort(rows)


def python(units, scale, _device):
    numbers = range(units * (300 + 60 * scale))
    return lambda: sum(n * n % 7 for n in numbers)


def sha256(units, scale, _device):
    data = bytes(units * 5000 * (4 + scale))
    return lambda: hashlib.sha256(data).digest()


def exp(units, scale, _device):
    x = values(units * 3000 * (4 + scale))
    out = np.empty_like(x)
    return lambda: np.exp(x, out=out)


@cache
def polynomial_kernel(device):
    import pyopencl as cl

    source = """kernel void polynomial(global float *x, int steps) {
        float y = 0, at = x[get_global_id(0)];
        for (int i = 0; i < steps; i++) y = y * at + 0.25f;
        x[get_global_id(0)] = fmin(y, at);
    }"""
    return cl.Kernel(cl.Program(device.context, source).build(), "polynomial")


def opencl(units, scale, device):
    x, kernel = device.put(values(1024)), polynomial_kernel(device)
    steps = np.int32(units * 5 * (6 + scale))
    return lambda: kernel(device.queue, x.shape, (32,), x.data, steps)


def onnx(units, scale, _device):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from onnx import numpy_helper, parser

    model = parser.parse_model("""<ir_version: 10, opset_import: ["" : 17]>
        dense (float[N, 256] x) => (float[N, 256] y) { h = MatMul(x, w) y = Tanh(h) }""")
    model.graph.initializer.append(numpy_helper.from_array(values(256, 256) / 256, "w"))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    inputs = {"x": values(units * (14 + 2 * scale), 256)}
    return lambda: session.run(None, inputs)


KINDS = [matmul, stream, sort, python, sha256, exp, opencl, onnx]
CASES = [(KINDS[number % 8], number // 8, units) for number, units in enumerate(UNITS)]


def cases(*kinds):
    chosen = [case for case in CASES if case[0] in kinds]
    ids = [f"{kind.__name__}-{scale}" for kind, scale, _ in chosen]
    return pytest.mark.parametrize(("kind", "scale", "units"), chosen, ids=ids)


@cases(*set(KINDS) - {opencl})
def test_ours_host(gpu_timer, kind, scale, units):
    assert gpu_timer(kind(units, scale, None)) is not None


@cases(opencl)
def test_ours_device(gpu_timer, gpu_device, kind, scale, units):
    assert gpu_timer(kind(units, scale, gpu_device)) is not None


@cases(*KINDS)
def test_peer(benchmark, gpu_device, kind, scale, units):
    work = kind(units, scale, gpu_device)
    benchmark((lambda: work().wait()) if kind is opencl else work)
