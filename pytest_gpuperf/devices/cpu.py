"""The CPU, through NumPy."""

import platform
import re
import subprocess
import sys
import tracemalloc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from ..units import count
from .base import Device, DeviceInfo, Job

# Of what a call leaves behind, arrays count, and Python's own blocks only if they are so large.
# The rest is modules and compiled code, which depend on what ran before.
_BUFFER_BYTES, _BUFFER_BESIDE_IMPORTS_BYTES = 2**20, 2**24


@cache
def cpu_name() -> str:
    """The model and its core count: one cloud CPU model comes in many sizes."""
    model = platform.processor() or platform.machine()
    if sys.platform == "darwin":
        model = subprocess.getoutput("sysctl -n machdep.cpu.brand_string")
    elif sys.platform == "linux":
        model = model_in(Path("/proc/cpuinfo").read_text()) or model
    return f"{' '.join(model.split())} ({count(psutil.cpu_count() or 1, 'core')})"


def model_in(cpuinfo: str) -> str:
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.+)", cpuinfo, re.MULTILINE))
    name: str = fields.get("model name", "")
    # A virtual machine may give several generations one name with no number, such as "AMD EPYC".
    if "cpu family" in fields and not re.search(r"\d", name.partition("@")[0]):
        return f"{name} family {fields['cpu family']} model {fields['model']}"
    return name


class CpuDevice(Device):
    backend = "cpu"

    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        return [DeviceInfo(cls.backend, 0, cpu_name(), is_gpu=False)]

    def put(self, array: NDArray[Any]) -> NDArray[Any]:
        return np.array(array, order="C")

    def synchronize(self) -> None:
        """NumPy returns when its work is done."""

    @property
    def cache_bytes(self) -> int:
        sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        kibibytes = [int(size.read_text().strip().removesuffix("K")) for size in sizes]
        return 1024 * max(kibibytes) if kibibytes else super().cache_bytes

    def copy_job(self, nbytes: int) -> Job:
        source, target = np.ones(nbytes // 4, "float32"), np.empty(nbytes // 4, "float32")
        # Arithmetic, because a large memcpy bypasses the cache that this must also evict.
        return lambda: np.negative(source, out=target)

    def compute_job(self) -> tuple[Job, float]:
        matrix = np.ones((768, 768), "float32")
        return lambda: matrix @ matrix, 2 * 768**3

    @contextmanager
    def peak_memory(self) -> Iterator[list[int]]:
        peak: list[int] = []
        if tracemalloc.is_tracing():  # someone else's trace is not ours to reset
            yield peak
            return
        modules = len(sys.modules)
        tracemalloc.start()
        try:
            yield peak
            peak.append(tracemalloc.get_traced_memory()[1])
            least = _BUFFER_BYTES if len(sys.modules) == modules else _BUFFER_BESIDE_IMPORTS_BYTES
            blocks = tracemalloc.take_snapshot().traces
            peak.append(sum(block.size for block in blocks if block.domain or block.size >= least))
        finally:
            tracemalloc.stop()


class Host(CpuDevice):
    """Stands in for the device of a test that takes none."""

    backend = "host"
