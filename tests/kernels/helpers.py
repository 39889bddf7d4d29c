"""Kernels to gate, and ways to gate them."""

from msgspec.structs import replace

from pytest_gpuperf.compiled.resources import Kernel
from pytest_gpuperf.formats import store
from pytest_gpuperf.model import (
    FLOAT64,
    MATRIX,
)
from pytest_gpuperf.schedule.case import Case

from .. import records
from ..engine import gated, suite_of

SOURCE = """
extern "C" __global__ void mix(float *x, int n) {
    __shared__ float tile[TILE];
    float kept[KEPT];
    x += threadIdx.x;
    tile[threadIdx.x % TILE] = x[n];
    __syncthreads();
    _Pragma("unroll") for (int i = 0; i < KEPT; i++) kept[i] = x[i * n];
    _Pragma("unroll 1") for (int j = 0; j < n; j++)
        _Pragma("unroll") for (int i = 0; i < KEPT; i++)
            kept[i] = kept[i] * kept[(i + 1) % KEPT] + tile[j];
    _Pragma("unroll") for (int i = 0; i < KEPT; i++) x[i] = kept[i];
}
"""


def source(kept=4, tile=100):
    return f"#define KEPT {kept}\n#define TILE {tile}\n{SOURCE}"


def made_up(symbol, registers=16, shared_bytes=0, **more):
    more.setdefault("counts", {MATRIX: 0, FLOAT64: 0})
    return Kernel(symbol, "sm_90", "13.0.88", registers, shared_bytes, 0, **more)


def entry_of(found):
    return store.rounded(gated([found], mode="update", processes=5).entry)


def judged(measurements, entries, **options):
    case = Case(replace(records.TRIAL, measurements=list(measurements)))
    baseline = records.baseline(*entries) if isinstance(entries, list) else entries
    return suite_of(case, baseline, strict=True, **options).results(case)


def recorded(measurements):
    return [result.entry for result in judged(measurements, [], mode="update")]
