"""The machine around a device: its identity, its software, and what a test must lock."""

import os
import platform
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from ..model import Hardware
from . import cgroup, nvml, registry
from .base import Device, DeviceInfo
from .cpu import cpu_name

_DRIVER_FILES = {"/dev/nvidiactl": "an NVIDIA card", "/dev/kfd": "an AMD card"}
_GPU_LIBRARIES = ("cupy", "torch", "jax", "onnxruntime")
_nvidia_cards = cache(nvml.all_cards)


def hardware(info: DeviceInfo) -> Hardware:
    return Hardware(info.gpu, cpu_name())


def card_of_a_program(info: DeviceInfo, index: int) -> DeviceInfo:
    """The test's own GPU, or else the card that CUDA gives that number. With neither, `info`."""
    return info if info.is_gpu else nvml.visible_card(index) or info


@cache
def default_hardware(spec: str) -> Hardware:
    """This machine, for tests that used no GPU: they belong in its GPU's baseline all the same."""
    candidates = [registry.resolve(spec), registry.resolve("auto"), *_nvidia_cards()]
    return hardware(next((info for info in candidates if info.is_gpu), candidates[0]))


def passed_over() -> str:
    """A warning if `auto` chooses the CPU on a machine that has a card."""
    if registry.resolve("auto").is_gpu:
        return ""
    names = [card.name for card in _nvidia_cards()]
    names += [name for file, name in _DRIVER_FILES.items() if os.path.exists(file)]
    if not names:
        return ""
    return (
        f"`auto` passed over {names[0]}, and chose the CPU. `gpuperf devices` says why; "
        "if the CPU is meant, name it with --gpuperf-device."
    )


@cache
def environment(device: Device) -> dict[str, str]:
    card = nvml.card_of(device.info)
    found = {"python": platform.python_version(), **device.environment()}
    if quota := cgroup.quota():
        found["CPU quota"] = f"{quota.cores:g} cores"
    if card:
        found |= card.environment()
        for package in ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13"):
            with suppress(PackageNotFoundError):
                found["cuDNN"] = version(package)
    return found


def locks(info: DeviceInfo | None, *, runs_program: bool = False) -> list[str]:
    """A test that names no device, or no particular card, may be using any of them."""
    if info and (info.bus_id or not info.is_gpu):
        return [info.lock]
    may_use_gpu = runs_program or any(name in sys.modules for name in _GPU_LIBRARIES)
    cards = [card.lock for card in _nvidia_cards()] if may_use_gpu else []
    return [info.lock if info else "cpu", *cards]
