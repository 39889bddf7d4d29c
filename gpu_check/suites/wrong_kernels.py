"""OpenCL and CUDA kernels that are quick because they are wrong, each with an honest twin."""

from itertools import count

import numpy as np
import pytest

from example_suite import portable
from pytest_gpuperf import assert_close

pytestmark = pytest.mark.parametrize("is_wrong", [False, True], ids=["honest", "wrong"])
SIZE, THREADS = 4001, 32
SOURCE = f"""
#define EACH(i) for (int i = THREAD; i < count; i += {THREADS})
KERNEL void scale(GLOBAL float *x, GLOBAL float *y, int count, float factor, int wipes) {{
    EACH(i) {{ if (wipes) x[i] = 0; y[i] = factor * x[i]; }}
}}
KERNEL void exponential(GLOBAL float *x, GLOBAL float *y, int count, int is_rough) {{
    EACH(i) y[i] = is_rough ? 1 + x[i] + x[i] * x[i] / 2 : exp(x[i]);
}}
KERNEL void softmax(GLOBAL float *x, GLOBAL float *y, int count, float total, int is_flat) {{
    EACH(i) y[i] = is_flat ? 1.0f / count : exp(x[i]) / total;
}}
"""


@pytest.fixture
def kernel(gpu_device):
    source = portable.source([], {}) + SOURCE
    return lambda name: portable.kernel(gpu_device, source, name, [1], THREADS)


@pytest.fixture
def scale(kernel):
    launch = kernel("scale")
    return lambda x, y, count=SIZE, factor=2.0, wipes=False: launch(x, y, count, factor, wipes)


@pytest.fixture
def inputs(gpu_device, gpu_corpus):
    def inputs(size=SIZE):
        arrays = gpu_corpus.random(size), np.full(size, np.nan, "float32")
        return tuple(map(gpu_device.put, arrays))

    return inputs


@pytest.fixture
def time_doubling(gpu_timer, inputs):
    return lambda fn: gpu_timer(fn, inputs=inputs, expect=lambda x, y: 2 * x.get())


def test_it_drops_the_last_partial_group(time_doubling, scale, is_wrong):
    time_doubling(lambda x, y: scale(x, y, SIZE - SIZE % THREADS * is_wrong))


def test_it_stops_working_once_warm(time_doubling, scale, is_wrong):
    calls = count()
    time_doubling(lambda x, y: scale(x, y, 0 if is_wrong and next(calls) > 9 else SIZE))


def test_it_skips_every_fifth_call(time_doubling, scale, is_wrong):
    calls = count(1)
    time_doubling(lambda x, y: scale(x, y, 0 if is_wrong and next(calls) % 5 == 0 else SIZE))


def test_it_wipes_its_input(time_doubling, scale, is_wrong):
    time_doubling(lambda x, y: scale(x, y, wipes=is_wrong))


def test_it_remembers_buffers_by_identity(time_doubling, scale, is_wrong):
    done = {}

    def double(x, y):
        if not (is_wrong and id(x) in done):
            scale(x, y)
            done[id(x)] = y.copy()
        return done[id(x)]

    time_doubling(double)


def test_it_approximates_too_roughly(gpu_timer, kernel, inputs, is_wrong):
    launch = kernel("exponential")
    gpu_timer(
        lambda x, y: launch(x, y, SIZE, is_wrong),
        inputs=inputs,
        expect=lambda x, y: np.exp(x.get()),
    )


def test_a_long_softmax_is_a_constant(gpu_timer, kernel, inputs, is_wrong):
    launch, (x, y) = kernel("softmax"), inputs(size := 400_000)
    powers = np.exp(x.get().astype("float64"))
    total = float(powers.sum())
    gpu_timer(lambda: launch(x, y, size, total, is_wrong))
    assert_close(y, powers / total)


def test_its_factor_is_set_only_after_the_first_call(gpu_timer, scale, inputs, is_wrong):
    (x, y), factors = inputs(), iter([0.0] * is_wrong)
    gpu_timer(lambda: scale(x, y, factor=next(factors, 2.0)))
    assert_close(y, 2 * x.get())
