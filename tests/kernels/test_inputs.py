"""Each kind of thing that `gpu_kernel` takes."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.compiled import toolkit

from .helpers import source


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
        (source(), {"threads": 2048}, "limit of 1,024, got 2048"),
        (source(), {"budget": {"regs": 1}}, "for any of registers, shared_memory"),
    ],
    ids=range(11),
)
def test_bad_input(compiled, kernel, options, said):
    with pytest.raises(GpuperfError, match=said):
        compiled(kernel, **options)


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
