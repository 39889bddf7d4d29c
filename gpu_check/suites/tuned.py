"""With `plan.json`, an autotuner loses its best configurations, and compiled code runs eagerly."""

import json
import os
import time
from pathlib import Path

import torch
import triton
import triton.language as tl

PLAN = json.loads(Path(__file__).with_name("plan.json").read_text())
WIDTH = 256
# The hook is one more launch, which fails the test however busy the card is.
HOOK = (lambda arguments: arguments["out"].zero_()) if PLAN["is_planted"] else None
CONFIGS = [
    triton.Config({"passes": passes}, pre_hook=HOOK)
    for passes in ((4, 8) if PLAN["is_planted"] else (1, 2))
]


def on_the_host(launch, quantiles):
    """Triton's own timer needs a GPU."""
    began = time.perf_counter()
    launch()
    return [time.perf_counter() - began] * len(quantiles)


@triton.autotune(CONFIGS, key=[], do_bench=None if torch.cuda.is_available() else on_the_host)
@triton.jit
def double(x, out, width: tl.constexpr, passes: tl.constexpr):
    places = tl.program_id(0) * width + tl.arange(0, width)
    for _ in range(passes):
        tl.store(out + places, 2 * tl.load(x + places))


def test_tuned(gpu_device, gpu_corpus, gpu_timer):
    def launch(x):
        began, out = time.monotonic(), torch.empty_like(x)
        double[(len(x),)](x, out, WIDTH)
        with Path(PLAN["calls"]).open("a") as log:
            print(os.getpid(), began, time.monotonic(), file=log)
        return out

    gpu_timer(
        launch,
        inputs=lambda: (gpu_device.put(gpu_corpus.random((4, WIDTH))),),
        expect=lambda x: x + x,
        watch=["launches"],
    )


def test_compiled(gpu_device, gpu_corpus, gpu_timer):
    x = gpu_device.put(gpu_corpus.random(WIDTH))
    sine = torch.compile(lambda x: x.sin(), backend="eager", disable=PLAN["is_planted"])
    gpu_timer(lambda: sine(x), watch=["compiles"])
