import compileall
import os

import pytest

from .project import ROOT, Project

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def _compiled():
    """Test projects write no bytecode, and start hundreds of interpreters."""
    compileall.compile_dir(ROOT / "pytest_gpuperf", quiet=1)


@pytest.fixture
def project(tmp_path, _compiled):
    return Project(tmp_path)
