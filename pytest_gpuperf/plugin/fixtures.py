"""The fixtures. Each imports what it needs only when a test asks for it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import pytest

__all__ = [
    "gpu_corpus",
    "gpu_device",
    "gpu_kernel",
    "gpu_metric",
    "gpu_model",
    "gpu_program",
    "gpu_script",
    "gpu_session_device",
    "gpu_timer",
]

if TYPE_CHECKING:
    from ..devices.base import Device
    from ..inputs.corpus import Corpus
    from ..onnx.model import Model
    from ..timing.timer import Timer
    from .state import FixtureState


def _state(request: pytest.FixtureRequest) -> FixtureState:
    from .state import state_of

    return state_of(request.node)


@pytest.fixture
def gpu_device(request: pytest.FixtureRequest) -> Iterator[Device]:
    """The device to run on: `.put()`, `.get()`, `.synchronize()` and its native objects."""
    device = _state(request).open_device()
    with device.activated():
        yield device


@pytest.fixture(scope="session")
def gpu_session_device(request: pytest.FixtureRequest) -> Device:
    """The run's device, for module and session fixtures. Their tests are timed on it."""
    from ..devices import registry
    from . import options

    runner = request.config.pluginmanager.get_plugin("gpuperf-runner")
    spec = options.value(request.config, "device")
    return registry.open_device(registry.resolve(spec, runner.slot if runner else 0))


@pytest.fixture
def gpu_corpus(request: pytest.FixtureRequest) -> Corpus:
    """Repeatable, fingerprinted inputs: `.random()`, `.files()` and `.track()`."""
    return _state(request).corpus


@pytest.fixture
def gpu_timer(request: pytest.FixtureRequest) -> Timer:
    """Times `gpu_timer(fn)`, or each `with lap:` of `gpu_timer.laps()`. Needs --gpuperf."""
    return _timer(request)


def _timer(request: pytest.FixtureRequest) -> Timer:
    from .keys import takes_device

    if takes_device(request.node):
        request.getfixturevalue("gpu_device")
    return _state(request).timer


@pytest.fixture
def gpu_metric(request: pytest.FixtureRequest) -> Iterator[Callable[..., None]]:
    """Gates a figure of the test's own: `gpu_metric("accuracy", 0.93, better="higher")`."""
    from ..timing.contention import Contention
    from ..timing.figures import Metrics

    timer = _timer(request)
    with closing(Contention(timer.mode.run_pid)) as contention:
        if timer.mode.measuring:
            contention.start()
        yield Metrics(timer, contention)


@pytest.fixture
def gpu_model(request: pytest.FixtureRequest, gpu_device: Device) -> Callable[..., Model]:
    """Loads an ONNX model on the test's device: `gpu_model(path).time(inputs)`."""
    return _state(request).load_model


@pytest.fixture
def gpu_kernel(request: pytest.FixtureRequest) -> Callable[..., None]:
    """Gates what the compiler made of a kernel, with no GPU: `gpu_kernel(Path("k.cu"))`."""
    from ..compiled.kernels import Kernels

    return Kernels(_timer(request), request.path.parent)


@pytest.fixture
def gpu_program(request: pytest.FixtureRequest) -> Callable[..., None]:
    """Gates each benchmark of a Google Benchmark or nvbench program: `gpu_program("bench")`."""
    from ..compiled.programs import Programs

    return Programs(_timer(request), request.path.parent)


@pytest.fixture
def gpu_script(request: pytest.FixtureRequest) -> Callable[..., None]:
    """Gates each `do_bench` of a Python script, unedited: `gpu_script("bench.py", "--fast")`."""
    from ..scripts.fixture import Scripts

    scripts = _state(request).scripts = Scripts(_timer(request), request.path.parent)
    return scripts
