"""A card's state, read through NVML. Any query may fail alone, and none changes a setting."""

import os
import time
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from ..model import Telemetry
from .base import DeviceInfo

# The software power cap (0x4) is left out: code that draws more power earns its own slowdown.
_THROTTLES = {
    0x08: "hardware slowdown",
    0x20: "thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
}
_EXCLUSIVE_PROCESS = 3
# NVML averages load over up to a second and reports it a second late, so our own lingers.
_OWN_LOAD_LINGERS_S = 2.5
# Whether another process is listed -> (the load that is still idle, seconds until the next look).
# An unlisted one may be in another container, or be only a desktop.
_TENANT_CHECKS = {True: (10, 5), False: (30, 30)}


@cache
def _nvml() -> Any:
    try:
        nvml = import_module("pynvml")
    except ImportError:
        return None
    with suppress(nvml.NVMLError):
        nvml.nvmlInit()
        return nvml
    return None


def _ask(query: str, *arguments: object) -> Any:
    """The answer, or None where this binding, driver or container cannot give one."""
    if function := getattr(_nvml(), f"nvml{query}", None):
        with suppress(_nvml().NVMLError):
            return function(*arguments)
    return None


def _ask_either(new: str, old: str, *arguments: object) -> Any:
    answer = _ask(new, *arguments)
    return _ask(old, *arguments) if answer is None else answer


def all_cards() -> list[DeviceInfo]:
    """Every NVIDIA card of the machine, whether or not CUDA is allowed to see it."""
    indices = range(_ask("DeviceGetCount") or 0)
    cards = (_info(_ask("DeviceGetHandleByIndex", index), index) for index in indices)
    return list(filter(None, cards))


def _info(handle: object, index: int) -> DeviceInfo | None:
    if not handle or not (name := _ask("DeviceGetName", handle)):
        return None
    pci = _ask("DeviceGetPciInfo", handle)
    bus_id = pci and f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0"
    uuid = _ask("DeviceGetUUID", handle)
    return DeviceInfo("nvml", index, name, True, bus_id, uuid and uuid.removeprefix("GPU-"))


def visible_card(index: int) -> DeviceInfo | None:
    """The card or MIG slice that CUDA numbers so, taking it to count them by their addresses."""
    cards = all_cards()
    every = ",".join(str(card.index) for card in cards)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", every).split(",")
    named = visible[index].strip() if index < len(visible) else ""
    if named.startswith("MIG-"):
        return _info(_ask("DeviceGetHandleByUUID", named), index)
    if named.startswith("GPU-"):  # the start of a UUID is enough
        return next((card for card in cards if f"GPU-{card.uuid}".startswith(named)), None)
    return next((card for card in cards if str(card.index) == named), None)


def free_bytes() -> list[int]:
    """Of each card that says."""
    indices = range(_ask("DeviceGetCount") or 0)
    handles = filter(None, (_ask("DeviceGetHandleByIndex", index) for index in indices))
    return [memory.free for handle in handles if (memory := _ask("DeviceGetMemoryInfo", handle))]


@cache
def card_of(info: DeviceInfo) -> "Card | None":
    """By PCI address or UUID: NVML's indices are not CUDA's."""
    handle = _ask("DeviceGetHandleByPciBusId", info.bus_id) if info.bus_id else None
    if handle is None and info.uuid:
        handle = _ask("DeviceGetHandleByUUID", f"GPU-{info.uuid}")
    if handle is None and info.is_gpu and not info.bus_id:  # JAX gives only a name
        alike = [card for card in all_cards() if card.gpu == info.gpu]
        handle = _ask("DeviceGetHandleByIndex", alike[0].index) if len(alike) == 1 else None
    return None if handle is None else Card(handle)


class Card:
    def __init__(self, handle: object) -> None:
        self._handle = handle
        self._tenant: int | None = None
        self._known_until = 0.0

    def environment(self) -> dict[str, str]:
        milliwatts = _ask("DeviceGetEnforcedPowerLimit", self._handle)
        found = {
            "driver": _ask("SystemGetDriverVersion"),
            "power limit": milliwatts and f"{milliwatts / 1000:.0f} W",
            "compute mode": self.is_exclusive() and "exclusive",
        }
        return {name: value for name, value in found.items() if value}

    def is_exclusive(self) -> bool:
        return bool(_ask("DeviceGetComputeMode", self._handle) == _EXCLUSIVE_PROCESS)

    def read(self, at_s: float) -> Telemetry:
        card, nvml = self._handle, _nvml()
        memory, load = _ask("DeviceGetMemoryInfo", card), _ask("DeviceGetUtilizationRates", card)
        milliwatts = _ask("DeviceGetPowerUsage", card)
        reasons = _ask_either(
            "DeviceGetCurrentClocksEventReasons", "DeviceGetCurrentClocksThrottleReasons", card
        )
        throttles = [name for bit, name in _THROTTLES.items() if (reasons or 0) & bit]
        return Telemetry(
            at_s=round(at_s, 4),
            memory_bytes=memory and memory.used,
            load_percent=load and load.gpu,
            power_w=milliwatts and milliwatts / 1000,
            sm_clock_mhz=_ask("DeviceGetClockInfo", card, nvml.NVML_CLOCK_SM),
            memory_clock_mhz=_ask("DeviceGetClockInfo", card, nvml.NVML_CLOCK_MEM),
            temperature_c=_ask_either(
                "DeviceGetTemperatureV", "DeviceGetTemperature", card, nvml.NVML_TEMPERATURE_GPU
            ),
            throttling=", ".join(throttles) or None,
        )

    def tenant_load(self) -> int | None:
        """The load of another process, if one keeps the card busy. Call it with nothing queued.

        A container's list of processes leaves out the others', and an idle neighbour does no harm.
        So the test is whether the load stays up while this process rests.
        """
        if time.monotonic() < self._known_until:
            return self._tenant
        processes = _ask("DeviceGetComputeRunningProcesses", self._handle)
        idle_percent, recheck_s = _TENANT_CHECKS[len(processes or []) > 1]
        deadline, self._tenant = time.monotonic() + _OWN_LOAD_LINGERS_S, None
        while (load := _ask("DeviceGetUtilizationRates", self._handle)) and load.gpu > idle_percent:
            if time.monotonic() > deadline:
                self._tenant, recheck_s = int(load.gpu), _TENANT_CHECKS[True][1]
                break
            time.sleep(0.02)
        self._known_until = time.monotonic() + recheck_s
        return self._tenant
