"""What the machine can tell of a device, and what disturbs it."""

from importlib.util import find_spec
from pathlib import Path

import psutil
from msgspec import structs

from ...devices import cgroup, machine, nvml
from ...devices.base import Device
from ...units import percent

_READINGS = {
    "memory_bytes": "memory",
    "load_percent": "load",
    "power_w": "power",
    "sm_clock_mhz": "clocks",
    "temperature_c": "temperature",
}


def telemetry(device: Device) -> str:
    if card := nvml.card_of(device.info):
        state = structs.asdict(card.read(0))
        return ", ".join(name for at, name in _READINGS.items() if state[at] is not None) or "none"
    return "none; an NVIDIA card needs nvidia-ml-py" if device.info.is_gpu else "none on a CPU"


def profiling(device: Device) -> str:
    if device.backend == "cuda":
        if find_spec("cupti"):
            return "kernels, copies and waits, through CUPTI; Python functions"
        return "Python functions only; kernels need the extra `cupti`"
    parts = {
        "opencl": "kernels, copies and waits",
        "torch": "kernels, copies and waits" if device.events else "operators",
        "jax": "kernels and copies" if device.info.is_gpu else "operations",
    }
    return "; ".join(filter(None, (parts.get(device.backend), "Python functions")))


def disturbances(device: Device, spec: str) -> list[str]:
    """Call it while this process rests."""
    found = []
    if (load := psutil.cpu_percent(interval=0.5) / 100) > 0.15:
        found.append(f"other jobs take {percent(load)} of the CPU")
    if card := nvml.card_of(device.info):
        if throttling := card.read(0).throttling:
            found.append(f"the GPU is throttled ({throttling})")
        if tenant := card.tenant_load():
            found.append(f"another process keeps the GPU {tenant}% busy")
        if card.is_exclusive():
            found.append("the GPU is in exclusive-process mode, which shuts fresh processes out")
    if (quota := cgroup.quota()) and quota.cores < (psutil.cpu_count() or 1):
        found.append(f"a container's quota allows only {quota.cores:g} of the cores' time")
    if "hypervisor" in _text("/proc/cpuinfo"):
        found.append("it is a virtual machine, whose neighbours no counter shows")
    governor = _text("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor").strip()
    if governor not in ("", "performance"):
        found.append(f"the CPU's speed varies, under the governor {governor}")
    if spec == "auto" and (warning := machine.passed_over()):
        found.append(warning)
    return found


def _text(name: str) -> str:
    return Path(name).read_text() if Path(name).exists() else ""
