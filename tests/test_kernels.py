"""`gpu_kernel`, with NVIDIA's real compilers."""

import itertools
import subprocess
from itertools import repeat
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.compiled import occupancy, toolkit
from pytest_gpuperf.compiled.kernels import Kernels
from pytest_gpuperf.formats import store
from pytest_gpuperf.model import Hardware

from . import records
from .engine import gated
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


def source(kept=4, tile=100):
    return f"#define KEPT {kept}\n#define TILE {tile}\n{SOURCE}"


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
def test_lost_occupancy_and_spills_fail_at_once_on_any_hardware(one, gate):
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


def test_a_gain_and_a_budget(one):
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


def test_each_kind_of_input_gives_the_same_figures(one, tmp_path):
    import cupy

    text = source(kept=64)
    (tmp_path / "mix.cu").write_text(text)
    for kind in ("ptx", "cubin"):
        subprocess.run(
            [toolkit.program("nvcc"), f"-{kind}", "-arch=sm_90", "mix.cu"], cwd=tmp_path, check=True
        )
    expected = one(text)
    for given in (
        Path("mix.cu"),
        "mix.ptx",
        cupy.RawKernel(text, "mix"),
        cupy.RawModule(code=text),
    ):
        assert one(given).figures == expected.figures
    built = one(tmp_path / "mix.cubin")
    assert (built.figures | {"spills": 0}, built.compiler) == (expected.figures, expected.compiler)
    asm = {"cubin": (tmp_path / "mix.cubin").read_bytes()}
    triton = one(SimpleNamespace(asm=asm, metadata=SimpleNamespace(shared=100_000, num_warps=4)))
    assert (triton.value, triton.job) == (2, {"threads": 128})


def test_a_library_gives_each_kernel_by_its_name(compiled, tmp_path):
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
        (source(), {"threads": 2048}, "at most 1024"),
        (source(), {"budget": {"regs": 1}}, "for any of registers, shared_memory"),
    ],
    ids=range(8),
)
def test_bad_input(compiled, kernel, options, said):
    with pytest.raises(GpuperfError, match=said):
        compiled(kernel, **options)


def test_a_run_needs_no_second_process(project):
    project.ini(gpuperf_processes=5)
    project.write("mix.cu", source())
    assert project.record("def test_a(gpu_kernel): gpu_kernel('mix.cu')").processes == 1
    assert "registers" in project.gate()
    project.write("mix.cu", source(kept=64))
    outcome = project.gate()
    assert (outcome.status, outcome.processes) == (1, 1)
    assert "mix.sm_90 regressed: registers" in outcome
