"""The `gpu_kernel` fixture."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

from ..errors import GpuperfError, called_as
from ..model import (
    FLOAT64,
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
from .resources import Kernel

_USUAL_THREADS = 256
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
        threads = None if threads is None else _threads(threads)
        found = sources.kernels_of(kernel, archs, _words(options, "options"), arguments, self._home)
        if not found:
            raise GpuperfError(
                "gpu_kernel found no kernel. It needs a __global__ function, and a template must "
                "be instantiated, as in: template __global__ void scale<float>(float*);"
            )
        named = names.by_name(sass.disassembled(found), name)
        is_alone = len({own for own, _ in named}) == 1
        size_of = partial(_block_size, threads=threads, is_alone=is_alone)
        # Format 3 knew the size of a block only for Triton.
        usual = (found[0].most_threads if hasattr(kernel, "asm") else None) or _USUAL_THREADS
        for (own, its_arch), namesakes in named.items():
            # It also took the largest of those that share a name for all of them.
            largest = max(reversed(namesakes), key=_SIZE)
            apart = names.told_apart(namesakes, lambda each: _rank(each, size_of(each)))
            for label, copies in apart.items():
                title = self._timer.claim(f"{own}{label}.{its_arch}")
                measured = self._measured(title, copies, list(map(size_of, copies)), budgets)
                if largest.waves is None:
                    former = FormerReading(f"{own}.{its_arch}", threads or usual, None)
                    if any(each is largest for each in copies):
                        former.blocks = _blocks(largest, former.threads)
                    measured.former = former
                self._timer.measurements[title] = measured

    def _measured(
        self, title: str, copies: Sequence[Kernel], sizes: Sequence[int], budgets: dict[str, float]
    ) -> Measurement:
        """Of several copies, the worst of each figure counts."""
        fitting = map(_occupancy, copies, sizes)
        value, kernel, threads = min(zip(fitting, copies, sizes, strict=True), key=itemgetter(0))
        is_amd = kernel.waves is not None
        unit = "waves" if is_amd else "blocks"
        metric = Metric(VALUE, title, "figure", unit, "higher", exact=True, portable=True)
        found = figures.figure(self._timer, metric, value, Settings(tolerance=0))
        found.figures, found.compiler = _worst_figures(copies), kernel.compiler
        if is_amd:
            metric.about = f"on a SIMD unit of {kernel.arch}"
        else:
            metric.about = f"of {threads} threads on an {kernel.arch} multiprocessor"
            found.job = {"threads": threads}
        if not kernel.compiler.startswith("Triton"):  # that is among the packages
            self._timer.environment["CUDA compiler"] = kernel.compiler
        if "local memory" in budgets and "local memory" not in found.figures:
            raise GpuperfError(f"{title} cannot meet a budget: {_NO_BOUND}")
        if budgets.keys() - found.figures.keys():
            raise GpuperfError(f"{title} does not tell its spills. Budget its local_memory")
        found.settings = replace(found.settings, budgets=tuple(budgets.items()))
        found.notes = list(_notes(kernel, threads, value))
        return found


def _block_size(kernel: Kernel, threads: int | None, *, is_alone: bool) -> int:
    """One size cannot be meant for every kernel of a library, if some forbid it."""
    if threads is None:
        return kernel.most_threads or _USUAL_THREADS
    return threads if is_alone else min(threads, kernel.most_threads or threads)


def _rank(kernel: Kernel, threads: int) -> tuple[object, ...]:
    """By what is gated, and the best first, so that the order of linking changes no verdict."""
    has = [bool(kernel.counts.get(name)) for name in (MATRIX, FLOAT64, RECURSION)]
    return threads, has, -_occupancy(kernel, threads), kernel.local_bytes


def _blocks(kernel: Kernel, threads: int) -> int:
    resources = kernel.registers, kernel.shared_bytes, kernel.barriers
    return occupancy.blocks(kernel.arch, threads, *resources)


def _occupancy(kernel: Kernel, threads: int) -> float:
    if kernel.waves is not None:
        return kernel.waves
    fitting = _blocks(kernel, threads) if threads <= (kernel.most_threads or threads) else 0
    return occupancy.within_tensor_memory(kernel.arch, fitting, kernel.tensor_columns)


def _worst_figures(copies: Sequence[Kernel]) -> dict[str, float]:
    each = [kernel.figures for kernel in copies]
    return {
        name: (min if name == MATRIX else max)(own.get(name, 0) for own in each)
        for name in dict.fromkeys(chain(*each))
    }


def _notes(kernel: Kernel, threads: int, fitting: float) -> Iterator[str]:
    if kernel.most_threads and threads > kernel.most_threads:
        yield f"it cannot be launched, since its launch bounds allow {kernel.most_threads} threads"
    elif not fitting:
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


def _threads(given: object) -> int:
    try:
        threads = parse_count(given)
    except GpuperfError as error:
        raise GpuperfError(f"gpu_kernel: threads: {error}") from None
    if threads > occupancy.MOST_THREADS:
        raise GpuperfError(f"gpu_kernel: a block has at most 1024 threads, got {threads}")
    return threads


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
