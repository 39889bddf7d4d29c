"""How many blocks of a kernel fit on one multiprocessor. Tests hold it to cuda_occupancy.h."""

import re
from typing import NamedTuple

from ..errors import GpuperfError


class Multiprocessor(NamedTuple):
    threads: int
    blocks: int
    shared_kib: int
    # Zero where barriers set no limit.
    barriers: int = 0


# By compute capability. The figures are NVIDIA's, from libcu++'s arch_traits.h and that header.
MULTIPROCESSORS = {
    70: Multiprocessor(2048, 32, 96),
    72: Multiprocessor(2048, 32, 96),
    75: Multiprocessor(1024, 16, 64),
    80: Multiprocessor(2048, 32, 164),
    86: Multiprocessor(1536, 16, 100),
    87: Multiprocessor(1536, 16, 164),
    88: Multiprocessor(1536, 16, 100),
    89: Multiprocessor(1536, 24, 100),
    90: Multiprocessor(2048, 32, 228, 64),
    100: Multiprocessor(2048, 32, 228, 64),
    101: Multiprocessor(1536, 24, 228, 24),
    103: Multiprocessor(2048, 32, 228, 32),
    107: Multiprocessor(1024, 16, 228, 16),
    110: Multiprocessor(1536, 24, 228, 24),
    120: Multiprocessor(1536, 24, 100, 24),
    121: Multiprocessor(1536, 24, 100, 24),
}
MOST_THREADS, WARP = 1024, 32
# A multiprocessor has four partitions, which each hand out their registers to whole warps.
_PARTITIONS, _REGISTERS_OF_A_PARTITION, _REGISTER_STEP = 4, 16384, 256
# From sm_80 on, the driver keeps this much of each block's shared memory.
RESERVED_BYTES = 1024


def capability(arch: str) -> int:
    """90 for `sm_90`, and for its variant `sm_90a`."""
    match = re.fullmatch(r"sm_(\d+)[af]?", str(arch))
    if match is None or int(match[1]) not in MULTIPROCESSORS:
        known = ", ".join(f"sm_{number}" for number in MULTIPROCESSORS)
        raise GpuperfError(f"unknown architecture {arch!r}. Known: {known}")
    return int(match[1])


def blocks(
    arch: str, threads: int, registers: int, shared_bytes: int, barriers: int, columns: int = 0
) -> int:
    number = capability(arch)
    limits, warps = MULTIPROCESSORS[number], _rounded_up(threads, WARP) // WARP
    fitting = [limits.blocks, limits.threads // WARP // warps]
    if registers:
        of_a_warp = _rounded_up(registers * WARP, _REGISTER_STEP)
        fitting.append(_REGISTERS_OF_A_PARTITION // of_a_warp * _PARTITIONS // warps)
    reserved, step = (RESERVED_BYTES, 128) if number >= 80 else (0, 256)
    if taken := _rounded_up(shared_bytes + reserved, step):
        fitting.append(1024 * limits.shared_kib // taken)
    if barriers and limits.barriers:
        fitting.append(limits.barriers // barriers)
    if columns:  # of tensor memory: further blocks may be resident, but they wait for theirs
        fitting.append((576 if number == 107 else 512) // columns)
    return min(fitting)


def _rounded_up(number: int, step: int) -> int:
    return -(-number // step) * step
