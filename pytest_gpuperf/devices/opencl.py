"""OpenCL devices, through PyOpenCL."""

import gc
import sys
import warnings
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..arrays.convert import require_array
from ..errors import DeviceUnavailable
from .base import Device, DeviceInfo, Events, Job, import_vendor
from .cpu import CpuDevice

SOURCE = """
kernel void spin(global float *out, ulong steps) {
    float x = out[0];
    for (ulong i = 0; i < steps; i++) x = x * 0.5f + 1.0f;
    out[0] = x;
}

kernel void copy(global const float16 *source, global float16 *target) {
    target[get_global_id(0)] = source[get_global_id(0)];
}

kernel void multiply_add(global float16 *out, float factor) {
    float16 a = out[get_global_id(0)], b = a + 1, c = a + 2, d = a + 3;
    float16 e = a + 4, f = a + 5, g = a + 6, h = a + 7;
    for (int i = 0; i < 256; i++) {
        a = a * factor + 1; b = b * factor + 1; c = c * factor + 1; d = d * factor + 1;
        e = e * factor + 1; f = f * factor + 1; g = g * factor + 1; h = h * factor + 1;
    }
    out[get_global_id(0)] = a + b + c + d + e + f + g + h;
}
"""
_FLOPS_PER_ITEM = 2 * 16 * 8 * 256


def _cl() -> Any:
    return import_vendor("pyopencl", "pyopencl (with no GPU: 'pyopencl[pocl]')")


@cache
def _native_devices() -> list[Any]:
    cl = _cl()
    devices = []
    with suppress(cl.Error):
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                devices += platform.get_devices()
    usable = sorted(filter(_compiles, devices), key=_is_simulator)
    # A simulator must not become the first device because the real one was dropped.
    if len(usable) < len(devices) and all(map(_is_simulator, usable)):
        raise DeviceUnavailable(
            "this PoCL is older than the CPU, and cannot compile for it. Install a newer one: "
            "apt install pocl-opencl-icd, or conda-forge's pocl"
        )
    return usable


def _is_simulator(device: Any) -> bool:
    return "Oclgrind" in device.name


@cache
def _compiles(device: Any) -> bool:
    """PoCL calls a CPU that it does not know "generic", a target that older ones then refuse."""
    if not device.version.endswith("-generic"):
        return True
    cl = _cl()
    with suppress(cl.Error):
        cl.Program(cl.Context([device]), "kernel void nothing() {}").build(cache_dir=False)
        return True
    return False


def _bus_id(device: Any) -> str | None:
    with suppress(_cl().Error, AttributeError):
        domain, bus, slot = device.pci_domain_id_nv, device.pci_bus_id_nv, device.pci_slot_id_nv
        return f"{domain:04x}:{bus:02x}:{slot >> 3:02x}.{slot & 7}"
    with suppress(_cl().Error, AttributeError):
        place = device.topology_amd
        return f"0000:{place.bus & 0xFF:02x}:{place.device:02x}.{place.function}"
    return None


class _Tag:
    """Lives exactly as long as its queue, which cannot be weakly referenced itself."""

    def __init__(self, queue: Any) -> None:
        self.queue, queue._gpuperf_tag = queue, self


class _Queues:
    """Every command queue of the process: OpenCL has no call that waits for them all."""

    def __init__(self) -> None:
        self._tags: list[weakref.ref[_Tag]] = []
        self._references = 0

    def refresh(self) -> None:
        kind = _cl().CommandQueue
        # Each instance refers to its class, so the count tells when a search is needed.
        if sys.getrefcount(kind) != self._references or not all(tag() for tag in self._tags):
            self._tags = [weakref.ref(_Tag(o)) for o in gc.get_referrers(kind) if type(o) is kind]
            self._references = sys.getrefcount(kind)

    def __iter__(self) -> Iterator[Any]:
        return (tag.queue for ref in self._tags if (tag := ref()))


_queues = _Queues()


class OpenCLDevice(Device):
    backend = "opencl"
    libraries = ("pyopencl",)

    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        if not _native_devices():
            raise DeviceUnavailable(
                "no OpenCL device. Install your GPU's driver, or: pip install 'pyopencl[pocl]'"
            )
        cpu = _cl().device_type.CPU
        return [
            DeviceInfo(cls.backend, index, found.name.strip(), not found.type & cpu, _bus_id(found))
            for index, found in enumerate(_native_devices())
        ]

    @classmethod
    def in_use(cls) -> list[Self]:
        if not sys.modules.get("pyopencl"):
            return []
        _queues.refresh()
        if used := {queue.device for queue in _queues}:
            with suppress(DeviceUnavailable):
                return [cls(i) for i in cls.discover() if _native_devices()[i.index] in used]
        return []

    @property
    def native(self) -> Any:
        return _native_devices()[self.info.index]

    @cached_property
    def context(self) -> Any:
        return _cl().Context([self.native])

    @cached_property
    def queue(self) -> Any:
        with_times = _cl().command_queue_properties.PROFILING_ENABLE
        queue = _cl().CommandQueue(self.context, properties=with_times)
        _queues.refresh()
        return queue

    def put(self, array: NDArray[Any]) -> Any:
        require_array(array)
        return import_module("pyopencl.array").to_device(self.queue, np.asarray(array, order="C"))

    def synchronize(self) -> None:
        for queue in _queues:
            queue.finish()

    def finish(self, result: object) -> None:
        for event in _events_in(result):  # its queue may have been made and dropped in the call
            event.wait()
        self.synchronize()

    @cached_property
    def events(self) -> Events:
        return _OpenCLEvents(self.queue, self._kernel("spin"), self.put(np.zeros(1, "float32")))

    def environment(self) -> dict[str, str]:
        platform = self.native.platform.name
        return {"OpenCL": f"{platform} {self.native.driver_version}".strip()}

    @property
    def cache_bytes(self) -> int:
        # Many drivers report an inner level of the cache here, not the last.
        reported = int(self.native.global_mem_cache_size)
        last_level = super().cache_bytes if self.info.is_gpu else CpuDevice(self.info).cache_bytes
        return max(reported, last_level)

    def copy_job(self, nbytes: int) -> Job:
        items = min(nbytes, self.native.max_mem_alloc_size) // 64
        source, target = (self.put(np.ones((items, 16), "float32")) for _ in range(2))
        kernel = self._kernel("copy")
        return lambda: kernel(self.queue, (items,), None, source.data, target.data)

    def compute_job(self) -> tuple[Job, float]:
        items = 4096 * self.native.max_compute_units
        out, kernel = self.put(np.zeros((items, 16), "float32")), self._kernel("multiply_add")
        factor = np.float32(0.01)
        return lambda: kernel(self.queue, (items,), None, out.data, factor), items * _FLOPS_PER_ITEM

    @cached_property
    def _program(self) -> Any:
        # Some drivers log every build, which would fail a test that makes warnings errors.
        with warnings.catch_warnings(action="ignore", category=_cl().CompilerWarning):
            return _cl().Program(self.context, SOURCE).build(["-w"])

    def _kernel(self, name: str) -> Any:
        return _cl().Kernel(self._program, name)


def _events_in(result: object) -> list[Any]:
    parts = result if isinstance(result, list | tuple) else [result]
    event = sys.modules["pyopencl"].Event
    return list(parts) if parts and all(isinstance(part, event) for part in parts) else []


class _OpenCLEvents(Events):
    def __init__(self, queue: Any, spin: Any, scratch: Any) -> None:
        self._cl, self._queue, self._spin, self._scratch = _cl(), queue, spin, scratch
        self._markers_work = self._check_markers()

    def _check_markers(self) -> bool:
        """Some drivers give markers no time, or a time out of order with the kernels."""
        with suppress(self._cl.Error):
            start = self._cl.enqueue_marker(self._queue)
            kernel = self._launch(1000)
            end = self._cl.enqueue_marker(self._queue)
            self._queue.finish()
            times = [start.profile.end, kernel.profile.start, kernel.profile.end, end.profile.end]
            return bool(times[0] > 0 and times == sorted(times))
        return False

    def _launch(self, steps: int) -> Any:
        return self._spin(self._queue, (1,), (1,), self._scratch.data, np.uint64(steps))

    def mark(self) -> Any:
        return self._cl.enqueue_marker(self._queue) if self._markers_work else self._launch(0)

    def reached(self, mark: Any) -> bool:
        return bool(mark.command_execution_status == self._cl.command_execution_status.COMPLETE)

    def seconds(self, start: Any, end: Any) -> float:
        end.wait()
        return float(end.profile.end - start.profile.end) * 1e-9

    def spin(self, steps: int) -> None:
        self._launch(steps)
        self._queue.flush()

    def spin_elsewhere(self, steps: int) -> Job:
        other = self._cl.CommandQueue(self._queue.context)
        arguments = (1,), (1,), self._scratch.data, np.uint64(steps)
        return lambda: (self._spin(other, *arguments), other.flush())[1]

    def kernel_seconds(self, result: object) -> float | None:
        events = _events_in(result)
        if not events or any(event.command_queue != self._queue for event in events):
            return None
        nanoseconds = max(e.profile.end for e in events) - min(e.profile.start for e in events)
        return float(nanoseconds) * 1e-9
