"""The kernels in whatever a test gives to `gpu_kernel`, by their names."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..devices.base import import_vendor
from ..errors import GpuperfError
from ..formats.files import read_text, refuse_lfs_pointer
from ..inputs import built
from . import occupancy, toolkit
from .toolkit import Kernel

_USUAL_ARCH = "sm_90"
_MOST_SOURCE_BYTES = 64 * 2**20
_KINDS = (
    "CUDA source as text, a Path to a .cu, .ptx, .cubin or library, a cupy.RawKernel or "
    "RawModule, or a compiled Triton kernel, as its launch or warmup() returns it"
)


def kernels_of(
    given: Any, archs: Sequence[str], options: Sequence[str], home: Path
) -> list[Kernel]:
    """With no `archs`, source is compiled for the usual one. Paths start at `home`."""
    is_file_name = isinstance(given, str) and re.fullmatch(r"[^\n;{]+\.\w+", given)
    if isinstance(given, os.PathLike) or is_file_name:
        return _of_file(built.use(home / given), archs, options)
    if isinstance(given, str):
        return _compiled(given, "kernel.cu", archs, [*options, f"-I{home}"])
    if hasattr(given, "asm") and "cubin" in given.asm:
        return _of_triton(given, archs)
    if type(given).__name__ in ("RawKernel", "RawModule"):
        return _of_cupy(given, archs, options)
    raise GpuperfError(f"gpu_kernel takes {_KINDS}. It got a {type(given).__name__}")


def _compiled(
    source: str, file: str, archs: Sequence[str], options: Sequence[str], more: Sequence[str] = ()
) -> list[Kernel]:
    each = (toolkit.from_source(source, file, a, options, more) for a in archs or [_USUAL_ARCH])
    return [kernel for kernels in each for kernel in kernels]


def _of_file(path: Path, archs: Sequence[str], options: Sequence[str]) -> list[Kernel]:
    refuse_lfs_pointer(path)
    if path.suffix in (".cu", ".cuh"):
        try:
            source = read_text(path, _MOST_SOURCE_BYTES)
            return _compiled(source, path.name, archs, [*options, f"-I{path.parent}"])
        except GpuperfError:  # NVRTC is several times as quick, but refuses host code
            options = ["-x", "cu", *options]
    elif path.suffix != ".ptx":
        return _for(archs, toolkit.from_built(path), path.name)
    each = (toolkit.from_file(path, arch, options) for arch in archs or [_USUAL_ARCH])
    return [kernel for kernels in each for kernel in kernels]


def _for(archs: Sequence[str], kernels: list[Kernel], name: str) -> list[Kernel]:
    """Those of a built file. With no `archs`: the usual one if it has that, or else all."""
    held = {kernel.arch.rstrip("af") for kernel in kernels}
    wanted = {arch.rstrip("af") for arch in archs} or held & {_USUAL_ARCH} or held
    if absent := wanted - held:
        raise GpuperfError(
            f"{name} has no code for {min(absent)}, only for {', '.join(sorted(held))}. "
            "Name one of those in arch="
        )
    return [kernel for kernel in kernels if kernel.arch.rstrip("af") in wanted]


def _of_triton(compiled: Any, archs: Sequence[str]) -> list[Kernel]:
    with tempfile.TemporaryDirectory() as folder:
        (cubin := Path(folder, "triton.cubin")).write_bytes(compiled.asm["cubin"])
        kernels = _for(archs, toolkit.from_built(cubin), "this Triton kernel")
    # All its shared memory is dynamic, which a cubin does not show.
    return [replace(k, shared_bytes=k.shared_bytes + compiled.metadata.shared) for k in kernels]


def threads_of(given: Any) -> int | None:
    """A Triton kernel is compiled for one size of block."""
    return given.metadata.num_warps * occupancy.WARP if hasattr(given, "asm") else None


def _of_cupy(raw: Any, archs: Sequence[str], options: Sequence[str]) -> list[Kernel]:
    if raw.code is None:
        kernels = _of_file(built.use(Path(raw.file_path)), archs, options)
    else:
        headers = Path(import_vendor("cupy", "cupy").__file__).with_name("_core") / "include"
        own = [*raw.options, *options, f"-I{headers}", "-ftz=true"]  # as CuPy compiles it
        templates = getattr(raw, "name_expressions", None) or ()
        kernels = _compiled(raw.code, "kernel.cu", archs, own, templates)
    if not hasattr(raw, "name"):
        return kernels
    return [k for k in kernels if raw.name in (k.symbol, _without_arguments(_demangled(k.symbol)))]


def names_of(kernels: Sequence[Kernel]) -> dict[str, str]:
    """By symbol. Only overloads keep their arguments, so that a new argument is no new kernel."""
    whole = {kernel.symbol: _demangled(kernel.symbol) for kernel in kernels}
    overloads = Counter(map(_without_arguments, set(whole.values())))
    return {
        symbol: name if overloads[_without_arguments(name)] > 1 else _without_arguments(name)
        for symbol, name in whole.items()
    }


def _demangled(symbol: str) -> str:
    cxxfilt = import_vendor("cxxfilt", toolkit.EXTRA)
    # Separate compilation puts a digest of the file's path in front of a static kernel's symbol.
    symbol = re.sub(r"^__nv_static_.*?_(?=_Z)", "", symbol)
    try:
        name = str(cxxfilt.demangle(symbol))
    except cxxfilt.InvalidName:
        return symbol
    return name.removeprefix("void ").replace("(anonymous namespace)::", "")


def _without_arguments(name: str) -> str:
    depth = 0
    for at in reversed(range(len(name)) if name.endswith(")") else ()):
        depth += (name[at] == ")") - (name[at] == "(")
        if depth == 0:
            return name[:at]
    return name
