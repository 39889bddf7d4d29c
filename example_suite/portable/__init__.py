"""Compiles and launches one kernel source on either OpenCL or CUDA."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

BACKENDS = ("cuda", "opencl")
_PRELUDE = Path(__file__).with_name("prelude.h")
_NARROW = {bool: np.int32, int: np.int32, float: np.float32}

# Enqueues work. On OpenCL it returns the event, which gives the timer the kernel's own time.
Launch = Callable[..., Any]


def source(files: Sequence[Path], constants: Mapping[str, object]) -> str:
    defines = [f"#define {name.upper()} {value}" for name, value in constants.items()]
    return "\n".join([*defines, *(file.read_text() for file in (_PRELUDE, *files))])


def kernel(device: Any, code: str, name: str, groups: Sequence[int], threads: int) -> Launch:
    """A kernel with its grid. Python's numbers among its arguments become 32-bit ones."""
    if device.backend == "cuda":
        import cupy

        function = cupy.RawKernel(code, name)
        return lambda *arguments: function(tuple(groups), (threads,), _narrowed(arguments))

    import pyopencl as cl

    compiled = cl.Kernel(_opencl_program(device, code), name)
    group = (threads, 1, 1)[: len(groups)]
    grid = tuple(count * size for count, size in zip(groups, group, strict=True))

    def launch(*arguments: Any) -> Any:
        for number, value in enumerate(_narrowed(arguments)):
            compiled.set_arg(number, value if isinstance(value, np.generic) else value.data)
        return cl.enqueue_nd_range_kernel(device.queue, compiled, grid, group)

    return launch


def events(launched: list[Any]) -> list[Any] | None:
    """What a timed function returns for its launches. CUDA's have no event."""
    return launched if all(launched) else None


def _narrowed(arguments: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(_NARROW[type(a)](a) if type(a) in _NARROW else a for a in arguments)


@cache
def _opencl_program(device: Any, code: str) -> Any:
    import pyopencl as cl

    return cl.Program(device.context, code).build(["-w"])


def ceil_div(amount: int, size: int) -> int:
    return -(-amount // size)
