"""The kernels in whatever a test gives to `gpu_kernel`."""

import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..devices.base import import_vendor
from ..errors import GpuperfError
from ..formats.files import read_text, refuse_lfs_pointer
from ..inputs import built
from . import amd, names, occupancy, toolkit, triton
from .resources import Kernel

_USUAL_ARCH = "sm_90"
_MOST_SOURCE_BYTES = 64 * 2**20
_KINDS = (
    "CUDA source as text, a Path to a .cu, .ptx, .cubin or library, a cupy.RawKernel or "
    "RawModule, a Triton function with arguments=, or what its launch or warmup() returns"
)


def kernels_of(
    given: Any,
    archs: Sequence[str],
    options: Sequence[str],
    arguments: Mapping[str, Any] | None,
    home: Path,
) -> list[Kernel]:
    """With no `archs`, source is compiled for the usual one. Paths start at `home`."""
    for arch in archs:
        (amd.wave_size if arch.startswith("gfx") else occupancy.capability)(arch)
    if triton.is_function(given):
        if options or not isinstance(arguments, Mapping):
            raise GpuperfError(
                "gpu_kernel takes a Triton function's arguments and options by name, as in "
                "arguments={'x': torch.empty(1024), 'BLOCK': 256, 'num_warps': 8}"
            )
        return _each(archs, lambda arch: triton.of_function(given, arch, arguments))
    if arguments is not None:
        raise GpuperfError("gpu_kernel takes arguments= only with a @triton.jit function")
    if triton.is_compiled(given):
        return _for(archs, triton.of_compiled(given), "this Triton kernel")
    if any(arch.startswith("gfx") for arch in archs):
        raise GpuperfError("for AMD's GPUs, gpu_kernel reads only Triton's kernels")
    is_file_name = isinstance(given, str) and re.fullmatch(r"[^\n;{]+\.\w+", given)
    if isinstance(given, os.PathLike) or is_file_name:
        return _of_file(built.use(home / given), archs, options)
    if isinstance(given, str):
        own = [*options, f"-I{home}"]
        return _each(archs, lambda arch: toolkit.from_source(given, "kernel.cu", arch, own))
    if type(given).__name__ in ("RawKernel", "RawModule"):
        return _of_cupy(given, archs, options)
    raise GpuperfError(f"gpu_kernel takes {_KINDS}. It got a {type(given).__name__}")


def _each(archs: Sequence[str], compile_for: Callable[[str], list[Kernel]]) -> list[Kernel]:
    return [kernel for arch in archs or [_USUAL_ARCH] for kernel in compile_for(arch)]


def _of_file(path: Path, archs: Sequence[str], options: Sequence[str]) -> list[Kernel]:
    refuse_lfs_pointer(path)
    if path.suffix not in (".cu", ".cuh", ".ptx"):
        return _for(archs, toolkit.from_built(path), path.name)
    if path.suffix != ".ptx":
        with suppress(GpuperfError):  # NVRTC is several times as quick, but refuses host code
            source, own = read_text(path, _MOST_SOURCE_BYTES), [*options, f"-I{path.parent}"]
            return _each(archs, lambda arch: toolkit.from_source(source, path.name, arch, own))
    return _each(archs, lambda arch: toolkit.from_file(path, arch, options))


def _for(archs: Sequence[str], kernels: list[Kernel], name: str) -> list[Kernel]:
    """Those of a built file. With no `archs`: the usual one if it has that, or else all."""
    held = {_family(kernel.arch) for kernel in kernels}
    wanted = set(map(_family, archs)) or held & {_USUAL_ARCH} or held
    if absent := wanted - held:
        raise GpuperfError(
            f"{name} has no code for {min(absent)}, only for {', '.join(sorted(held))}. "
            "Name one of those in arch="
        )
    return [kernel for kernel in kernels if _family(kernel.arch) in wanted]


def _family(arch: str) -> str:
    return arch.rstrip("af") if arch.startswith("sm_") else arch


def _of_cupy(raw: Any, archs: Sequence[str], options: Sequence[str]) -> list[Kernel]:
    if raw.code is None:
        kernels = _of_file(built.use(Path(raw.file_path)), archs, options)
    else:
        kernels = _each(archs, lambda arch: _as_cupy_compiles(raw, arch, options))
    return [each for each in kernels if not hasattr(raw, "name") or names.is_called(each, raw.name)]


def _as_cupy_compiles(raw: Any, arch: str, options: Sequence[str]) -> list[Kernel]:
    headers = Path(import_vendor("cupy", "cupy").__file__).with_name("_core") / "include"
    own = [*raw.options, *options, f"-I{headers}", "-ftz=true"]
    if raw.backend == "nvcc":
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "kernel.cu")).write_text(raw.code, encoding="utf-8")
            return toolkit.from_file(path, arch, own)
    if not {"-default-device", "--device-as-default-execution-space"} & set(own):
        own.append("-default-device")
    # A module's kernel shows its templates only to pickle.
    is_one = hasattr(raw, "name")
    templates = raw.__getstate__()["name_expressions"] if is_one else raw.name_expressions
    return toolkit.from_source(raw.code, "kernel.cu", arch, own, templates or ())
