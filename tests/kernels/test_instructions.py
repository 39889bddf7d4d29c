"""What the disassembler shows: instructions, recursion and launch bounds."""

import dataclasses

import pytest
from msgspec.structs import replace

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.compiled import instructions, names, sass, toolkit
from pytest_gpuperf.model import (
    FLOAT32,
    FLOAT64,
    KERNEL_FIGURES,
    MATRIX,
    MULTIPLY_ADDS,
)
from pytest_gpuperf.reports import markdown, terminal

from .. import records
from ..engine import gated
from .helpers import entry_of, judged, made_up, recorded

# Each of these is judged as if it were an edit of another.
EDITS = """
#include <mma.h>
using namespace nvcuda::wmma;
template <int STEPS> __global__ void product(half *a, float *c) {
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
    for (int i = 0; i < STEPS; i++) {
        load_matrix_sync(left, a + 256 * i, 16), load_matrix_sync(right, a + 16 * i, 16);
        mma_sync(sum, left, right, sum);
    }
    store_matrix_sync(c, sum, 16, mem_row_major);
}
template __global__ void product<1>(half *, float *);
template __global__ void product<2>(half *, float *);
__device__ __noinline__ float in_double(float x) { return x * 0.1; }
__device__ __noinline__ float deep(float *x, int n) { return n ? deep(x, n / 2) * x[n] + 1 : 0; }
__global__ void plain(float *x) { x[0] = x[1] * 0.1f; }
__global__ void wide(float4 *x) { x[0] = x[1]; atomicAdd(&x[2].x, 1); }
__global__ void doubles(float *x) { x[0] = in_double(x[1]); }
__global__ void sine(float *x) { x[0] = sinf(x[1]); }
__global__ void recursive(float *x, int n) { x[0] = deep(x, n); }
__global__ void __launch_bounds__(128) bounded(float *x) { x[0] = x[1] * 0.1f; }
"""


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """By name."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        kernels = sass.disassembled(toolkit.from_source(EDITS, "edits.cu", "sm_90", []))
    return {name: kernel for (name, _), (kernel,) in names.by_name(kernels, None).items()}


@pytest.fixture
def edit(real, as_built):
    return lambda name, **options: as_built(real[name], name="k", **options)[0]


@pytest.mark.parametrize("gate", ["baseline", "ref"])
@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ("product<1>", "plain", "it no longer uses the matrix units (matrix instructions 2 -> 0)"),
        ("plain", "doubles", "it now computes in float64 (float64 instructions 0 -> 1)"),
        ("plain", "recursive", "it now calls a function recursively"),
        ("plain", "bounded", "8 -> 0 blocks of 256 threads"),
        ("product<2>", "product<1>", ""),
        ("plain", "product<1>", ""),
        ("doubles", "plain", ""),
        ("plain", "sine", ""),
        ("wide", "plain", ""),
    ],
)
def test_only_an_accident_fails(edit, gate, before, after, said):
    old, new = (replace(edit(name, threads=256), timer="main") for name in (before, after))
    result = gated([(old, new)], mode="against") if gate == "ref" else gated([new], entry_of(old))
    assert result.verdict == ("regressed" if said else "pass")
    assert said in (result.regressions[0].reason if result.regressions else "")


def test_every_figure_of_both_sides_reaches_the_reports(edit):
    (result,) = judged([edit("doubles")], recorded([edit("wide")]))
    compared = {found.metric.name: (found.old, found.new) for found in result.comparisons}
    assert compared.keys() > {*KERNEL_FIGURES, MATRIX, FLOAT64}
    assert (compared["128-bit loads"], compared["32-bit loads"]) == ((1, 0), (0, 1))
    assert compared["atomic instructions"] == (1, 0)
    assert "128-bit loads 1 -> 0" in result.causes[0]


def test_recursion_meets_no_budget_for_local_memory(edit):
    with pytest.raises(GpuperfError, match="cannot meet a budget: it calls a function recursively"):
        edit("recursive", budget={"local_memory": "1kB"})


def test_launch_bounds_set_the_block(real, edit, as_built):
    assert (edit("bounded").job, edit("bounded").value) == ({"threads": 128}, 16)
    library = as_built(real["bounded"], real["plain"], threads=512)
    assert [found.job["threads"] for found in library] == [128, 512]


def test_an_upgrade_has_one_table(edit, real, as_built):
    old = as_built(real["sine"], dataclasses.replace(real["wide"], symbol=real["plain"].symbol))
    entries = [replace(entry, compiler="12.0.1") for entry in recorded(old)]
    run = records.run(*judged(as_built(real["sine"], real["plain"]), entries))
    for text in ("\n".join(terminal.render(run, width=300)), markdown.render(run)):
        assert f"{real['plain'].compiler}): 1 of 2 kernels changed" in text
        assert "128-bit loads 1 -" in text


def test_a_disassembly_is_cached_and_a_damaged_cache_is_replaced(real, monkeypatch, tmp_path):
    calls, kernel = [], real["plain"]
    listing = f"\n.section .text.{kernel.symbol},\n{kernel.symbol}:\n /*0*/ DADD R0;"
    monkeypatch.setattr(toolkit, "disassembly", lambda cubin: calls.append(cubin) or listing)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert [sass.disassembled([kernel])[0].counts[FLOAT64] for _ in range(2)] == [1, 1]
    (file,) = (tmp_path / "gpuperf" / "kernels").iterdir()
    file.write_text("{")
    sass.disassembled([kernel])
    monkeypatch.setenv("XDG_CACHE_HOME", str(file))  # nothing can be written there
    assert (sass.disassembled([kernel])[0].counts[FLOAT64], len(calls)) == (1, 3)


@pytest.mark.parametrize("gate", ["baseline", "ref"])
@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ((4, 18, 108, 0), (2, 530, 620, 0), "(matrix instructions 4 -> 2, plain multiply-adds 18"),
        ((12, 54, 220, 0), (4, 18, 108, 0), ""),  # less unrolling
        ((4, 18, 108, 0), (12, 54, 220, 0), ""),
        ((64, 18, 300, 0), (32, 132, 800, 0), ""),  # a tile that takes larger instructions
        ((0, 8, 20, 1), (0, 2, 9, 12), "part of it now computes in float64 (float32 instructions"),
        ((0, 8, 20, 1), (0, 8, 20, 16), ""),  # a sum in float64 is unrolled
        ((0, 8, 20, 8), (0, 8, 19, 9), ""),
    ],
)
def test_work_that_moves_to_a_slower_class_fails(as_built, gate, before, after, said):
    def measured(counts):
        named = dict(zip((MATRIX, MULTIPLY_ADDS, FLOAT32, FLOAT64), counts, strict=True))
        return replace(as_built(made_up("k", counts=named))[0], timer="main")

    old, new = measured(before), measured(after)
    result = gated([(old, new)], mode="against") if gate == "ref" else gated([new], entry_of(old))
    assert result.verdict == ("regressed" if said else "pass")
    assert said in result.reason


def test_classes_of_opcodes():
    nvidia = {"HFMA2.MMA": [MULTIPLY_ADDS], "UTCHMMA": [MATRIX], "F2F.F64.F32": [], "REDUX.SUM": []}
    nvidia |= {"LDGSTS.E.BYPASS.128": ["128-bit loads"], "STG.E.U8": ["8-bit stores"], "LDS": []}
    assert {opcode: instructions.of_nvidia(opcode) for opcode in nvidia} == nvidia
    amds = {"v_wmma_f32_16x16x16_f16": [MATRIX], "v_cvt_f64_f32_e32": [], "v_mul_f64": [FLOAT64]}
    amds |= {"global_load_dwordx4": ["128-bit loads"], "buffer_store_b16": ["16-bit stores"]}
    amds |= {"v_dual_fmac_f32": [FLOAT32, MULTIPLY_ADDS], "v_pk_mul_f32": [FLOAT32]}
    assert {opcode: instructions.of_amd(opcode) for opcode in amds} == amds
