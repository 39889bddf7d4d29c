import os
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


@pytest.fixture
def onnx_device(gpu_device: Device) -> None:
    """Skips where the installed ONNX Runtime cannot use the run's device."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    providers = pytest.importorskip("onnxruntime").get_available_providers()
    has_cuda = gpu_device.backend == "cuda" and "CUDAExecutionProvider" in providers
    if gpu_device.info.is_gpu and not has_cuda:
        pytest.skip(f"ONNX Runtime needs the onnx-gpu extra and CUDA to use {gpu_device.name}")


@pytest.fixture(scope="session")
def scratch(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("models")
