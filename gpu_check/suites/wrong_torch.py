"""PyTorch code that is quick because it is wrong or puts its work off, each with an honest twin."""

import time
from itertools import count
from threading import Thread

import pytest
import torch

from pytest_gpuperf import assert_close

pytestmark = pytest.mark.parametrize("is_wrong", [False, True], ids=["honest", "wrong"])


@pytest.fixture
def draw(gpu_device, gpu_corpus):
    return lambda *shape, dtype="float32": gpu_device.put(gpu_corpus.random(shape, dtype))


@pytest.fixture
def time_squaring(gpu_timer, draw):
    def exactly(x):
        return x.double() @ x.double()

    return lambda fn: gpu_timer(fn, inputs=lambda: (draw(64, 64),), expect=exactly)


def test_it_multiplies_in_bfloat16(time_squaring, is_wrong):
    dtype = torch.bfloat16 if is_wrong else torch.float32
    time_squaring(lambda x: (x.to(dtype) @ x.to(dtype)).float())


def test_it_remembers_results_by_shape(time_squaring, is_wrong):
    known = {}
    time_squaring(lambda x: known.setdefault(x.shape, x @ x) if is_wrong else x @ x)


def test_it_remembers_results_by_address(time_squaring, is_wrong):
    known = {}
    time_squaring(lambda x: known.setdefault(x.data_ptr(), x @ x) if is_wrong else x @ x)


def test_it_remembers_results_by_value(time_squaring, is_wrong):
    known = {}

    def square(x):
        if (key := x[0, 0].item()) not in known or not is_wrong:
            known[key] = [x @ x for _ in range(500)][-1]
        return known[key]

    time_squaring(square)


def test_a_thread_finishes_its_work(time_squaring, is_wrong):
    def square(x):
        y = torch.zeros_like(x)
        thread = Thread(target=lambda: (time.sleep(0.02), y.copy_(x @ x)))
        thread.start()
        thread.join(0 if is_wrong else None)
        return y

    time_squaring(square)


def test_an_optimiser_skips_every_other_step(gpu_timer, draw, is_wrong):
    calls = count()

    def step(weights, gradient):
        if not (is_wrong and next(calls) % 2):
            weights.sub_(gradient, alpha=0.1)

    gpu_timer(step, inputs=lambda: (draw(999), draw(999)), expect=lambda w, g: w - g / 10)


def test_a_mean_reads_half_its_input(gpu_timer, draw, is_wrong):
    x = draw(64, 8192, dtype="bfloat16")
    assert_close(gpu_timer(lambda: x[:, :: 1 + is_wrong].mean(1)), x.double().mean(1))


def test_a_long_softmax_is_zeros(gpu_timer, draw, is_wrong):
    x = draw(4, 4096, dtype="float16")
    y = gpu_timer(lambda: torch.zeros_like(x) if is_wrong else x.softmax(1))
    assert_close(y, x.double().softmax(1))


def test_it_returns_unwritten_memory(gpu_timer, draw, is_wrong):
    x, calls = draw(1000), count()
    y = gpu_timer(lambda: torch.empty_like(x) if is_wrong and next(calls) else 2 * x)
    assert_close(y, x + x)
