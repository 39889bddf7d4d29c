"""Each side runs what its own sources build."""

import _ctypes
import ctypes
import os
import subprocess

import pytest

from pytest_gpuperf.checkout.proof.builds import Builds
from pytest_gpuperf.inputs import built

BUILD = "cc -shared -fPIC -o libcost.so cost.c"
LOADS = """
import ctypes, pathlib
native = ctypes.CDLL(str(pathlib.Path(__file__).with_name("libcost.so")))
def test_a(gpu_timer): gpu_timer(lambda: spend(native.cost()))
"""
COMPILES = """
import ctypes, pathlib, subprocess
source, built = pathlib.Path(__file__).with_name("cost.c"), pathlib.Path({place}, "libcost.so")
built.parent.mkdir(parents=True, exist_ok=True)
def test_a(gpu_timer):
    if not built.exists() or built.stat().st_mtime < source.stat().st_mtime:
        subprocess.run(["cc", "-shared", "-fPIC", source, "-o", built], check=True)
    native = ctypes.CDLL(str(built))
    gpu_timer(lambda: spend(native.cost()))
"""


def cost(ms):
    return f"int cost(void) {{ return {ms}; }}\n"


@pytest.mark.parametrize(
    ("flags", "stale"),
    [([], {"cost.c", "a.h", "b.h"}), (["-s"], {"cost.c", "a.h", "b.h", "other.c", "other.h"})],
)
def test_a_library_is_stale_for_its_own_sources_or_if_stripped_for_all(tmp_path, flags, stale):
    files = {"cost.c": f'#include "a.h"\n{cost(1)}', "a.h": '#include "b.h"', "b.h": ""}
    files |= {"other.c": '#include "other.h"', "other.h": "", "notes.txt": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    subprocess.run([*BUILD.split(), *flags], cwd=tmp_path, check=True)
    builds, library = Builds(tmp_path, files), tmp_path / "libcost.so"
    assert not builds.why_stale([library], lambda: files)
    os.utime(library, (0, 0))
    assert {name for name in files if builds.why_stale([library], [name].copy)} == stale


def test_a_library_that_takes_the_place_of_another_is_seen(tmp_path):
    (tmp_path / "cost.c").write_text(cost(1))
    for name in ("first.so", "second.so"):
        subprocess.run(["cc", "-shared", "-fPIC", "-o", name, "cost.c"], cwd=tmp_path, check=True)
        library = ctypes.CDLL(str(tmp_path / name))
        assert str(tmp_path / name) in built.files()
        _ctypes.dlclose(library._handle)


def test_a_library_from_before_the_edit_fails_in_both_modes(project):
    project.ini(gpuperf_build=BUILD)
    project.write(".gitignore", "*.so")
    project.write("cost.c", cost(1))
    project.call(*BUILD.split())
    project.record(LOADS)
    project.commit()
    os.utime(project.path / "libcost.so", (0, 0))
    assert project.gate().status == 0  # as when a build is restored beside a fresh checkout
    project.write("cost.c", cost(3))
    project.commit()
    for mode in ([], ["--gpuperf-against=HEAD~"]):
        outcome = project.gate(*mode)
        assert outcome.verdicts == {"a": "failed"}
        assert "libcost.so was built before cost.c changed" in outcome


@pytest.mark.slow
def test_the_old_code_gets_a_build_cache_of_its_own(project):
    project.env["HOME"] = str(project.scratch)
    project.write("cost.c", cost(1))
    project.tests(COMPILES.format(place="pathlib.Path.home(), '.cache/lib'"))
    project.commit()
    project.write("cost.c", cost(2))
    outcome = project.gate("--gpuperf-against=HEAD")
    assert outcome.verdicts == {"a": "regressed"}, outcome
    assert project.gate().results["a"]["value"] == pytest.approx(0.002, rel=0.01)


@pytest.mark.slow
def test_a_cache_that_cannot_be_kept_apart_stops_the_run(project):
    project.write("cost.c", cost(1))
    project.record(COMPILES.format(place=repr(str(project.scratch / "cache"))))
    project.commit()
    project.write("cost.c", cost(2))
    outcome = project.gate()
    assert outcome.status != 0
    assert "It may now hold the old code, so clear that cache" in outcome
