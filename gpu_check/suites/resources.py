"""Prints our figures for some kernels as JSON and, with a GPU, the driver's beside them."""

import json
import sys

from example_suite.kernels import SOURCES
from pytest_gpuperf.compiled import occupancy, toolkit

THREADS = (32, 96, 256, 640, 1024)
SPILLS = """extern "C" __global__ void __launch_bounds__(1024, 2) spills(float *x, int n) {
    float kept[64];
    x += threadIdx.x;
    for (int i = 0; i < 64; i++) kept[i] = x[i * n];
    for (int j = 0; j < n; j++) for (int i = 0; i < 64; i++) kept[i] += kept[(i + 1) % 64];
    for (int i = 0; i < 64; i++) x[i] = kept[i];
}"""


def ours(kernel):
    resources = kernel.registers, kernel.shared_bytes, kernel.barriers
    blocks = [occupancy.blocks(kernel.arch, threads, *resources) for threads in THREADS]
    return [kernel.registers, kernel.shared_bytes, kernel.local_bytes, blocks]


def the_drivers(source, symbol):
    raw = cupy.RawKernel(source, symbol)
    fitting = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
    blocks = [fitting(raw.kernel.ptr, threads, 0) for threads in THREADS]
    return [raw.num_regs, raw.shared_size_bytes, raw.local_size_bytes, blocks]


if has_gpu := sys.argv[1] == "cuda":
    import cupy
arch = f"sm_{cupy.cuda.Device().compute_capability}" if has_gpu else "sm_90"
found = {}
for name, source in {**{n: code for n, (code, _) in SOURCES.items()}, "spills": SPILLS}.items():
    for kernel in toolkit.from_source(source, "kernel.cu", arch, ["-ftz=true"]):  # as CuPy does
        theirs = the_drivers(source, kernel.symbol) if has_gpu else None
        found[f"{name}: {kernel.symbol}"] = ours(kernel), theirs
print(json.dumps(found))
