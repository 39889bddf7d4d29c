"""The `gpu_kernel` fixture."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import GpuperfError, called_as
from ..model import KERNEL_FIGURES, VALUE, Metric
from ..settings import Settings, parse_count
from ..timing import figures
from ..timing.recorder import Recorder
from . import occupancy, sources
from .toolkit import Kernel

_USUAL_THREADS = 256
_CANNOT_RUN = "not even one block fits, so it cannot be launched. Check threads="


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
        name: str | None = None,
        budget: Mapping[str, str | float] | None = None,
    ) -> None:
        """Gate the occupancy, spills and local memory of each kernel, for each architecture."""
        __tracebackhide__ = True
        archs, budgets = list(dict.fromkeys(_words(arch, "arch"))), _budgets(budget or {})
        for each in archs:
            occupancy.capability(each)
        found = sources.kernels_of(kernel, archs, _words(options, "options"), self._home)
        if not found:
            raise GpuperfError(
                "gpu_kernel found no kernel. It needs a __global__ function, and a template must "
                "be instantiated, as in: template __global__ void scale<float>(float*);"
            )
        threads = _threads(sources.threads_of(kernel) if threads is None else threads)
        names = sources.names_of(found)
        if name is not None:
            is_alone = len(set(names.values())) == 1
            names = {symbol: name if is_alone else f"{name}.{own}" for symbol, own in names.items()}
        # Several objects of a library may each hold one template's kernel. The worst counts.
        ranked = sorted(found, key=lambda k: (k.local_bytes, k.registers, k.shared_bytes))
        for title, worst in {f"{names[k.symbol]}.{k.arch}": k for k in ranked}.items():
            self._gate(self._timer.claim(title), worst, threads, budgets)

    def _gate(self, title: str, kernel: Kernel, threads: int, budgets: dict[str, float]) -> None:
        metric = Metric(VALUE, title, "figure", "blocks", "higher", exact=True, portable=True)
        metric.about = f"of {threads} threads on an {kernel.arch} multiprocessor"
        blocks = occupancy.blocks(
            kernel.arch, threads, kernel.registers, kernel.shared_bytes, kernel.barriers
        )
        found = figures.figure(self._timer, metric, blocks, Settings(tolerance=0))
        amounts = kernel.registers, kernel.shared_bytes, kernel.local_bytes, kernel.spilled_bytes
        named = zip(KERNEL_FIGURES, amounts, strict=True)
        found.figures = {name: amount for name, amount in named if amount is not None}
        if budgets.keys() - found.figures.keys():
            raise GpuperfError("a built file does not tell its spills. Budget its local_memory")
        found.settings = replace(found.settings, budgets=tuple(budgets.items()))
        found.job, found.compiler = {"threads": threads}, kernel.compiler
        found.notes = [] if blocks else [_CANNOT_RUN]
        self._timer.environment["CUDA compiler"] = kernel.compiler
        self._timer.measurements[title] = found


def _words(given: object, what: str) -> list[str]:
    if isinstance(given, str):
        return given.split()
    if not isinstance(given, list | tuple):
        raise GpuperfError(f"gpu_kernel: {what} is text, or a list of texts, got {given!r}")
    return list(map(str, given))


def _threads(given: object) -> int:
    try:
        threads = _USUAL_THREADS if given is None else parse_count(given)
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
