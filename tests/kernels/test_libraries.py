"""The names of a library's kernels."""

import dataclasses
import json
import subprocess
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.baselines import update
from pytest_gpuperf.baselines.renames import Renames
from pytest_gpuperf.compiled import toolkit
from pytest_gpuperf.formats import store
from pytest_gpuperf.model import (
    without_versions,
)

from .. import records
from .helpers import judged, made_up, recorded

LIBRARY = """
#include <vector>
namespace ops {
template <typename T> __global__ void scale(T *x) { x[threadIdx.x] *= 2; }
__global__ void fill(float *x) { __shared__ float s[100]; s[threadIdx.x] = 1; x[0] = s[7]; }
__global__ void fill(int *x) { x[0] = 1; }
}
void launch(float *x) { ops::scale<<<1, 32>>>(x); }
"""


NORM = "_ZN39_GLOBAL__N__a57980df_7_norm_cu_0a1b2c3d6reduceEPf"
TOPK = "_ZN39_GLOBAL__N__0e12c4aa_7_topk_cu_9f8e7d6c6reduceEPf"
CUB = "_ZN3cub17CUB_300001_SM_9004scanIfEEvPT_"
NEWER_CUB = "_ZN3cub21CUB_300102_SM_800_9004scanIfEEvPT_"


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
