"""PyTorch's devices. On CUDA and ROCm this also covers Triton, which runs on its streams."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..arrays.convert import is_narrow, require_array
from .base import Device, DeviceInfo, Events, Job, import_vendor
from .cpu import CpuDevice, cpu_name
from .spying import after_each_call


def _torch() -> Any:
    return import_vendor("torch", "torch")


@dataclass(frozen=True)
class _TorchInfo(DeviceInfo):
    place: str = "cpu"

    @property
    def spec(self) -> str:
        return f"torch:{self.place}"


def _cuda_info(index: int) -> DeviceInfo:
    card = _torch().cuda.get_device_properties(index)
    bus_id = None
    if hasattr(card, "pci_bus_id"):
        bus_id = f"{card.pci_domain_id:04x}:{card.pci_bus_id:02x}:{card.pci_device_id:02x}.0"
    known_as = str(card.uuid) if hasattr(card, "uuid") else None
    return _TorchInfo("torch", index, card.name, True, bus_id, known_as, f"cuda:{index}")


def _other_gpus() -> list[DeviceInfo]:
    torch = _torch()
    if torch.backends.mps.is_available():
        return [_TorchInfo("torch", 0, f"{cpu_name()} GPU", True, place="mps")]
    return [
        _TorchInfo("torch", index, torch.xpu.get_device_name(index), True, place=f"xpu:{index}")
        for index in range(torch.xpu.device_count())
    ]


class TorchDevice(Device):
    backend = "torch"
    libraries = ("torch",)

    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        self.native = _torch().device(info.spec.removeprefix("torch:"))
        self._is_cuda = self.native.type == "cuda"

    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        cuda = _torch().cuda
        gpus = [_cuda_info(i) for i in range(cuda.device_count() if cuda.is_available() else 0)]
        gpus = gpus or _other_gpus()
        return [*gpus, _TorchInfo("torch", len(gpus), cpu_name(), is_gpu=False)]

    @classmethod
    def in_use(cls) -> list[Self]:
        if not sys.modules.get("torch"):
            return []
        cuda = _torch().cuda
        if not cuda.is_initialized():
            return [cls(info) for info in _other_gpus()]
        try:
            used = [index for index in range(cuda.device_count()) if cuda.memory_reserved(index)]
        except RuntimeError:  # a pluggable allocator, such as RMM's, keeps no statistics
            used = [cuda.current_device()]
        return [cls(_cuda_info(index)) for index in used]

    @property
    def stream(self) -> Any:
        return _torch().cuda.current_stream(self.native) if self._is_cuda else None

    def activated(self) -> AbstractContextManager[object]:
        return _torch().cuda.device(self.native) if self._is_cuda else nullcontext()

    def put(self, array: NDArray[Any]) -> Any:
        require_array(array)
        torch, host = _torch(), np.array(array, order="C")
        if is_narrow(host.dtype.name):
            bits = torch.from_numpy(host.view(f"int{8 * host.itemsize}"))
            return bits.view(getattr(torch, host.dtype.name)).to(self.native)
        return torch.from_numpy(host).to(self.native)

    def synchronize(self) -> None:
        if self.native.type == "mps":
            _torch().mps.synchronize()
        elif self.info.is_gpu:
            getattr(_torch(), self.native.type).synchronize(self.native)

    def release_memory(self) -> None:
        if self.info.is_gpu:
            getattr(_torch(), self.native.type).empty_cache()

    @cached_property
    def events(self) -> Events | None:
        return _TorchEvents() if self._is_cuda else None

    def environment(self) -> dict[str, str]:
        if not self._is_cuda:
            return {}
        torch = _torch()
        found = {"torch CUDA": str(torch.version.cuda or torch.version.hip)}
        with suppress(RuntimeError):  # a mismatched cuDNN matters only to tests that use it
            found["torch cuDNN"] = str(torch.backends.cudnn.version())
        return found

    @property
    def cache_bytes(self) -> int:
        if not self._is_cuda:
            return super().cache_bytes
        if _torch().version.hip:  # AMD reports its L2, which is not the last level
            return 256 * 2**20
        return int(_torch().cuda.get_device_properties(self.native).L2_cache_size)

    def copy_job(self, nbytes: int) -> Job:
        source, target = (_torch().ones(nbytes // 4, device=self.native) for _ in range(2))
        return lambda: _torch().neg(source, out=target)

    def compute_job(self) -> tuple[Job, float]:
        side = 4096 if self.info.is_gpu else 768
        matrix = _torch().ones(side, side, device=self.native)
        return lambda: matrix @ matrix, 2 * side**3

    def peak_memory(self) -> AbstractContextManager[list[int]]:
        if not self.info.is_gpu:  # `cpu_peak_memory` adds its tensors
            return CpuDevice(self.info).peak_memory()
        return self._cuda_peak_memory() if self._is_cuda else super().peak_memory()

    @contextmanager
    def _cuda_peak_memory(self) -> Iterator[list[int]]:
        cuda, peak = _torch().cuda, list[int]()
        try:
            cuda.reset_peak_memory_stats(self.native)
            before = cuda.memory_allocated(self.native)
        except RuntimeError:  # a pluggable allocator
            yield peak
            return
        with after_each_call(cuda.CUDAGraph, "replay", (replayed := list[object]()).append):
            yield peak
        # The allocator hears nothing of a graph's replay, and nothing at all with its cache off.
        if not replayed and cuda.memory_reserved(self.native):
            peak.append(cuda.max_memory_allocated(self.native) - before)
            peak.append(cuda.memory_allocated(self.native) - before)


@cache
def start_blas(card: Device) -> None:
    """cuBLAS keeps a workspace for each thread, which would count against the first test alone."""
    if not (isinstance(card, TorchDevice) and card.native.type == "cuda"):
        return
    torch = _torch()
    with suppress(RuntimeError, AssertionError), torch.inference_mode(False), torch.enable_grad():
        x = torch.ones(8, 8, device=card.native, requires_grad=True)
        torch.nn.functional.linear(x, x, x[0]).sum().backward()


class _TorchEvents(Events):
    def __init__(self) -> None:
        self._cuda = _torch().cuda

    def mark(self) -> Any:
        event = self._cuda.Event(enable_timing=True)
        event.record()
        return event

    def reached(self, mark: Any) -> bool:
        return bool(mark.query())

    def seconds(self, start: Any, end: Any) -> float:
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e-3

    def spin(self, steps: int) -> None:
        self._cuda._sleep(steps)

    def spin_elsewhere(self, steps: int) -> Job:
        other = self._cuda.Stream()

        def job() -> None:
            with self._cuda.stream(other):
                self.spin(steps)

        return job


@contextmanager
def cpu_peak_memory() -> Iterator[list[int]]:
    """PyTorch's CPU allocator keeps no peak, but tells the profiler of every change."""
    torch, peak = _torch(), list[int]()
    if torch.autograd._profiler_enabled():  # someone else's profile is not ours to end
        yield peak
        return
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        yield peak
    changes = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    changes.sort(key=lambda event: event.start_ns())
    # It also tells of freeing a block that an earlier profile saw, which makes no room in this one.
    held = list(accumulate(changes, lambda held, event: max(held + event.nbytes(), 0), initial=0))
    peak += [max(held), held[-1]]
