"""JAX's devices. JAX exposes no stream, so they are timed on the host clock."""

import os
import sys
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..arrays.convert import leaves, require_array
from .base import Device, DeviceInfo, Job, import_vendor
from .cpu import cpu_name

# The name by which a profile knows the waiting from the work.
FENCE = "gpuperf_fence"


def _jax() -> Any:
    return import_vendor("jax", "jax (NVIDIA: 'jax[cuda13]')")


class JaxDevice(Device):
    backend = "jax"
    libraries = ("jax", "jaxlib")
    waits_by_work = True

    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        # By default JAX takes 75% of the card, which leaves none for a confirming process.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        return [
            DeviceInfo(cls.backend, index, cpu_name(), is_gpu=False)
            if device.platform == "cpu"
            else DeviceInfo(cls.backend, index, device.device_kind, is_gpu=True)
            for index, device in enumerate(_jax().local_devices())
        ]

    @classmethod
    def in_use(cls) -> list[Self]:
        # Asking JAX itself for its devices would start it up.
        bridge = sys.modules.get("jax._src.xla_bridge")
        is_started = bridge and bridge.backends_are_initialized()
        return list(map(cls, cls.discover())) if is_started else []

    @cached_property
    def native(self) -> Any:
        return _jax().local_devices()[self.info.index]

    def activated(self) -> AbstractContextManager[object]:
        manager: AbstractContextManager[object] = _jax().default_device(self.native)
        return manager

    def put(self, array: NDArray[Any]) -> Any:
        require_array(array)
        return _jax().device_put(np.array(array), self.native)

    @cached_property
    def _fence(self) -> Job:
        def gpuperf_fence(x: Any) -> Any:
            return x + 1

        step, operand = _jax().jit(gpuperf_fence), _jax().device_put(0, self.native)
        return lambda: step(operand).block_until_ready()

    def synchronize(self) -> None:
        """A device runs its work in order, so this also waits for results that no one kept."""
        self._fence()

    def finish(self, result: object) -> None:
        for array in leaves(result):  # beside GPUs, the CPU is none of JAX's listed devices
            if isinstance(array, sys.modules["jax"].Array) and not array.is_deleted():
                array.block_until_ready()
        self._fence()

    def copy_job(self, nbytes: int) -> Job:
        source = _jax().numpy.ones(nbytes // 4, "float32")
        return lambda: (-source).block_until_ready()

    def compute_job(self) -> tuple[Job, float]:
        side = 4096 if self.info.is_gpu else 768
        matrix = _jax().numpy.ones((side, side), "float32")
        # By default a GPU multiplies in TF32, whose peak is several times that of float32.
        product = partial(_jax().numpy.matmul, matrix, matrix, precision="highest")
        return lambda: product().block_until_ready(), 2 * side**3
