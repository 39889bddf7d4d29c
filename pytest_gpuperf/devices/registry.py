"""From a spec such as `cuda:1` to a device."""

import gc
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points

from ..errors import DeviceUnavailable, GpuperfError
from .base import Device, DeviceInfo
from .cpu import CpuDevice, Host
from .cuda import CudaDevice
from .jax import JaxDevice
from .opencl import OpenCLDevice
from .torch import TorchDevice

ENTRY_POINT_GROUP = "pytest_gpuperf.devices"
_BUILT_IN: list[type[Device]] = [CudaDevice, OpenCLDevice, TorchDevice, JaxDevice, CpuDevice]
# Frameworks change what `put` returns and take seconds to import, so they must be asked for.
_NEVER_AUTO = ("torch", "jax")


@cache
def backends() -> dict[str, type[Device]]:
    registered = {point.name: point.load() for point in entry_points(group=ENTRY_POINT_GROUP)}
    return {backend.backend: backend for backend in _BUILT_IN} | registered


def discover(backend: str) -> list[DeviceInfo]:
    if backend not in backends():
        raise GpuperfError(f"unknown back end {backend!r}. Known: auto, {', '.join(backends())}")
    found = _discovered(backend)
    if isinstance(found, str):
        raise DeviceUnavailable(found)
    return found


@cache
def _discovered(backend: str) -> list[DeviceInfo] | str:
    try:
        return backends()[backend].discover() or "no device found"
    except DeviceUnavailable as error:
        return str(error)


def is_usable(backend: str) -> bool:
    is_found = backend in backends() and isinstance(_discovered(backend), list)
    return is_found or backend == Host.backend


def resolve(spec: str, slot: int = 0) -> DeviceInfo:
    """Where a spec leaves the choice among like GPUs open, `slot` spreads workers over them."""
    backend, _, wanted = spec.partition(":")
    if spec == "auto":
        return _automatic(slot)
    try:
        found = discover(backend)
    except DeviceUnavailable as error:
        raise DeviceUnavailable(f"{backend} is not available: {error}") from None
    matching = [info for info in found if info.spec == spec] or [
        info
        for info in found
        if not wanted
        or info.spec.startswith(f"{spec}:")
        or (not wanted.isdecimal() and wanted.lower() in info.name.lower())
    ]
    if not matching:
        present = ", ".join(f"{info.spec} ({info.name})" for info in found)
        raise DeviceUnavailable(f"there is no device {spec!r}. Present: {present}")
    return _spread(matching, slot)


def _spread(devices: list[DeviceInfo], slot: int) -> DeviceInfo:
    best = next((info for info in devices if info.is_gpu), devices[0])
    alike = [info for info in devices if info.name == best.name]  # one baseline must fit them all
    return alike[slot % len(alike)]


def _automatic(slot: int) -> DeviceInfo:
    fallbacks = []
    for backend in backends():
        if backend not in _NEVER_AUTO:
            with suppress(DeviceUnavailable):
                found = _spread(discover(backend), slot)
                if found.is_gpu:
                    return found
                fallbacks.append(found)
    return fallbacks[0]


@cache
def open_device(info: DeviceInfo) -> Device:
    return backends()[info.backend](info)


@cache
def host() -> Device:
    return Host(Host.discover()[0])


def in_use() -> list[Device]:
    """The devices that this process may have work on, through any library."""
    return [open_device(found.info) for kind in backends().values() for found in kind.in_use()]


def release_memory() -> None:
    """Give each GPU's cached memory back, before another process needs it."""
    if gpus := [device for device in in_use() if device.info.is_gpu]:
        gc.collect()
        for device in gpus:
            device.release_memory()
