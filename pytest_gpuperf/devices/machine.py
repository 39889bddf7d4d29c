"""The machine around a device: its identity, its software, and what a test must lock."""

import platform
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from ..records import Hardware
from . import nvml, registry
from .base import Device, DeviceInfo
from .cpu import cpu_name

_GPU_LIBRARIES = ("cupy", "torch", "jax", "onnxruntime")


@cache
def _nvidia_cards() -> list[DeviceInfo]:
    return nvml.all_cards()


def hardware(info: DeviceInfo) -> Hardware:
    return Hardware(info.gpu, cpu_name())


@cache
def default_hardware(spec: str) -> Hardware:
    """This machine, for tests that used no GPU: they belong in its GPU's baseline all the same."""
    candidates = [registry.resolve(spec), registry.resolve("auto"), *_nvidia_cards()]
    return hardware(next((info for info in candidates if info.is_gpu), candidates[0]))


@cache
def environment(device: Device) -> dict[str, str]:
    card = nvml.card_of(device.info)
    found = {"python": platform.python_version(), **device.environment()}
    if card:
        found |= card.environment()
        for package in ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13"):
            with suppress(PackageNotFoundError):
                found["cuDNN"] = version(package)
    return found


def locks(info: DeviceInfo | None) -> list[str]:
    """A test that names no device, or no particular card, may be using any of them."""
    if info and (info.bus_id or not info.is_gpu):
        return [info.lock]
    may_use_gpu = any(name in sys.modules for name in _GPU_LIBRARIES)
    cards = [card.lock for card in _nvidia_cards()] if may_use_gpu else []
    return [info.lock if info else "cpu", *cards]
