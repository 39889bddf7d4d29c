"""The peak memory of a call: from the allocators that did its work, or not at all."""

import ctypes
import gc
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..devices.torch import cpu_peak_memory, start_blas
from . import usage
from .stopwatch import Lap, MemoryStage, Stopwatch

# They allocate where we cannot watch.
_OPAQUE = {"jax", "jaxlib", "onnxruntime", "pycuda", "pyopencl", "tensorflow", "tinygrad", "warp"}
# Compiled code may call malloc itself, which only the size of the process shows. A first call
# also loads libraries, and can take any amount if it imports or compiles.
_UNEXPLAINED_BYTES, _UNEXPLAINED_AT_FIRST_BYTES = 4 * 2**20, 64 * 2**20
_COMPILERS = {"numba", "taichi", "torch._dynamo", "triton"}
# By allocator: the peak, and what was still held at the end. See `Device.peak_memory`.
Readings = dict[object, list[int]]


class MemoryWatch:
    """Its observers wrap a timer's early calls, which may keep a workspace, and its later ones."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._early: list[Readings] = []
        self._later: list[Readings] = []
        self._is_hidden = False

    def observe(self, lap: Lap, stage: MemoryStage) -> Lap:
        lap.watches_memory = stage
        if stage:
            lap.observers.append(self._early_call if stage == "early" else self._later_call)
        return lap

    @contextmanager
    def _early_call(self, lap: Lap) -> Iterator[None]:
        for device in (self._stopwatch.device, *self._stopwatch.others):
            start_blas(device)
        with self._reading(with_torch="torch" in sys.modules) as (readings, resident):
            modules = len(sys.modules)
            yield
            may_compile = len(sys.modules) > modules or _COMPILERS & sys.modules.keys()
            gc.collect()
        self._early.append(readings)
        if not may_compile:
            self._is_hidden |= _is_unexplained(resident, readings, _UNEXPLAINED_AT_FIRST_BYTES)

    @contextmanager
    def _later_call(self, lap: Lap) -> Iterator[None]:
        # With a fixed number of calls, none has shown what it uses.
        used = self._stopwatch.libraries or usage.libraries_at_hand() - _OPAQUE
        with self._reading(with_torch="torch" in used) as (readings, resident):
            yield
        self._later.append(readings)
        self._is_hidden |= not all(readings.values()) or bool(used & {*_OPAQUE, usage.CUDA_GRAPH})
        self._is_hidden |= _is_unexplained(resident, readings, _UNEXPLAINED_BYTES)

    @contextmanager
    def _reading(self, *, with_torch: bool) -> Iterator[tuple[Readings, list[int]]]:
        subject, others = self._stopwatch.subject, self._stopwatch.others
        self._stopwatch.prepare()  # a cache's flush may still have to allocate its buffers
        # A test that chose the CPU has no work on a GPU, but one that chose nothing may have.
        candidates = [subject, *others] if subject.info.is_gpu or subject.backend == "host" else []
        gpus = {device for device in candidates if device.info.is_gpu}
        with ExitStack() as stack:
            readings: Readings = {gpu: stack.enter_context(gpu.peak_memory()) for gpu in gpus}
            resident = []
            if not subject.info.is_gpu:
                if with_torch:
                    readings["torch"] = stack.enter_context(cpu_peak_memory())
                resident = stack.enter_context(_resident_growth())
                readings[subject] = stack.enter_context(subject.peak_memory())
            yield readings, resident

    @property
    def kept_bytes(self) -> int | None:
        """What early calls left beyond what each call leaves, such as its result."""
        if self._is_hidden or not (self._early and self._later):
            return None
        kept = 0
        for allocator in self._later[0]:
            usual = max(_held(readings, allocator) for readings in self._later)
            kept += sum(max(_held(readings, allocator) - usual, 0) for readings in self._early)
        return kept

    @property
    def peak_bytes(self) -> int | None:
        if self._is_hidden or not self._later:
            return None
        return max(map(_peak, self._later)) + (self.kept_bytes or 0)


def _peak(readings: Readings) -> int:
    return sum(reading[0] for reading in readings.values() if reading)


def _held(readings: Readings, allocator: object) -> int:
    return max(sum(readings.get(allocator, [])[1:]), 0)


def _is_unexplained(resident: list[int], readings: Readings, margin: int) -> bool:
    # The heap reuses PyTorch's aligned blocks badly, and can grow by three times their peak.
    explained = 2 * _peak(readings) + 2 * sum(readings.get("torch", [])[:1])
    return bool(resident) and resident[0] > explained + margin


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
