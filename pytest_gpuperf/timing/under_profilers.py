"""Laps under each profiler that can see the timed call's work."""

import time
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import Self

from .. import policy
from ..devices import cuda_driver
from ..devices.base import Job
from ..model import COMPILES, Part, Profile
from ..profiling import compiles, cupti, jax, opencl, python, torch
from ..profiling.activity import COUNTED_CALLS, Activity, Source, profile_of
from . import calibration
from .contention import move_to_next_core
from .stopwatch import Lap, Stopwatch

_MOST_CALLS, _CALLS_S = 15, 0.3
# CUPTI takes one subscriber. PyTorch's never leaves, and changes the unit of CUPTI's clock.
_cupti_readers: set[str] = set()


class _ProfiledLap(Lap):
    def __init__(self, stopwatch: Stopwatch, source: Source) -> None:
        super().__init__(None)
        self._timed_by, self._source, self._stack = stopwatch, source, ExitStack()
        self.activities: list[Activity] = []

    def __enter__(self) -> Self:
        self._timed_by.prepare()
        self._wait()
        self.activities = self._stack.enter_context(self._source.record(self._wait))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        self.result = None

    def _wait(self) -> None:
        stopwatch = self._timed_by
        if stopwatch.sync:
            stopwatch.sync()
        for device in (stopwatch.device, *stopwatch.others):
            device.finish(self.result)


@contextmanager
def _unprofiled(wait: Job) -> Iterator[list[Activity]]:
    found, began = list[Activity](), time.perf_counter()
    yield found
    found.append(Activity("call", time.perf_counter() - began))
    wait()


def _sources(stopwatch: Stopwatch) -> list[Source]:
    used = stopwatch.libraries
    has_jax = not used.isdisjoint(("jax", "jaxlib"))
    found = []
    if "pyopencl" in {*used, *stopwatch.device.libraries}:
        clocks = (d.events for d in (stopwatch.device, *stopwatch.others) if d.backend == "opencl")
        found.append(opencl.source(next((calibration.scale(c) for c in clocks if c), None) or 1))
    may_use_cuda = stopwatch.subject.info.is_gpu or stopwatch.sync
    # Each reader of CUPTI sees every library's work, so a second would count it twice.
    if "torch" in used and stopwatch.subject.info.is_gpu and torch.has_cuda():
        return [*found, torch.source(on_cuda=True)]
    if may_use_cuda and not has_jax and cuda_driver.has_context() and find_spec("cupti"):
        return [*found, cupti.source()]
    if "torch" in used:
        found.append(torch.source(on_cuda=False))
    if has_jax:
        found.append(replace(jax.SOURCE, cupti_reader="jax" if may_use_cuda else ""))
    return found


def laps(stopwatch: Stopwatch, watch: Collection[str]) -> Generator[Lap, None, Profile | None]:
    """Each profiler has calls of its own. None means that it needs a process of its own too."""
    yield Lap(stopwatch, watched=True)
    sources = _sources(stopwatch)
    readers = _cupti_readers | {source.cupti_reader for source in sources if source.cupti_reader}
    if len(readers) > 1:
        return None
    _cupti_readers.update(readers)
    parts, totals, most = dict[str, Part](), Counter[str](), Counter[str]()
    plain = yield from _laps_under(Source(_unprofiled), stopwatch)
    for source in [*sources, python.source(plain.parts["call"].seconds)]:
        is_counted = any(name in watch for name in source.totals)
        profile = yield from _laps_under(source, stopwatch, is_counted=is_counted)
        parts |= profile.parts
        totals.update(profile.totals)
        most.update(profile.most)
    return Profile(parts, dict(totals), most=dict(most))


def add_compiles(profile: Profile | None, count: compiles.Count | None) -> None:
    compiles.take()  # what later calls compiled is not the next timer's
    if profile and count:
        profile.totals[COMPILES], profile.compiled = count.compiles, count.reasons
        profile.graphs = count.graphs
        profile.former_compiles = None if count.former == count.compiles else count.former


def _laps_under(
    source: Source, stopwatch: Stopwatch, *, is_counted: bool = False
) -> Generator[Lap, None, Profile]:
    calls: list[list[Activity]] = []
    least = (policy.CALLS_FOR_COUNTS if is_counted else COUNTED_CALLS) + source.spare_calls
    with source.session():
        deadline = stopwatch.now() + _CALLS_S
        while len(calls) < least or (len(calls) < _MOST_CALLS and stopwatch.now() < deadline):
            lap = _ProfiledLap(stopwatch, source)
            yield lap
            calls.append(lap.activities)
            if len(calls) % COUNTED_CALLS == 0:
                move_to_next_core()
    return profile_of(calls, source.totals, source.typical)
