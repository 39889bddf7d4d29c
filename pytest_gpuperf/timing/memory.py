"""The peak memory of a call: from the allocators that did its work, or not at all."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..devices.base import Device
from ..devices.torch import cpu_peak_memory

# They allocate where we cannot watch.
_OPAQUE = {"jax", "jaxlib", "onnxruntime", "pycuda", "pyopencl", "tensorflow", "tinygrad", "warp"}
_UNEXPLAINED_BYTES = 4 * 2**20


@contextmanager
def peak(subject: Device, others: list[Device], libraries: set[str]) -> Iterator[list[int]]:
    """On exit the list holds the figure, if it is known."""
    total: list[int] = []
    # A test that chose the CPU has no work on a GPU, but one that chose nothing may have.
    candidates = [subject, *others] if subject.info.is_gpu or subject.backend == "host" else []
    gpus = {device for device in candidates if device.info.is_gpu}
    with ExitStack() as stack:
        resident, parts = [], [stack.enter_context(gpu.peak_memory()) for gpu in gpus]
        if not subject.info.is_gpu:
            parts += [stack.enter_context(cpu_peak_memory())] if "torch" in libraries else []
            resident = stack.enter_context(_resident_growth())
            parts.append(stack.enter_context(subject.peak_memory()))
        yield total
    if all(parts) and not libraries & _OPAQUE:
        known = sum(part[0] for part in parts)
        # Compiled code may call malloc itself, which only the size of the process shows.
        if not resident or resident[0] <= 2 * known + _UNEXPLAINED_BYTES:
            total.append(known)


@contextmanager
def _resident_growth() -> Iterator[list[int]]:
    def highest_bytes() -> int:
        found = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text(errors="replace"))
        return 1024 * int(found[1]) if found else 0

    growth: list[int] = []
    before = None
    with suppress(OSError, AttributeError, TypeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse what earlier ones left resident
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from the present
        before = highest_bytes()
    yield growth
    if before is not None:
        growth.append(highest_bytes() - before)
