"""The `gpu_kernel` fixture."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

from ..errors import GpuperfError, called_as
from ..model import (
    KERNEL_FIGURES,
    MATRIX,
    RECURSION,
    VALUE,
    FormerReading,
    Measurement,
    Metric,
)
from ..settings import Settings, parse_count
from ..timing import figures
from ..timing.recorder import Recorder
from . import names, occupancy, sass, sources
from .resources import USUAL_THREADS, Kernel

_SIZE = attrgetter("local_bytes", "registers", "shared_bytes")
_NO_BOUND = "it calls a function recursively, so no compiler can tell its local memory"


class Kernels:
    def __init__(self, timer: Recorder, home: Path) -> None:
        self._timer, self._home = timer, home

    @called_as('gpu_kernel(Path("kernel.cu"), arch="sm_90", threads=256)')
    def __call__(
        self,
        kernel: Any,
        *,
        arch: str | Sequence[str] = (),
        threads: int | None = None,
        options: str | Sequence[str] = (),
        arguments: Mapping[str, Any] | None = None,
        name: str | None = None,
        budget: Mapping[str, str | float] | None = None,
    ) -> None:
        """Gate the occupancy, spills and instructions of each kernel, for each architecture."""
        __tracebackhide__ = True
        archs, budgets = list(dict.fromkeys(_words(arch, "arch"))), _budgets(budget or {})
        if threads is not None:
            threads = parse_count(threads, occupancy.MOST_THREADS, "gpu_kernel: threads")
        found = sources.kernels_of(kernel, archs, _words(options, "options"), arguments, self._home)
        if not found:
            raise GpuperfError(
                "gpu_kernel found no kernel. It needs a __global__ function, and a template must "
                "be instantiated, as in: template __global__ void scale<float>(float*);"
            )
        named = names.by_name(sass.disassembled(found), name)
        is_alone = len({own for own, _ in named}) == 1
        # Format 3 knew the size of a block only for Triton.
        usual = (found[0].most_threads if hasattr(kernel, "asm") else None) or USUAL_THREADS
        for (own, its_arch), namesakes in named.items():
            namesakes = [_with_its_block(each, threads, is_alone=is_alone) for each in namesakes]
            # It also took the largest of those that share a name for all of them.
            largest = max(reversed(namesakes), key=_SIZE)
            needs = largest.registers, largest.shared_bytes, largest.barriers
            for label, copies in names.told_apart(namesakes).items():
                title = self._timer.claim(f"{own}{label}.{its_arch}")
                measured = self._timer.measurements[title] = self._measured(title, copies, budgets)
                if largest.waves is None:
                    former = FormerReading(f"{own}.{its_arch}", threads or usual, None)
                    if any(each is largest for each in copies):
                        former.blocks = occupancy.blocks(its_arch, former.threads, *needs)
                    measured.former = former

    def _measured(self, title: str, copies: list[Kernel], budgets: dict[str, float]) -> Measurement:
        """Of several copies, the worst of each figure counts."""
        kernel = min(copies, key=attrgetter("fitting"))
        metric = Metric(VALUE, title, "figure", better="higher", exact=True, portable=True)
        found = figures.figure(self._timer, metric, kernel.fitting, Settings(tolerance=0))
        found.figures, found.compiler = _worst_figures(copies), kernel.compiler
        if kernel.waves is not None:
            metric.unit, metric.about = "waves", f"on a SIMD unit of {kernel.arch}"
        else:
            metric.unit, found.job = "blocks", {"threads": kernel.threads}
            metric.about = f"of {kernel.threads} threads on an {kernel.arch} multiprocessor"
        if not kernel.compiler.startswith("Triton"):  # that is among the packages
            self._timer.environment["CUDA compiler"] = kernel.compiler
        if "local memory" in budgets and "local memory" not in found.figures:
            raise GpuperfError(f"{title} cannot meet a budget: {_NO_BOUND}")
        if budgets.keys() - found.figures.keys():
            raise GpuperfError(f"{title} does not tell its spills. Budget its local_memory")
        found.settings = replace(found.settings, budgets=tuple(budgets.items()))
        found.notes = list(_notes(kernel))
        return found


def _with_its_block(kernel: Kernel, threads: int | None, *, is_alone: bool) -> Kernel:
    """One size cannot be meant for every kernel of a library, if some forbid it."""
    size = threads or kernel.most_threads or USUAL_THREADS
    return replace(kernel, threads=size if is_alone else min(size, kernel.most_threads or size))


def _worst_figures(copies: Sequence[Kernel]) -> dict[str, float]:
    each = [kernel.figures for kernel in copies]
    return {
        name: (min if name == MATRIX else max)(own.get(name, 0) for own in each)
        for name in dict.fromkeys(chain(*each))
    }


def _notes(kernel: Kernel) -> Iterator[str]:
    if kernel.exceeds_its_bounds:
        yield f"it cannot be launched, since its launch bounds allow {kernel.most_threads} threads"
    elif not kernel.fitting:
        yield "it cannot be launched, since not even one block fits"
    if kernel.counts.get(RECURSION):
        yield _NO_BOUND
    if not kernel.counts:
        yield f"its instructions are not checked, since nvdisasm no longer reads {kernel.arch}"


def _words(given: object, what: str) -> list[str]:
    if isinstance(given, str):
        return given.split()
    if not isinstance(given, list | tuple):
        raise GpuperfError(f"gpu_kernel: {what} is text, or a list of texts, got {given!r}")
    return list(map(str, given))


def _budgets(given: object) -> dict[str, float]:
    known = {name.replace(" ", "_"): name for name in KERNEL_FIGURES}
    if not isinstance(given, Mapping) or given.keys() - known.keys():
        raise GpuperfError(
            f"gpu_kernel: a budget is written as {{'registers': 64}}, for any of "
            f"{', '.join(known)}. It got {given!r}"
        )
    return {
        known[key]: figures.amount_in(KERNEL_FIGURES[known[key]], most, f"the budget for {key}")
        for key, most in given.items()
    }
