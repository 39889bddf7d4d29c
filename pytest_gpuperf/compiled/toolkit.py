"""NVIDIA's compilers and cuobjdump, and what they report of each kernel. None needs a GPU."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from subprocess import PIPE, STDOUT, CompletedProcess, run
from typing import Any

from ..devices.base import import_vendor
from ..errors import GpuperfError
from ..reports.text import printable_lines
from . import occupancy

EXTRA = "'pytest-gpuperf[compiler]'"
_FINDER, _LOG_LINES = "cuda.pathfinder", 40


@dataclass(frozen=True)
class Kernel:
    symbol: str
    arch: str
    compiler: str
    registers: int
    shared_bytes: int
    # A thread's stack, which its spills are part of.
    local_bytes: int
    # Stores and loads together. A built file does not tell, and neither of its barriers.
    spilled_bytes: int | None = None
    barriers: int = 1


def from_source(
    source: str, file: str, arch: str, options: Sequence[str], templates: Sequence[str] = ()
) -> list[Kernel]:
    """With NVRTC, which takes device code alone. `templates` are instantiated."""
    nvrtc, finder = (import_vendor(name, EXTRA) for name in ("cuda.bindings.nvrtc", _FINDER))
    try:
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), file.encode(), 0, [], [])
    except RuntimeError:
        raise GpuperfError(f"NVRTC is not installed. Install it: pip install {EXTRA}") from None
    headers = filter(None, map(finder.find_nvidia_header_directory, ("cudart", "cccl")))
    words = [f"-arch={arch}", "--ptxas-options=-v", *options, *(f"-I{path}" for path in headers)]
    try:
        for template in templates:
            nvrtc.nvrtcAddNameExpression(program, template.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(words), [w.encode() for w in words])
        log = _read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        text = log.decode(errors="replace").rstrip("\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise _does_not_compile(file, arch, text)
        return _in_log(text, arch, _read(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN))
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _read(program: object, size_of: Any, fill: Any) -> bytes:
    content = bytes(size_of(program)[1])
    fill(program, content)
    return content


def from_file(path: Path, arch: str, options: Sequence[str]) -> list[Kernel]:
    """With ptxas for PTX, and otherwise with nvcc, which also takes host code."""
    tool, *flags = ["ptxas", "-v"] if path.suffix == ".ptx" else ["nvcc", "-cubin", "-Xptxas=-v"]
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "out.cubin")
        done = _run(tool, *flags, f"-arch={arch}", *options, path, "-o", cubin)
        if done.returncode:
            raise _does_not_compile(path.name, arch, done.stdout)
        return _in_log(done.stdout, arch, cubin.read_bytes())


def _does_not_compile(file: str, arch: str, log: str) -> GpuperfError:
    lines = printable_lines(log.strip()).splitlines()
    first = next((line for line in lines if re.search("error|fatal", line)), "")
    shown = [*lines[:_LOG_LINES], *["..."] * (len(lines) > _LOG_LINES)]
    return GpuperfError("\n".join([f"{file} does not compile for {arch}: {first}", *shown]))


def _in_log(log: str, arch: str, cubin: bytes) -> list[Kernel]:
    found = []
    for part in log.split("Compiling entry function '")[1:]:
        own = part.partition("Compile time")[0]  # the functions that it calls come after that
        stack = _number(r"(\d+) bytes cumulative stack", own), _number(r"(\d+) bytes stack", own)
        kernel = Kernel(
            symbol=part.partition("'")[0],
            arch=arch,
            compiler=_compiler_of(cubin),
            registers=_number(r"Used (\d+) registers", own),
            shared_bytes=_number(r"(\d+) bytes smem", own),
            local_bytes=max(stack),
            spilled_bytes=sum(map(int, re.findall(r"(\d+) bytes spill", part))),
            barriers=_number(r"used (\d+) barriers", own),
        )
        found.append(kernel)
    return found


def _number(pattern: str, text: str) -> int:
    return int(match[1]) if (match := re.search(pattern, text)) else 0


def _compiler_of(cubin: bytes) -> str:
    match = re.search(rb"Cuda compilation tools, release [\d.]+, V([\d.]+)", cubin)
    return match[1].decode() if match else "unknown"


def from_built(path: Path) -> list[Kernel]:
    """Of a cubin, an object, a library or a program, for every architecture that it holds."""
    with tempfile.TemporaryDirectory() as folder:
        done = _run("cuobjdump", "--extract-elf=all", path, cwd=folder)
        if done.returncode or not (cubins := sorted(Path(folder).glob("*.cubin"))):
            raise GpuperfError(
                f"{path.name} holds no compiled kernel. Build it for a real architecture, such as "
                f"sm_90, or name its source. {printable_lines(done.stdout.strip())}"
            )
        return [kernel for cubin in cubins for kernel in _in_cubin(cubin)]


def _in_cubin(cubin: Path) -> list[Kernel]:
    usage = _run("cuobjdump", "-res-usage", cubin).stdout
    arch, compiler = cubin.suffixes[-2].removeprefix("."), _compiler_of(cubin.read_bytes())
    # From sm_90 on, its figure includes the driver's share of the shared memory.
    reserved = occupancy.RESERVED_BYTES if _number(r"(\d+)", arch) >= 90 else 0
    return [
        Kernel(
            symbol,
            arch,
            compiler,
            registers=_number(r"REG:(\d+)", line),
            shared_bytes=max(_number(r"SHARED:(\d+)", line) - reserved, 0),
            local_bytes=_number(r"STACK:(\d+)", line) + _number(r"LOCAL:(\d+)", line),
        )
        for symbol, line in re.findall(r"Function (\S+):\n(.*)", usage)
        if "CONSTANT[0]" in line  # that bank holds a kernel's arguments; other functions have none
    ]


@cache
def program(name: str) -> str:
    if path := import_vendor(_FINDER, EXTRA).find_nvidia_binary_utility(name):
        return str(path)
    raise GpuperfError(f"{name} is not installed. Install it: pip install {EXTRA}")


def _run(name: str, *args: object, cwd: str | None = None) -> CompletedProcess[str]:
    command = [program(name), *map(str, args)]
    return run(command, cwd=cwd, stdout=PIPE, stderr=STDOUT, text=True, errors="replace")
