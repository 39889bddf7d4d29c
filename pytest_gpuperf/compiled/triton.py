"""Triton's kernels: compiled as a launch would, with no GPU, or as a launch has returned them."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

from ..devices.base import import_vendor
from ..errors import GpuperfError
from . import amd, occupancy, toolkit
from .resources import Kernel

_EXTRA = "'pytest-gpuperf[triton]'"
_UNTOLD = " with ptxas unknown"


def is_function(given: object) -> bool:
    return hasattr(given, "warmup") and hasattr(given, "arg_names")


def of_function(function: Any, arch: str, arguments: Mapping[str, Any]) -> list[Kernel]:
    runtime = import_vendor("triton.runtime", _EXTRA)
    errors = import_vendor("triton.compiler.errors", _EXTRA)
    # The autotuner passes over a configuration that raises one of these.
    unusable = errors.CompileTimeAssertionFailure, runtime.errors.PTXASError
    found, failures = [], []
    with patch.object(runtime.driver, "_active", _absent_gpu(arch)), _needing_no_torch():
        for jitted, given, settings in _launches(function, dict(arguments), {}):
            if not isinstance(jitted, runtime.JITFunction):
                raise GpuperfError("Triton compiles nothing while TRITON_INTERPRET is set")
            try:
                compiled = jitted.warmup(grid=(1,), **{k: _as_tensor(v) for k, v in given.items()})
            except Exception as error:  # its front end, MLIR and ptxas each raise their own
                what = f"{jitted.__name__}{_configuration(settings)}"
                failures.append(toolkit.does_not_compile(what, arch, _log_of(error)))
                if not isinstance(error, unusable):
                    raise failures[-1] from None
            else:
                found.append(replace(_of_one(compiled, settings), arch=arch))
    if not found:
        raise failures[0] if failures else GpuperfError("early_config_prune kept no configuration")
    return found


def _needing_no_torch() -> AbstractContextManager[object]:
    """AMD's back end imports PyTorch to read any array's size, though it may not be installed."""
    if sys.modules.get("torch"):
        return nullcontext()

    def is_small(array: Any) -> bool:
        return hasattr(array, "ptr_range") and array.ptr_range() < 2**31

    backend = import_vendor("triton.backends.amd.compiler", _EXTRA).HIPBackend
    return patch.object(backend, "is_within_2gb", staticmethod(is_small), create=True)


def _absent_gpu(arch: str) -> object:
    """It answers what a launch asks its driver before it compiles."""
    kind = import_vendor("triton.backends.compiler", _EXTRA).GPUTarget
    if arch.startswith("gfx"):
        target = kind("hip", arch, amd.wave_size(arch))
    else:
        target = kind("cuda", occupancy.capability(arch), occupancy.WARP)
    return SimpleNamespace(
        get_current_target=lambda: target,
        # A function keeps its kernels by device, so these stay apart from a real one's.
        get_current_device=lambda: target,
        get_current_stream=lambda device: None,
    )


def _as_tensor(value: object) -> object:
    """Of a tensor, Triton looks only at its type, its alignment and its size."""
    if not isinstance(value, np.ndarray):
        return value
    return SimpleNamespace(
        dtype=value.dtype.name, data_ptr=lambda: value.ctypes.data, ptr_range=lambda: value.nbytes
    )


def _launches(
    function: Any, arguments: dict[str, Any], settings: dict[str, Any]
) -> Iterator[tuple[Any, dict[str, Any], dict[str, Any]]]:
    """The function under any autotuner and heuristics, its arguments, and those that are tuned."""
    if hasattr(function, "configs"):
        configs = function.configs
        if function.early_config_prune:
            configs = function.early_config_prune(configs, arguments, **arguments)
        for config in configs:
            tuned = config.all_kwargs()
            if both := ", ".join(sorted(tuned.keys() & arguments.keys())):
                raise GpuperfError(f"the autotuner sets {both}. Take that out of arguments=")
            if config.pre_hook:  # it may set the block of a tensor descriptor
                config.pre_hook(arguments | tuned)
            yield from _launches(function.fn, arguments | tuned, settings | tuned)
    elif hasattr(function, "values"):
        for name, heuristic in function.values.items():
            arguments = arguments | {name: heuristic(arguments)}
        yield from _launches(function.fn, arguments, settings)
    else:
        yield function, arguments, settings


def _log_of(error: BaseException) -> str:
    """The innermost cause comes first, since it says what is wrong."""
    cause = error
    while cause.__cause__:
        cause = cause.__cause__
    words = str(getattr(cause, "error_message", None) or cause).replace("dynamic_func()", "it is")
    return f"{type(cause).__name__}: {words}\n{error if hasattr(error, 'src') else ''}"


def is_compiled(given: object) -> bool:
    each = given if isinstance(given, list) and given else [given]
    return all(hasattr(kernel, "asm") for kernel in each)


def of_compiled(given: Any) -> list[Kernel]:
    """An autotuned kernel's `warmup()` gives a list."""
    if not isinstance(given, list):
        return [_of_one(given, {})]
    return [_of_one(compiled, _settings_of(compiled)) for compiled in given]


def _metadata(compiled: Any) -> Any:
    found = compiled.metadata
    return SimpleNamespace(**found) if isinstance(found, dict) else found  # as in Triton 2


def _settings_of(compiled: Any) -> dict[str, Any]:
    metadata, named = _metadata(compiled), {}
    for at, value in getattr(getattr(compiled, "src", None), "constants", {}).items():
        named[compiled.src.fn.arg_names[at[0]] if isinstance(at, tuple) else at] = value
    return named | {name: getattr(metadata, name, None) for name in ("num_warps", "num_stages")}


def _configuration(settings: Mapping[str, Any]) -> str:
    """Sorted, and with no default, so that only another configuration has another name."""
    shown = [
        f"{name}={getattr(value, '__name__', value)}"
        for name, value in sorted(settings.items())
        if value is not None and (name, value) != ("num_ctas", 1)
    ]
    return f"({','.join(shown)})" if shown else ""


def _of_one(compiled: Any, settings: Mapping[str, Any]) -> Kernel:
    metadata = _metadata(compiled)
    triton = f"Triton {getattr(metadata, 'triton_version', 2)}"
    if "amdgcn" in compiled.asm:
        assembly, arch = compiled.asm["amdgcn"], metadata.target.arch
        kernel = amd.kernel_in(assembly, arch, triton, metadata.shared, metadata.num_warps)
    else:
        (kernel,) = toolkit.from_cubin(compiled.asm["cubin"])
        kernel = replace(
            kernel,
            compiler=f"{triton} with ptxas {kernel.compiler}".removesuffix(_UNTOLD),
            # All its shared memory is dynamic, which a cubin does not show.
            shared_bytes=kernel.shared_bytes + metadata.shared,
            most_threads=metadata.num_warps * occupancy.WARP,
            tensor_columns=getattr(metadata, "tmem_size", None) or 0,
        )
    return replace(kernel, configuration=_configuration(settings))
