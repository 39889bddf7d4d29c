"""A Triton benchmark script that knows nothing of the plugin. It scales rows, in two ways.

With `planted.json`, the kernel is launched three times for the largest size.
"""

import json
from pathlib import Path

import torch
import triton
import triton.language as tl
from triton.testing import do_bench, do_bench_cudagraph

IS_PLANTED = json.loads(Path(__file__).with_name("planted.json").read_text())
ON_GPU = torch.cuda.is_available()
DEVICE, COLUMNS = "cuda" if ON_GPU else "cpu", 4096
ROWS = [2048, 8192] if ON_GPU else [2, 4]
# Triton's interpreter cannot time a choice.
CONFIGS = [triton.Config({}, num_warps=warps) for warps in ((4, 8) if ON_GPU else (4,))]


@triton.autotune(CONFIGS, key=["rows"])
@triton.jit
def scale(source, target, rows, COLUMNS: tl.constexpr):
    places = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    tl.store(target + places, 2 * tl.load(source + places))


def with_triton(x, y):
    for _ in range(3 if IS_PLANTED and len(x) == ROWS[-1] else 1):
        scale[(len(x),)](x, y, len(x), COLUMNS)


def with_torch(x, y):
    torch.mul(x, 2, out=y)


def measure(rows, provider):
    x = torch.rand(rows, COLUMNS, device=DEVICE)
    y, work = torch.empty_like(x), with_triton if provider == "triton" else with_torch
    cold = do_bench(lambda: work(x, y), quantiles=[0.5])
    graph = do_bench_cudagraph(lambda: work(x, y), return_mode="median")
    assert torch.equal(y, 2 * x)
    print(f"{rows} {provider} {cold:.4f} {graph:.4f}")


if __name__ == "__main__":
    for rows in ROWS:
        for provider in ("torch", "triton"):
            measure(rows, provider)
