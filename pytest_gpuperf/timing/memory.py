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
from .stopwatch import Lap, Stopwatch

# They allocate where we cannot watch.
_OPAQUE = {"jax", "jaxlib", "onnxruntime", "pycuda", "pyopencl", "tensorflow", "tinygrad", "warp"}
# Compiled code may call malloc itself, which only the size of the process shows. A first call
# also starts libraries, and can keep any amount if it imports or compiles.
_UNEXPLAINED_BYTES, _UNEXPLAINED_AT_FIRST_BYTES = 4 * 2**20, 16 * 2**20
_COMPILERS = {"numba", "taichi"}
# The first of the later calls may still meet a new set of inputs, and keep a buffer for it.
_SETTLING_CALLS = 3
# By allocator: the peak, and what was still held at the end. See `Device.peak_memory`.
Readings = dict[object, list[int]]


class MemoryWatch:
    """Its observers wrap a timer's early calls, which may keep a workspace, and its later ones."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._early: list[Readings] = []
        self._later: list[Readings] = []
        self._is_hidden = self._hid_a_workspace = False
        self._settled_bytes = 0

    def observe(self, lap: Lap) -> None:
        if stage := lap.watches_memory:
            lap.observers.append(self._early_call if stage == "early" else self._later_call)

    @contextmanager
    def _early_call(self, lap: Lap) -> Iterator[None]:
        for device in (self._stopwatch.device, *self._stopwatch.others):
            start_blas(device)
        gc.collect()  # or freeing older garbage would cancel what the call keeps
        with self._reading(with_torch="torch" in sys.modules) as (readings, _):
            modules, before = len(sys.modules), _heap_bytes()
            yield
            may_compile = len(sys.modules) > modules or _COMPILERS & sys.modules.keys()
            gc.collect()
            growth = _heap_bytes() - before
        self._early.append(readings)
        if not may_compile:
            self._hid_a_workspace |= growth > _explained(readings) + _UNEXPLAINED_AT_FIRST_BYTES

    @contextmanager
    def _later_call(self, lap: Lap) -> Iterator[None]:
        # With a fixed number of calls, none has shown what it uses.
        used = self._stopwatch.libraries or usage.libraries_at_hand() - _OPAQUE
        used_torch = any(any(early.get("torch", ())) for early in self._early)
        self._is_hidden |= self._keeps_growing()
        with self._reading(with_torch="torch" in used or used_torch) as (readings, resident):
            yield
        self._later.append(readings)
        self._is_hidden |= not all(readings.values()) or bool(used & {*_OPAQUE, usage.CUDA_GRAPH})
        self._is_hidden |= sum(resident) > _explained(readings) + _UNEXPLAINED_BYTES
        # Starting a GPU's driver takes much of the host's memory, which is not the figure.
        self._is_hidden |= self._hid_a_workspace and not self._stopwatch.subject.info.is_gpu

    def _keeps_growing(self) -> bool:
        """Results are freed between calls, but a pool is not, and its final size is unknown."""
        if len(self._later) == _SETTLING_CALLS:
            self._settled_bytes = _heap_bytes()
        held = [sum(_held(r, allocator) for allocator in r) for r in self._later[_SETTLING_CALLS:]]
        # The heap may hold on to the block of one result.
        most = self._settled_bytes + min(held, default=0) + _UNEXPLAINED_BYTES
        if sum(held) <= _UNEXPLAINED_BYTES or _heap_bytes() <= most:
            return False
        gc.collect()
        return _heap_bytes() > most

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
        if self._is_hidden or not (self._early and self._later):
            return None
        return sum(map(self._kept_by, self._early + self._later))

    def _kept_by(self, call: Readings) -> int:
        """What it left beyond what each call leaves, such as its result."""
        settled = self._later[_SETTLING_CALLS:] or self._later
        usual = {allocator: max(_held(r, allocator) for r in settled) for allocator in call}
        return sum(max(_held(call, allocator) - usual[allocator], 0) for allocator in call)

    @property
    def peak_bytes(self) -> int | None:
        if self._is_hidden or not self._later:
            return None
        if not (kept := self.kept_bytes):
            return max(map(_peak, self._later))
        return max(_peak(call) - self._kept_by(call) for call in self._later) + kept


def _peak(readings: Readings) -> int:
    return sum(reading[0] for reading in readings.values() if reading)


def _held(readings: Readings, allocator: object) -> int:
    return max(sum(readings.get(allocator, [])[1:]), 0)


def _explained(readings: Readings) -> int:
    # The heap reuses PyTorch's aligned blocks badly, and can grow by three times their peak.
    return 2 * _peak(readings) + 2 * sum(readings.get("torch", [])[:1])


def _status_bytes(field: str) -> int:
    with suppress(OSError):
        status = Path("/proc/self/status").read_text(errors="replace")
        if found := re.search(rf"{field}:\s*(\d+)", status):
            return 1024 * int(found[1])
    return 0


def _heap_bytes() -> int:
    """What is resident and in use, apart from files such as libraries."""
    with suppress(OSError, AttributeError, TypeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
    return _status_bytes("RssAnon") + _status_bytes("RssShmem")


@contextmanager
def _resident_growth() -> Iterator[list[int]]:
    growth: list[int] = []
    before = None
    _heap_bytes()  # trims it, or the call would reuse what earlier ones left resident
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from the present
        before = _status_bytes("VmHWM")
    yield growth
    if before is not None:
        growth.append(_status_bytes("VmHWM") - before)
