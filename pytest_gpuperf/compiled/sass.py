"""What NVIDIA's disassembler shows of a kernel: its instructions, calls and launch bounds."""

import hashlib
import math
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec

from ..errors import GpuperfError
from ..formats.files import cache_folder, write_text
from ..model import FLOAT64, RECURSION
from . import instructions, occupancy, toolkit
from .resources import Kernel

# Each symbol's counts, and the most threads of its blocks.
Listing = dict[str, tuple[dict[str, int], int | None]]
_OLDEST = 75
_FUNCTION = re.compile(r"^([^\s.]\S*):$", re.MULTILINE)
_OPCODE = re.compile(r"^\s+/\*\w+\*/\s+(?:@\S+ +)?(?!NOP)([A-Z][\w.]*)", re.MULTILINE)
_CALL = re.compile(r" CALL\S* +(?:!?U?P\w, )?`\((\S+)\)")
_BOUNDS = re.compile(r"EIATTR_(?:MAX_THREADS|REQNTID)\b" + r".*?\.word\s+(\w+)" * 3, re.DOTALL)


def disassembled(kernels: Sequence[Kernel]) -> list[Kernel]:
    """With their counts and bounds, for each architecture that the disassembler knows."""
    cubins = {k.cubin for k in kernels if k.cubin and occupancy.capability(k.arch) >= _OLDEST}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        listings = dict(zip(cubins, pool.map(_listing_of, cubins), strict=True))

    def completed(kernel: Kernel) -> Kernel:
        if kernel.symbol not in listings[kernel.cubin]:
            raise GpuperfError(f"nvdisasm does not show {kernel.symbol}. Try a newer one")
        counts, most_threads = listings[kernel.cubin][kernel.symbol]
        return replace(kernel, counts=counts, most_threads=kernel.most_threads or most_threads)

    return [completed(kernel) if kernel.cubin in listings else kernel for kernel in kernels]


def _listing_of(cubin: bytes) -> Listing:
    """It is cached, since nvdisasm takes a second to start, and far longer for a library."""
    path = cache_folder() / "kernels" / hashlib.sha256(_version() + cubin).hexdigest()
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=Listing)
    listing = read(toolkit.disassembly(cubin), has_sine=b"__cudart_i2opi_f" in cubin)
    with suppress(GpuperfError, OSError):  # a cache that cannot be written only costs time
        write_text(path, msgspec.json.encode(listing).decode())
    return listing


@cache
def _version() -> bytes:
    """Of all that a listing depends on, beside its cubin."""
    code = b"".join(Path(file).read_bytes() for file in (__file__, instructions.__file__))
    return code + toolkit.run("nvdisasm", "--version").stdout.encode()


def read(text: str, *, has_sine: bool = False) -> Listing:
    """A kernel's counts include the functions that it calls."""
    bodies: dict[str, str] = {}
    parts: dict[str, list[str]] = {}
    bounds: dict[str, int] = {}
    for section in re.split(r"\n\s*\.section\s+", text)[1:]:
        name = section.partition(",")[0]
        if name.startswith(".text."):
            _, *pieces = _FUNCTION.split(section)
            bodies |= zip(pieces[::2], pieces[1::2], strict=True)
            parts[name.removeprefix(".text.")] = pieces[::2]
        elif name.startswith(".nv.info.") and (sides := _BOUNDS.search(section)):
            bounds[name.removeprefix(".nv.info.")] = math.prod(int(n, 0) for n in sides.groups())
    calls = defaultdict(list, {name: _CALL.findall(body) for name, body in bodies.items()})
    listing: Listing = {}
    for symbol, own in parts.items():
        used = _reached(own, calls) & bodies.keys()
        opcodes = [opcode for name in used for opcode in _OPCODE.findall(bodies[name])]
        counts = instructions.counted(opcodes, instructions.of_nvidia)
        if has_sine:  # for a huge angle, sinf and its kin convert an integer, and multiply it once
            counts[FLOAT64] -= min(opcodes.count("I2F.F64.S64"), opcodes.count("DMUL"))
        counts[RECURSION] = sum(f in _reached([g], calls) for f in used for g in calls[f])
        listing[symbol] = dict(sorted(counts.items())), bounds.get(symbol)
    return listing


def _reached(functions: Sequence[str], calls: Mapping[str, list[str]]) -> set[str]:
    found, waiting = set(), list(functions)
    while waiting:
        if (function := waiting.pop()) not in found:
            found.add(function)
            waiting += calls[function]
    return found
