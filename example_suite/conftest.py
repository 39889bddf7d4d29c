from pathlib import Path

import pytest

from pytest_gpuperf import Device

from .portable import BACKENDS


@pytest.fixture
def kernel_device(gpu_device: Device) -> Device:
    """The run's device, if it can run kernels of our own."""
    if gpu_device.backend not in BACKENDS:
        pytest.skip(f"these kernels need CUDA or OpenCL, not {gpu_device.backend}")
    return gpu_device


@pytest.fixture(scope="session")
def scratch(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("models")
