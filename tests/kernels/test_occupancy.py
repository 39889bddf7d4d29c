"""Occupancy, spills and budgets."""

import itertools
import subprocess
from itertools import repeat
from pathlib import Path

import pytest
from msgspec.structs import replace

from pytest_gpuperf.compiled import amd, occupancy, toolkit
from pytest_gpuperf.model import (
    Hardware,
)

from ..engine import gated
from ..project import DOUBLES
from .helpers import entry_of, source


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


def test_amds_waves_are_limited_by_shared_memory_and_come_in_blocks():
    assert amd.waves_of_a_unit("gfx942", 8, 32768, 4) == 2
    assert amd.waves_of_a_unit("gfx950", 8, 32768, 4) == 5
    assert amd.waves_of_a_unit("gfx942", 3, 0, 8) == 2
    assert amd.waves_of_a_unit("gfx1100", 16, 70000, 4) == 0


def test_a_run_needs_no_second_process(project):
    project.ini(gpuperf_processes=5)
    project.write("mix.cu", source())
    assert project.record("def test_a(gpu_kernel): gpu_kernel('mix.cu')").processes == 1
    assert "registers" in project.gate()
    project.write("mix.cu", source(kept=64))
    outcome = project.gate()
    assert (outcome.status, outcome.processes) == (1, 1)
    assert "mix.sm_90 regressed: registers" in outcome
