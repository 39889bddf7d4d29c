"""NVIDIA's compilers and cuobjdump, and what they report of each kernel. None needs a GPU."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ..devices.base import import_vendor
from ..errors import GpuperfError
from ..reports.text import printable_lines
from . import occupancy
from .resources import Kernel

EXTRA = "'pytest-gpuperf[compiler]'"
_FINDER, _LOG_LINES = "cuda.pathfinder", 40
# Where an ELF file says what kind it is, and what it says if it has yet to be linked.
_ELF_TYPE, _RELOCATABLE = 16, 1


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
    # Beside a driver, NVRTC answers from a cache, and its log then lacks all that ptxas says.
    if nvrtc.nvrtcVersion()[1:] >= (12, 9) and not {"--no-cache", "-no-cache"} & set(words):
        words.append("--no-cache")
    try:
        for template in templates:
            nvrtc.nvrtcAddNameExpression(program, template.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(words), [w.encode() for w in words])
        log = _read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        text = log.decode(errors="replace").rstrip("\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise does_not_compile(file, arch, text)
        return _in_log(text, arch, _read(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN))
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _read(program: object, size_of: Any, fill: Any) -> bytes:
    content = bytes(size_of(program)[1])
    fill(program, content)
    return content


def from_file(path: Path, arch: str, options: Sequence[str]) -> list[Kernel]:
    """With ptxas for PTX, and otherwise with nvcc, which also takes host code."""
    command = "ptxas -v" if path.suffix == ".ptx" else "nvcc -x cu -cubin -Xptxas=-v"
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "out.cubin")
        done = run(*command.split(), f"-arch={arch}", *options, path, "-o", cubin)
        if done.returncode:
            raise does_not_compile(path.name, arch, done.stdout + done.stderr)
        return _in_log(done.stdout + done.stderr, arch, cubin.read_bytes())


def does_not_compile(file: str, arch: str, log: str) -> GpuperfError:
    lines = printable_lines(log.strip()).splitlines()
    first = next((line for line in lines if re.search("error|fatal|Error|Failure", line)), "")
    shown = [*lines[:_LOG_LINES], *["..."] * (len(lines) > _LOG_LINES)]
    return GpuperfError("\n".join([f"{file} does not compile for {arch}: {first}", *shown]))


def _in_log(log: str, arch: str, cubin: bytes) -> list[Kernel]:
    found, compiler = [], _compiler_of(cubin)
    for part in log.split("Compiling entry function '")[1:]:
        own = part.partition("Compile time")[0]  # the functions that it calls come after that
        stack = _number(r"(\d+) bytes cumulative stack", own), _number(r"(\d+) bytes stack", own)
        kernel = Kernel(
            symbol=part.partition("'")[0],
            arch=arch,
            compiler=compiler,
            registers=_number(r"Used (\d+) registers", own),
            shared_bytes=_number(r"(\d+) bytes smem", own),
            local_bytes=max(stack),
            spilled_bytes=sum(map(int, re.findall(r"(\d+) bytes spill", part))),
            barriers=_number(r"used (\d+) barriers", own),
            cubin=cubin,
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
        done = run("cuobjdump", "--extract-elf=all", path, cwd=folder)
        member, members = "", {}
        for line in done.stdout.splitlines():
            if line.startswith("member "):
                member = Path(line.split(":")[-2]).name
            elif line.startswith("Extracting ELF"):
                members[Path(folder, line.partition(": ")[2])] = member
        if done.returncode or not members:
            raise GpuperfError(
                f"{path.name} holds no compiled kernel. Build it for a real architecture, such as "
                f"sm_90, or name its source. {printable_lines(done.stderr.strip())}"
            )
        return [kernel for cubin in members for kernel in _in_cubin(cubin, members[cubin])]


def from_cubin(cubin: bytes) -> list[Kernel]:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        return from_built(Path(file.name))


def disassembly(cubin: bytes) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        done = run("nvdisasm", "--no-dataflow", file.name)
    if done.returncode:
        raise GpuperfError(
            f"nvdisasm cannot read this kernel: {printable_lines(done.stderr.strip())}. "
            "Install one that is as new as your compiler: pip install -U nvidia-cuda-nvdisasm"
        )
    return done.stdout


def _in_cubin(path: Path, member: str) -> list[Kernel]:
    usage, cubin = run("cuobjdump", "-res-usage", path).stdout, path.read_bytes()
    arch, compiler = path.suffixes[-2].removeprefix("."), _compiler_of(cubin)
    # From sm_90 on, linking adds the driver's share of the shared memory.
    is_added = _number(r"(\d+)", arch) >= 90 and cubin[_ELF_TYPE] != _RELOCATABLE
    reserved = occupancy.RESERVED_BYTES if is_added else 0
    return [
        Kernel(
            symbol,
            arch,
            compiler,
            registers=_number(r"REG:(\d+)", line),
            shared_bytes=max(_number(r"SHARED:(\d+)", line) - reserved, 0),
            local_bytes=_number(r"STACK:(\d+)", line) + _number(r"LOCAL:(\d+)", line),
            member=member,
            cubin=cubin,
        )
        for symbol, line in re.findall(r"Function (\S+):\n(.*)", usage)
        if "CONSTANT[0]" in line  # that bank holds a kernel's arguments; other functions have none
    ]


@cache
def program(name: str) -> str:
    if path := import_vendor(_FINDER, EXTRA).find_nvidia_binary_utility(name):
        return str(path)
    raise GpuperfError(f"{name} is not installed. Install it: pip install {EXTRA}")


def run(name: str, *args: object, cwd: str | None = None) -> subprocess.CompletedProcess[str]:
    command = [program(name), *map(str, args)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
