"""Compiles and launches one kernel source on either OpenCL or CUDA."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

BACKENDS = ("cuda", "opencl")
_PRELUDE = Path(__file__).with_name("prelude.h")

# Enqueues work. On OpenCL it returns the event, which gives the timer the kernel's own time.
Launch = Callable[[], Any]


def source(files: Sequence[Path], constants: Mapping[str, object]) -> str:
    defines = [f"#define {name.upper()} {value}" for name, value in constants.items()]
    return "\n".join([*defines, *(file.read_text() for file in (_PRELUDE, *files))])


def bind(
    device: Any, code: str, name: str, groups: Sequence[int], threads: int, *arguments: Any
) -> Launch:
    """A kernel with its grid and arguments. Python's numbers become 32-bit ones."""
    narrow = {bool: np.int32, int: np.int32, float: np.float32}
    values = tuple(narrow[type(a)](a) if type(a) in narrow else a for a in arguments)
    if device.backend == "cuda":
        import cupy

        function = cupy.RawKernel(code, name)
        return lambda: function(tuple(groups), (threads,), values)

    import pyopencl as cl

    kernel = cl.Kernel(_opencl_program(device, code), name)
    group = (threads, 1, 1)[: len(groups)]
    grid = tuple(count * size for count, size in zip(groups, group, strict=True))
    kernel.set_args(*(v if isinstance(v, np.generic) else v.data for v in values))

    def launch(_keep_alive: object = values) -> Any:
        return cl.enqueue_nd_range_kernel(device.queue, kernel, grid, group)

    return launch


@cache
def _opencl_program(device: Any, code: str) -> Any:
    import pyopencl as cl

    return cl.Program(device.context, code).build(["-w"])


def copy(device: Any, target: Any, origin: Any) -> None:
    if device.backend == "cuda":
        target[...] = origin
    else:
        import pyopencl as cl

        cl.enqueue_copy(device.queue, target.data, origin.data)


def ceil_div(amount: int, size: int) -> int:
    return -(-amount // size)
