"""`gpu_kernel`, with the real compilers of NVIDIA and Triton."""

import dataclasses
import itertools
import json
import subprocess
from itertools import repeat
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.baselines import update
from pytest_gpuperf.baselines.renames import Renames
from pytest_gpuperf.compiled import amd, instructions, names, occupancy, sass, sources, toolkit
from pytest_gpuperf.compiled.kernels import Kernels
from pytest_gpuperf.compiled.resources import Kernel
from pytest_gpuperf.formats import store
from pytest_gpuperf.model import (
    FLOAT32,
    FLOAT64,
    KERNEL_FIGURES,
    MATRIX,
    MULTIPLY_ADDS,
    Hardware,
    without_versions,
)
from pytest_gpuperf.reports import markdown, terminal
from pytest_gpuperf.schedule.case import Case

from . import records
from .engine import gated, suite_of
from .project import DOUBLES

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
LIBRARY = """
#include <vector>
namespace ops {
template <typename T> __global__ void scale(T *x) { x[threadIdx.x] *= 2; }
__global__ void fill(float *x) { __shared__ float s[100]; s[threadIdx.x] = 1; x[0] = s[7]; }
__global__ void fill(int *x) { x[0] = 1; }
}
void launch(float *x) { ops::scale<<<1, 32>>>(x); }
"""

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


def source(kept=4, tile=100):
    return f"#define KEPT {kept}\n#define TILE {tile}\n{SOURCE}"


@pytest.fixture(autouse=True)
def own_caches(monkeypatch, tmp_path_factory):
    for name in ("XDG_CACHE_HOME", "TRITON_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp() / name))


@pytest.fixture
def uncounted(monkeypatch):
    """The disassembler takes a second for each file."""
    monkeypatch.setattr(sass, "disassembled", list)


@pytest.fixture
def compiled(timer, tmp_path):
    def compiled(kernel, **options):
        timer.measurements.clear()
        Kernels(timer, tmp_path)(kernel, **options)
        return dict(timer.measurements)

    return compiled


@pytest.fixture
def one(compiled):
    def one(kernel, **options):
        (found,) = compiled(kernel, **options).values()
        return replace(found, timer="main", hardware=records.MACHINE)

    return one


def entry_of(found):
    return store.rounded(gated([found], mode="update", processes=5).entry)


def test_occupancy_agrees_with_nvidias_calculator(tmp_path):
    """Its header takes the limits on threads and shared memory as given, and knows the rest."""
    include = Path(toolkit.program("nvcc")).parents[1] / "include"
    build = ["c++", f"-I{include}", DOUBLES / "occupancy.cc", "-o", tmp_path / "occupancy"]
    subprocess.run(build, check=True)
    # The header of CUDA 13.5 added sm_107, and corrected sm_103.
    too_new = () if "328 * 1024" in (include / "cuda_occupancy.h").read_text() else (103, 107)
    cases = list(
        itertools.product(
            [number for number in occupancy.MULTIPROCESSORS if number not in too_new],
            (1, 32, 96, 100, 256, 384, 640, 1024),
            (0, 16, 33, 40, 64, 65, 72, 128, 168, 255),
            (0, 100, 3000, 7168, 7169, 20_000, 49_152, 70_000, 230_000, 240_000),
            (0, 1, 3, 16),
        )
    )
    limits = occupancy.MULTIPROCESSORS
    rows = ((*case, limits[case[0]].threads, limits[case[0]].shared_kib) for case in cases)
    lines = "".join(" ".join(map(str, row)) + "\n" for row in rows)
    theirs = subprocess.check_output([tmp_path / "occupancy"], input=lines, text=True).split()
    ours = [occupancy.blocks(f"sm_{number}", *rest) for number, *rest in cases]
    assert [
        row for row in zip(cases, ours, map(int, theirs), strict=True) if row[1] != row[2]
    ] == []


@pytest.mark.parametrize("gate", ["baseline", "ref"])
def test_lost_occupancy_and_spills_fail_at_once_on_any_hardware(one, uncounted, gate):
    old = one(source())

    def judged(new):
        if gate == "ref":
            return gated([(old, new)], mode="against")
        return gated([new], entry_of(old), hardware=Hardware("Some GPU", "Other CPU"))

    assert judged(one(source(kept=6, tile=200))).verdict == "pass"
    wide = one(source(kept=64))
    registers = f"registers {old.figures['registers']} -> {wide.figures['registers']}"
    blocks = f"8 -> {wide.value} blocks of 256 threads on an sm_90 multiprocessor"
    assert judged(wide).reason == f"{registers}: {blocks}"
    assert "shared memory 400 B -> 48.0 kB: 8 -> 4 blocks" in judged(one(source(tile=12000))).reason
    spilled = judged(one(source(kept=64), options="--maxrregcount=32"))
    assert (spilled.verdict, spilled.value) == ("regressed", 8)
    assert spilled.reason.startswith("spills 0 B -> ")
    assert "local memory 0 B -> " in spilled.reason


def test_a_gain_and_a_budget(one, uncounted):
    assert gated([one(source())], entry_of(one(source(kept=64)))).verdict == "improved"
    over = gated([one(source(), budget={"registers": 200, "shared_memory": "100B"})])
    assert over.reason == "shared memory 400 B is over its budget of 100 B"


def test_another_compiler_is_never_blamed_on_the_code(one):
    light, heavy = one(source()), one(source(kept=64))
    entry = replace(entry_of(light), compiler="12.0.1")
    alone = gated([heavy], entry)
    assert alone.verdict == "inconclusive"
    assert f"the compiler changed (12.0.1 -> {heavy.compiler})" in alone.reason
    same_code = gated([heavy], entry, pairs=repeat((heavy, heavy)))
    assert (same_code.verdict, "another compiler" in same_code.notes[0]) == ("pass", True)
    assert gated([heavy], entry, pairs=repeat((light, heavy))).verdict == "regressed"


def test_each_kind_of_input_gives_the_same_figures(one, uncounted, tmp_path):
    import cupy

    text = source(kept=64)
    (tmp_path / "mix.cu").write_text(text)
    for command in ("nvcc -ptx mix.cu", "ptxas mix.ptx -o mix.cubin", "ptxas -c mix.ptx -o rdc.o"):
        tool, *words = command.split()
        subprocess.run([toolkit.program(tool), "-arch=sm_90", *words], cwd=tmp_path, check=True)
    expected = one(text)
    for given in (
        Path("mix.cu"),
        "mix.ptx",
        cupy.RawKernel(text, "mix"),
        cupy.RawModule(code=f"float unmarked(float x) {{ return x; }}\n{text}"),
        cupy.RawKernel(f"#include <cstdio>\n{text}", "mix", backend="nvcc"),
    ):
        assert one(given).figures == expected.figures
    built = one(tmp_path / "mix.cubin")
    assert (built.figures | {"spills": 0}, built.compiler) == (expected.figures, expected.compiler)
    assert one(tmp_path / "rdc.o").figures["shared memory"] == 400
    asm = {"cubin": (tmp_path / "mix.cubin").read_bytes()}
    triton = one(SimpleNamespace(asm=asm, metadata=SimpleNamespace(shared=100_000, num_warps=4)))
    assert (triton.value, triton.job) == (2, {"threads": 128})
    metadata = {"shared": 0, "num_warps": 1, "tmem_size": 256}  # a dict, as in Triton 2
    assert one([SimpleNamespace(asm=asm, metadata=metadata)]).value == 2


def test_a_library_gives_each_kernel_by_its_name(compiled, uncounted, tmp_path):
    (tmp_path / "ops.cu").write_text(LIBRARY)
    codes = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 90)]
    subprocess.run([toolkit.program("nvcc"), "-c", *codes, "ops.cu"], cwd=tmp_path, check=True)
    subprocess.run(["c++", "-r", "ops.o", "-o", "libops.so"], cwd=tmp_path, check=True)
    names = ["ops::fill(float*)", "ops::fill(int*)", "ops::scale<float>"]
    both = compiled(Path("libops.so"), arch=["sm_80", "sm_90"])
    assert sorted(both) == [f"{name}.sm_{n}" for name in names for n in (80, 90)]
    assert {both[f"{names[0]}.sm_{n}"].figures["shared memory"] for n in (80, 90)} == {400}
    assert sorted(compiled(Path("ops.cu"), name="a")) == [f"a.{name}.sm_90" for name in names]
    with pytest.raises(GpuperfError, match="no code for sm_75, only for sm_80, sm_90"):
        compiled(Path("libops.so"), arch="sm_75")


@pytest.mark.parametrize(
    ("kernel", "options", "said"),
    [
        ("__global__ void k() { oops(); }", {}, r'(?s)does not compile.*"oops" is undefined.*\^'),
        ("template <int N> __global__ void k() {}", {}, "must be instantiated"),
        (Path("absent.cu"), {}, "there is no file"),
        (Path("/bin/sh"), {}, "holds no compiled kernel"),
        (print, {}, "takes CUDA source as text"),
        (source(), {"arch": "hopper"}, "unknown architecture 'hopper'"),
        (source(), {"arch": "gfx942"}, "only Triton's kernels"),
        (source(), {"arch": "gfx1"}, "Of AMD's: gfx908"),
        (source(), {"arguments": {}}, "only with a @triton.jit function"),
        (source(), {"threads": 2048}, "at most 1024"),
        (source(), {"budget": {"regs": 1}}, "for any of registers, shared_memory"),
    ],
    ids=range(11),
)
def test_bad_input(compiled, kernel, options, said):
    with pytest.raises(GpuperfError, match=said):
        compiled(kernel, **options)


@pytest.fixture
def as_built(compiled, monkeypatch, uncounted):
    """The measurements of a file that holds these kernels."""

    def as_built(*kernels, **options):
        monkeypatch.setattr(sources, "kernels_of", lambda *_: list(kernels))
        return [replace(m, hardware=records.MACHINE) for m in compiled("", **options).values()]

    return as_built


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


def judged(measurements, entries, **options):
    case = Case(replace(records.TRIAL, measurements=list(measurements)))
    baseline = records.baseline(*entries) if isinstance(entries, list) else entries
    return suite_of(case, baseline, strict=True, **options).results(case)


def recorded(measurements):
    return [result.entry for result in judged(measurements, [], mode="update")]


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


def test_nvrtc_is_kept_from_its_cache(monkeypatch):
    """On a hit, which needs a driver, its log has none of the figures."""
    from cuda.bindings import nvrtc

    given, compile_it = [], nvrtc.nvrtcCompileProgram
    monkeypatch.setattr(
        nvrtc, "nvrtcCompileProgram", lambda *args: given.extend(args[2]) or compile_it(*args)
    )
    assert toolkit.from_source("__global__ void k() {}", "k.cu", "sm_90", [])
    assert b"--no-cache" in given


def test_a_cupy_modules_template(one, uncounted):
    import cupy

    raw = cupy.RawKernel("template <class T> __global__ void k(T *x) { *x = 1; }", "k<float>")
    raw.__setstate__(raw.__getstate__() | {"name_expressions": ("k<float>", "k<int>")})
    assert one(raw).metric.title == "k<float>.sm_90"


def made_up(symbol, registers=16, shared_bytes=0, **more):
    more.setdefault("counts", {MATRIX: 0, FLOAT64: 0})
    return Kernel(symbol, "sm_90", "13.0.88", registers, shared_bytes, 0, **more)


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


NORM = "_ZN39_GLOBAL__N__a57980df_7_norm_cu_0a1b2c3d6reduceEPf"
TOPK = "_ZN39_GLOBAL__N__0e12c4aa_7_topk_cu_9f8e7d6c6reduceEPf"
CUB = "_ZN3cub17CUB_300001_SM_9004scanIfEEvPT_"
NEWER_CUB = "_ZN3cub21CUB_300102_SM_800_9004scanIfEEvPT_"


@pytest.mark.parametrize(
    ("symbols", "expected"),
    [
        ((NORM, TOPK), {"reduce in norm.cu.sm_90": "pass", "reduce in topk.cu.sm_90": "regressed"}),
        (["_Z6reducePf"] * 2, {"reduce #1.sm_90": "pass", "reduce #2.sm_90": "regressed"}),
        ((CUB, NEWER_CUB), {"cub::scan<float>.sm_90": "regressed"}),
    ],
)
def test_namesakes_stay_apart_and_of_copies_the_worst_counts(as_built, symbols, expected):
    first, second = symbols
    entries = recorded(as_built(made_up(first, 32), made_up(second)))
    results = judged(as_built(made_up(first, 32), made_up(second, 16, 40960)), entries)
    assert {result.timer: result.verdict for result in results} == expected


def test_the_order_of_linking_changes_no_verdict(as_built):
    small, large, third = (made_up("_Z6reducePf", 16, size) for size in (0, 40960, 32768))
    entries = recorded(as_built(small, large))
    assert [result.verdict for result in judged(as_built(large, small), entries)] == ["pass"] * 2
    assert "regressed" not in [r.verdict for r in judged(as_built(third, large, small), entries)]
    assert "regressed" in [result.verdict for result in judged(as_built(large, third), entries)]


def test_a_static_kernel_is_named_after_its_object(compiled, uncounted, tmp_path):
    (tmp_path / "a.cu").write_text("static __global__ void k() {} void *used = (void *)k;")
    build = [toolkit.program("nvcc"), "-arch=sm_90", "-c", "a.cu"]
    subprocess.run(build, cwd=tmp_path, check=True)
    subprocess.run("cp a.o b.o && ar rc 'my lib.a' b.o a.o", shell=True, cwd=tmp_path, check=True)
    assert list(compiled("my lib.a")) == ["k in b.o.sm_90", "k in a.o.sm_90"]


def test_versions_leave_a_name():
    name = "cub::CUB_200301_800_NS::k<cub::hub<cuda::std::__4::plus>::Policy900, a::__4::b>"
    assert without_versions(name) == "cub::k<cub::hub<cuda::std::plus>::Policy, a::__4::b>"
    assert without_versions("thrust::THRUST_300102_SM_900_NS::k") == "thrust::k"
    assert without_versions("k<mine<int>::Policy2>") == "k<mine<int>::Policy2>"


def test_entries_of_format_3_go_on_being_compared(as_built):
    entries = []
    for timer in ("reduce", "cub::CUB_300001_SM_900::scan<float>"):
        (entry,) = recorded(as_built(dataclasses.replace(made_up("k", 32), counts={}), name=timer))
        entries.append(entry)
    text = json.dumps(msgspec.to_builtins(records.baseline(*entries)) | {"format": 3})
    baseline = store.parse(text, Path("old.json"))

    def library(registers):
        scan = made_up(NEWER_CUB, registers, most_threads=128)
        return as_built(made_up(NORM, registers), made_up(TOPK, 16, 40960), scan)

    same, worse = judged(library(32), baseline), judged(library(64), baseline)
    assert [result.verdict for result in same if not result.fails] == ["pass", "new", "pass"]
    assert "no instruction counts" in same[0].notes[0]
    assert [result.verdict for result in worse] == ["regressed", "new", "regressed"]
    results = judged(library(32), baseline, mode="update")
    updated, _ = update.merge(baseline, records.run(*results, mode="update"), results)
    assert len(updated.entries) == 3
    assert [(r.verdict, r.notes) for r in judged(library(32), updated)] == [("pass", [])] * 3


def test_a_renamed_library_asks_once_about_each_entry():
    asked, timers = [], [f"k{number}.sm_90" for number in range(300)]
    renames = Renames(replace(records.entry(1), timer=timer) for timer in timers)
    for timer in timers:
        new = replace(records.entry(1), timer=f"ops::{timer}")
        assert f"({timer}), renamed" in renames.note(new, lambda key: not asked.append(key))
    assert len(asked) == len(timers)


def test_classes_of_opcodes():
    nvidia = {"HFMA2.MMA": [MULTIPLY_ADDS], "UTCHMMA": [MATRIX], "F2F.F64.F32": [], "REDUX.SUM": []}
    nvidia |= {"LDGSTS.E.BYPASS.128": ["128-bit loads"], "STG.E.U8": ["8-bit stores"], "LDS": []}
    assert {opcode: instructions.of_nvidia(opcode) for opcode in nvidia} == nvidia
    amds = {"v_wmma_f32_16x16x16_f16": [MATRIX], "v_cvt_f64_f32_e32": [], "v_mul_f64": [FLOAT64]}
    amds |= {"global_load_dwordx4": ["128-bit loads"], "buffer_store_b16": ["16-bit stores"]}
    amds |= {"v_dual_fmac_f32": [FLOAT32, MULTIPLY_ADDS], "v_pk_mul_f32": [FLOAT32]}
    assert {opcode: instructions.of_amd(opcode) for opcode in amds} == amds


def test_amds_waves_are_limited_by_shared_memory_and_come_in_blocks():
    assert amd.waves_of_a_unit("gfx942", 8, 32768, 4) == 2
    assert amd.waves_of_a_unit("gfx950", 8, 32768, 4) == 5
    assert amd.waves_of_a_unit("gfx942", 3, 0, 8) == 2
    assert amd.waves_of_a_unit("gfx1100", 16, 70000, 4) == 0


@pytest.fixture(scope="module")
def square():
    import triton
    import triton.language as tl

    @triton.jit
    def square(x, stride, SIDE: tl.constexpr, HOW: tl.constexpr):
        tl.static_assert(SIDE >= 16)
        at = x + tl.arange(0, SIDE)[:, None] * stride + tl.arange(0, SIDE)[None, :]
        tile = tl.load(at)
        tl.store(at, tl.dot(tile, tile) if HOW == "dot" else tile.to(tl.float64) * 0.3)

    return square


ARGUMENTS = {"x": np.empty(1024, np.float16), "stride": 32, "SIDE": 32, "HOW": "dot"}


@pytest.mark.parametrize("arch", ["sm_90", "gfx942"])
def test_triton_compiles_with_no_gpu(one, square, arch):
    from triton.runtime import driver

    active = driver._active
    old, new = (one(square, arch=arch, arguments=ARGUMENTS | {"HOW": how}) for how in ("dot", ""))
    assert driver._active is active
    assert (old.metric.title, "16-bit loads" in old.figures) == (f"square.{arch}", False)
    reason = gated([new], entry_of(old)).reason
    assert "no longer uses the matrix units" in reason
    assert "now computes in float64" in reason


def test_an_autotuned_kernel_gives_each_configuration(compiled, square):
    import triton

    configs = [triton.Config({"SIDE": side}, num_stages=1) for side in (8, 16, 32, 64)]
    prune = {"early_config_prune": lambda all, named, **_: all[: 3 if named["stride"] else 0]}
    tuned = triton.autotune(configs, [], prune_configs_by=prune)(square)
    function = triton.heuristics({"HOW": lambda named: "dot" * named["x"].ndim})(tuned)
    found = compiled(function, arch="gfx942", arguments={"x": ARGUMENTS["x"], "stride": 33})
    assert list(found) == [f"square(SIDE={n},num_stages=1,num_warps=4).gfx942" for n in (16, 32)]
    assert all("16-bit loads" in each.figures for each in found.values())  # by its odd stride
    with pytest.raises(GpuperfError, match="kept no configuration"):
        compiled(tuned, arguments={"stride": 0})
    with pytest.raises(GpuperfError, match="the autotuner sets num_warps"):
        compiled(tuned, arguments={"stride": 1, "num_warps": 8})


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (None, "arguments and options by name"),
        ({"stride": 1}, "missing 3 required .*'x'"),
        (ARGUMENTS | {"warps": 1}, "warps was specified but unrecognised"),
        (ARGUMENTS | {"SIDE": 8}, "does not compile for gfx942"),
        (ARGUMENTS | {"SIDE": 17}, "does not compile for gfx942: .*power of 2"),
    ],
)
def test_bad_arguments_for_triton(compiled, square, arguments, said):
    with pytest.raises(GpuperfError, match=said):
        compiled(square, arch="gfx942", arguments=arguments)


def test_a_run_needs_no_second_process(project):
    project.ini(gpuperf_processes=5)
    project.write("mix.cu", source())
    assert project.record("def test_a(gpu_kernel): gpu_kernel('mix.cu')").processes == 1
    assert "registers" in project.gate()
    project.write("mix.cu", source(kept=64))
    outcome = project.gate()
    assert (outcome.status, outcome.processes) == (1, 1)
    assert "mix.sm_90 regressed: registers" in outcome
