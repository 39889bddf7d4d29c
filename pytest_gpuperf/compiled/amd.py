"""A kernel for an AMD GPU, from the assembly that its compiler wrote."""

import re

from ..errors import GpuperfError
from . import instructions
from .resources import Kernel

# The shared memory of a compute unit, in KiB. RDNA joins two of them into one processor.
SHARED_KIB = {"gfx908": 64, "gfx90a": 64, "gfx942": 64, "gfx950": 160} | dict.fromkeys(
    ("gfx1100", "gfx1101", "gfx1150", "gfx1151", "gfx1200", "gfx1201"), 128
)
_SIMD_UNITS, _MOST_KIB_OF_AN_RDNA_BLOCK = 4, 64


def wave_size(arch: str) -> int:
    if arch not in SHARED_KIB:
        raise GpuperfError(f"unknown architecture {arch!r}. Of AMD's: {', '.join(SHARED_KIB)}")
    return 64 if arch.startswith("gfx9") else 32


def kernel_in(assembly: str, arch: str, compiler: str, shared_bytes: int, waves: int) -> Kernel:
    """A block has so many `waves`, and so much dynamic shared memory."""

    def figure(name: str) -> str:
        if match := re.search(rf"^\W*{name}: +(\S+)", assembly, re.MULTILINE):
            return match[1]
        raise GpuperfError(f"the assembly from {compiler} for {arch} does not tell its {name}")

    shared_bytes += int(figure("group_segment_fixed_size"))
    opcodes = re.findall(r"^\t(?!s_nop)([a-z]\w+)", assembly, re.MULTILINE)
    counts = instructions.counted(opcodes, instructions.of_amd)
    # These go to vector registers, and not to memory, so they are only shown.
    if scalar_spills := int(figure("sgpr_spill_count")):
        counts["spilled scalar registers"] = scalar_spills
    return Kernel(
        symbol=figure("symbol").removesuffix(".kd"),
        arch=arch,
        compiler=compiler,
        registers=int(figure("vgpr_count")),
        shared_bytes=shared_bytes,
        local_bytes=int(figure("private_segment_fixed_size")),
        spilled_bytes=4 * int(figure("vgpr_spill_count")),
        counts=dict(sorted(counts.items())),
        waves=waves_of_a_unit(arch, int(figure("Occupancy")), shared_bytes, waves),
    )


def waves_of_a_unit(arch: str, by_registers: int, shared_bytes: int, of_a_block: int) -> float:
    """The compiler's own figure leaves out dynamic shared memory, and that blocks come whole."""
    if wave_size(arch) == 32 and shared_bytes > 1024 * _MOST_KIB_OF_AN_RDNA_BLOCK:
        return 0
    by_memory = 1024 * SHARED_KIB[arch] // max(shared_bytes, 1)
    blocks = min(by_registers * _SIMD_UNITS // of_a_block, by_memory)
    return blocks * of_a_block / _SIMD_UNITS
