import compileall
import os
import signal

import pytest

from pytest_gpuperf.devices import registry
from pytest_gpuperf.inputs.corpus import Corpus
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing.timer import Mode, Timer

from .project import ROOT, Project

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A background job ignores Ctrl-C, and so would every process that a test sends it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def _compiled():
    """Test projects write no bytecode, and start hundreds of interpreters."""
    compileall.compile_dir(ROOT / "pytest_gpuperf", quiet=1)


@pytest.fixture
def project(tmp_path, _compiled):
    return Project(tmp_path)


class Clock:
    now = 0.0

    def spend(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(registry, "in_use", list)
    return Clock()


@pytest.fixture
def spend(clock):
    return clock.spend


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path)


@pytest.fixture
def timer(clock, corpus):
    """On a clock that the timed code moves."""
    mode = Mode(now=lambda: clock.now, rate_against_peak=False)
    return Timer(registry.host(), Settings(), mode, corpus=corpus)
