import pytest
from msgspec.structs import replace

from pytest_gpuperf.compiled import sass, sources
from pytest_gpuperf.compiled.kernels import Kernels

from .. import records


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


@pytest.fixture
def as_built(compiled, monkeypatch, uncounted):
    """The measurements of a file that holds these kernels."""

    def as_built(*kernels, **options):
        monkeypatch.setattr(sources, "kernels_of", lambda *_: list(kernels))
        return [replace(m, hardware=records.MACHINE) for m in compiled("", **options).values()]

    return as_built
