"""What the plugin makes of the CPU, and of the OpenCL drivers that run on it."""

from collections import namedtuple
from types import SimpleNamespace

import pyopencl as cl
import pytest

from pytest_gpuperf import DeviceUnavailable
from pytest_gpuperf.devices import cpu, opencl, registry
from pytest_gpuperf.inputs import packages

Native = namedtuple("Native", "name version")
OLD_POCL = Native(name="old", version="OpenCL 3.0 PoCL HSTR: pthread-x86_64-generic")
NEW_POCL = Native(name="new", version="OpenCL 3.0 PoCL HSTR: cpu-aarch64-generic")
SIMULATOR = Native(name="Oclgrind Simulator", version="OpenCL 1.2")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("AMD EPYC", "AMD EPYC family 26 model 2"),
        ("Xeon(R) CPU @ 2.80GHz", "Xeon(R) CPU @ 2.80GHz family 26 model 2"),
        ("AMD EPYC 9654 96-Core Processor", "AMD EPYC 9654 96-Core Processor"),
    ],
)
def test_a_cpu_with_no_number_is_told_apart_by_its_generation(name, expected):
    assert cpu.model_in(f"cpu family\t: 26\nmodel\t\t: 2\nmodel name\t: {name}\n") == expected


@pytest.fixture
def usable_among(monkeypatch):
    def program(devices, _source):
        def build(**_):
            if OLD_POCL in devices:
                raise cl.RuntimeError("unknown target CPU 'generic'")

        return SimpleNamespace(build=build)

    def usable(*devices):
        platform = SimpleNamespace(get_devices=lambda: list(devices))
        monkeypatch.setattr(cl, "get_platforms", lambda: [platform])
        return opencl._native_devices.__wrapped__()

    monkeypatch.setattr(cl, "Context", list)
    monkeypatch.setattr(cl, "Program", program)
    return usable


def test_a_pocl_that_cannot_compile_is_passed_over(usable_among):
    assert usable_among(SIMULATOR, OLD_POCL, NEW_POCL) == [NEW_POCL, SIMULATOR]


@pytest.mark.parametrize("others", [[], [SIMULATOR]])
def test_with_no_other_device_the_error_gives_the_fix(usable_among, others):
    with pytest.raises(DeviceUnavailable, match=r"older than the CPU.*apt install pocl-opencl-icd"):
        usable_among(OLD_POCL, *others)


def test_opencl_on_the_cpu_counts_its_last_level_cache():
    device = registry.open_device(registry.resolve("opencl"))
    if device.info.is_gpu:
        pytest.skip("OpenCL runs on a GPU here")
    assert device.cache_bytes >= registry.host().cache_bytes


def test_a_package_is_named_once_whatever_its_build(monkeypatch):
    installed = {"cupy": ["cupy-cuda13x"], "cuda": ["cuda-bindings", "cuda-core"]}
    monkeypatch.setattr(packages, "_distributions", lambda: installed)
    assert list(map(packages.shown, ["cupy-cuda13x", "cuda-core"])) == ["cupy", "cuda-core"]


def test_imports_are_read_as_python_reads_them():
    source = b"""import a.b, c as d; from . import e
from f.g import (h,
    i)
"import j"
k = pytest.importorskip("l.m")
def n(): import o, cupy
"""
    assert packages._imported_by(source) == {"a", "c", "f", "l", "o"}
