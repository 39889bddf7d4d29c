"""NVIDIA GPUs, through CuPy."""

import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..arrays.convert import require_array
from ..errors import DeviceUnavailable
from . import cuda_driver
from .base import Device, DeviceInfo, Events, Job, import_vendor

SOURCE = """
extern "C" __global__ void spin(long long cycles) {
    const long long start = clock64();
    while (clock64() - start < cycles) {}
}

extern "C" __global__ void multiply_add(float *out, float factor) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    float a = out[i], b = a + 1, c = a + 2, d = a + 3;
    #pragma unroll 64
    for (int step = 0; step < 4096; step++) {
        a = a * factor + 1; b = b * factor + 1; c = c * factor + 1; d = d * factor + 1;
    }
    out[i] = a + b + c + d;
}
"""
_FLOPS_PER_THREAD = 2 * 4 * 4096


def _cupy() -> Any:
    return import_vendor("cupy", "'cupy-cuda13x[ctk]' nvidia-ml-py (CUDA 12: cupy-cuda12x)")


class CudaDevice(Device):
    backend = "cuda"
    libraries = ("cupy",)

    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        if not cuda_driver.is_installed():  # CuPy would take a second to import, and then say so
            raise DeviceUnavailable("no NVIDIA driver. Install one.")
        cuda = _cupy().cuda
        try:
            return [cls._describe(index) for index in range(cuda.runtime.getDeviceCount())]
        except RuntimeError as error:
            raise DeviceUnavailable(
                f"{error}. Check CUDA_VISIBLE_DEVICES, and that the driver suits CuPy's CUDA."
            ) from None

    @classmethod
    def _describe(cls, index: int) -> DeviceInfo:
        cuda = _cupy().cuda
        properties = cuda.runtime.getDeviceProperties(index)
        # CuPy reads the UUID as a C string: it stops at a zero byte, or runs on past the end.
        raw = properties.get("uuid", b"")[:16]
        known_as = str(uuid.UUID(bytes=raw)) if len(raw) == 16 else None
        name, bus_id = properties["name"].decode(), cuda.Device(index).pci_bus_id
        return DeviceInfo(cls.backend, index, name, True, bus_id, known_as)

    @classmethod
    def in_use(cls) -> list[Self]:
        if sys.modules.get("cupy"):
            with suppress(RuntimeError):  # imported, but with no GPU to use
                runtime = _cupy().cuda.runtime
                started = filter(cuda_driver.is_started, range(runtime.getDeviceCount()))
                cards = dict.fromkeys([runtime.getDevice(), *started])
                return [cls(cls._describe(index)) for index in cards]
        return []

    @cached_property
    def native(self) -> Any:
        return _cupy().cuda.Device(self.info.index)

    @cached_property
    def stream(self) -> Any:
        """A real stream, which other libraries can be given. It keeps order with the default."""
        self.native.use()
        return _cupy().cuda.Stream()

    @contextmanager
    def activated(self) -> Iterator[None]:
        # Not `with`: going back to card 0 afterwards would make a context there.
        self.native.use()
        with self.stream:
            yield

    def put(self, array: NDArray[Any]) -> Any:
        require_array(array)
        with self.activated():
            return _cupy().array(array, order="C")

    def synchronize(self) -> None:
        self.native.synchronize()

    def release_memory(self) -> None:
        with self.native:  # the pool frees only the current card's blocks
            _cupy().get_default_memory_pool().free_all_blocks()

    @cached_property
    def events(self) -> Events:
        return _CudaEvents(self.stream)

    def environment(self) -> dict[str, str]:
        version = _cupy().cuda.runtime.runtimeGetVersion()
        return {"CUDA runtime": f"{version // 1000}.{version % 1000 // 10}"}

    @cached_property
    def _properties(self) -> Any:
        return _cupy().cuda.runtime.getDeviceProperties(self.info.index)

    @property
    def cache_bytes(self) -> int:
        return int(self._properties["l2CacheSize"])

    def copy_job(self, nbytes: int) -> Job:
        cupy = _cupy()
        source, target = cupy.ones(nbytes // 4, "float32"), cupy.empty(nbytes // 4, "float32")
        return lambda: cupy.copyto(target, source)

    def compute_job(self) -> tuple[Job, float]:
        blocks, threads = 64 * self._properties["multiProcessorCount"], 256
        arguments = (_cupy().zeros(blocks * threads, "float32"), np.float32(0.01))
        kernel = _cupy().RawKernel(SOURCE, "multiply_add")
        flops = blocks * threads * _FLOPS_PER_THREAD
        return lambda: kernel((blocks,), (threads,), arguments), flops

    @contextmanager
    def peak_memory(self) -> Iterator[list[int]]:
        """Of CuPy's pool, which keeps no peak of its own."""
        cuda, held = _cupy().cuda, [0]

        class Watcher(cuda.MemoryHook):  # type: ignore[misc, name-defined]
            name = "pytest-gpuperf"

            def malloc_postprocess(self, *, mem_size: int, mem_ptr: int, **_: int) -> None:
                held.append(held[-1] + (mem_size if mem_ptr else 0))

            def free_postprocess(self, *, mem_size: int, **_: int) -> None:
                held.append(held[-1] - mem_size)

        peak: list[int] = []
        with Watcher():
            yield peak
            # No other allocator, such as RMM's or the asynchronous pool, calls the hooks.
            if isinstance(getattr(cuda.get_allocator(), "__self__", None), cuda.MemoryPool):
                peak += [max(held), held[-1]]


class _CudaEvents(Events):
    def __init__(self, stream: Any) -> None:
        self._cuda, self._stream = _cupy().cuda, stream
        self._spin = _cupy().RawKernel(SOURCE, "spin")

    def mark(self) -> Any:
        event = self._cuda.Event()
        event.record(self._stream)
        return event

    def reached(self, mark: Any) -> bool:
        return bool(mark.done)

    def seconds(self, start: Any, end: Any) -> float:
        end.synchronize()
        return float(self._cuda.get_elapsed_time(start, end)) * 1e-3

    def spin(self, steps: int) -> None:
        with self._stream:
            self._spin((1,), (1,), (np.int64(steps),))

    def spin_elsewhere(self, steps: int) -> Job:
        other = copy(self)
        other._stream = self._cuda.Stream(non_blocking=True)
        return lambda: other.spin(steps)
