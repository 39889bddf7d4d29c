"""What a compiler made of one kernel, for one architecture."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..model import KERNEL_FIGURES, RECURSION
from . import occupancy

USUAL_THREADS = 256


@dataclass(frozen=True)
class Kernel:
    symbol: str
    arch: str
    compiler: str
    registers: int
    shared_bytes: int
    # A thread's stack, which its spills are part of. AMD calls it scratch memory.
    local_bytes: int
    # A built file does not tell these two.
    spilled_bytes: int | None = None
    barriers: int = 1
    # The largest block that it can be launched with, if it sets a limit.
    most_threads: int | None = None
    # The block that it is gated with.
    threads: int = USUAL_THREADS
    # Of its instructions, by class.
    counts: Mapping[str, int] = field(default_factory=dict)
    # The configuration of an autotuned kernel, as it follows its name.
    configuration: str = ""
    # The object that holds it, in a static library.
    member: str = ""
    # NVIDIA's: the file that holds it, and the tensor memory that a block takes.
    cubin: bytes = field(default=b"", repr=False)
    tensor_columns: int = 0
    # AMD's: the waves that fit on one SIMD unit.
    waves: float | None = None

    @property
    def exceeds_its_bounds(self) -> bool:
        return self.threads > (self.most_threads or self.threads)

    @property
    def fitting(self) -> float:
        """Its occupancy, in AMD's waves or NVIDIA's blocks."""
        if self.waves is not None:
            return self.waves
        needs = self.registers, self.shared_bytes, self.barriers, self.tensor_columns
        return 0 if self.exceeds_its_bounds else occupancy.blocks(self.arch, self.threads, *needs)

    @property
    def figures(self) -> dict[str, float]:
        # Compilers report no stack for recursion, which has no bound.
        local_bytes = None if self.counts.get(RECURSION) else self.local_bytes
        amounts = self.registers, self.shared_bytes, local_bytes, self.spilled_bytes
        named = zip(KERNEL_FIGURES, amounts, strict=True)
        columns = {"tensor memory columns": self.tensor_columns} if self.tensor_columns else {}
        return {**{name: n for name, n in named if n is not None}, **columns, **self.counts}
