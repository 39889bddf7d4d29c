"""Laps under each profiler that can see the timed call's work."""

import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from itertools import count

from .. import policy
from ..devices import cuda_driver
from ..devices.base import Job
from ..model import Part, Profile
from ..profiling import compiles, cupti, jax, opencl, python, sampling, torch
from ..profiling.activity import COUNTED_CALLS, Activity, Source, profile_of
from . import calibration
from .contention import move_to_next_core
from .sampler import Sampler
from .stopwatch import Lap, Laps, Stopwatch

_MOST_CALLS, _CALLS_S, _SAMPLED_S = 15, 0.3, 1.0
# CUPTI takes one subscriber. PyTorch's never leaves, and changes the unit of CUPTI's clock.
_cupti_readers: set[str] = set()


@contextmanager
def _unprofiled(wait: Job) -> Iterator[list[Activity]]:
    found, began = list[Activity](), time.perf_counter()
    yield found
    found.append(Activity("call", time.perf_counter() - began))
    wait()


def _sources(stopwatch: Stopwatch) -> list[Source]:
    used, on_gpu = stopwatch.libraries, stopwatch.subject.info.is_gpu
    has_jax = not used.isdisjoint(("jax", "jaxlib"))
    found = []
    if "pyopencl" in {*used, *stopwatch.device.libraries}:
        clocks = (d.events for d in (stopwatch.device, *stopwatch.others) if d.backend == "opencl")
        found.append(opencl.source(next((calibration.scale(c) for c in clocks if c), None) or 1))
    may_use_cuda = on_gpu or stopwatch.sync
    # Each reader of CUPTI sees every library's work, so a second would count it twice.
    if "torch" in used and on_gpu and sys.modules["torch"].cuda.is_initialized():
        return [*found, torch.source(on_cuda=True)]
    if may_use_cuda and not has_jax and cuda_driver.has_context() and find_spec("cupti"):
        return [*found, cupti.source()]
    if "torch" in used:
        found.append(torch.source(on_cuda=False))
    if has_jax:
        found.append(replace(jax.SOURCE, cupti_reader="jax" if may_use_cuda else ""))
    return found


def laps(sampler: Sampler) -> Laps[Profile | None]:
    """Each profiler has calls of its own. None means that it needs a process of its own too."""
    stopwatch, settings, profile = sampler.stopwatch, sampler.settings, sampler.compiled
    try:
        if settings.calls:  # they leave none to profile
            return profile
        yield Lap(stopwatch, watched=True)
        sources = _sources(stopwatch)
        readers = _cupti_readers | {each.cupti_reader for each in sources if each.cupti_reader}
        if len(readers) > 1:
            return None
        _cupti_readers.update(readers)
        totals, most = Counter(profile.totals), Counter[str]()
        plain = yield from _laps_under(Source(_unprofiled), stopwatch)
        for source in [*sources, python.source(plain.parts["call"].seconds)]:
            is_counted = any(name in settings.watch for name in source.totals)
            found = yield from _laps_under(source, stopwatch, is_counted=is_counted)
            profile.parts |= found.parts
            totals.update(found.totals)
            most.update(found.most)
        profile.totals, profile.most = dict(totals), dict(most)
        if sampling.has_native_code():
            yield from _sampled_laps(stopwatch, profile.parts)
        return profile
    finally:
        compiles.take()  # what later calls compiled is not the next timer's


def _laps_under(source: Source, stopwatch: Stopwatch, *, is_counted: bool = False) -> Laps[Profile]:
    def wait() -> None:
        if stopwatch.sync:
            stopwatch.sync()
        for device in (stopwatch.device, *stopwatch.others):
            device.finish(lap.result)

    @contextmanager
    def recording(_: Lap) -> Iterator[None]:
        stopwatch.prepare()
        wait()
        with source.record(wait) as activities:
            calls.append(activities)
            yield

    calls: list[list[Activity]] = []
    least = (policy.CALLS_FOR_COUNTS if is_counted else COUNTED_CALLS) + source.spare_calls
    with source.session():
        deadline = stopwatch.now() + _CALLS_S
        for number in count(1):
            yield (lap := Lap(None, observers=[recording]))
            if number % COUNTED_CALLS == 0:
                move_to_next_core()
            if number >= least and (number >= _MOST_CALLS or stopwatch.now() >= deadline):
                break
    return profile_of(calls, source.totals, source.typical)


def _sampled_laps(stopwatch: Stopwatch, parts: dict[str, Part]) -> Laps[None]:
    """Each native function of the project's then takes its share of its caller's part."""
    with sampling.of([os.getpid()]) as samples:
        ends = time.monotonic() + _SAMPLED_S
        while samples.is_attached and time.monotonic() < ends:
            yield Lap(stopwatch)
    by_caller: dict[str, dict[str, float]] = defaultdict(dict)
    for (caller, native), spent_s in samples.seconds.items():
        by_caller[caller][native or caller] = spent_s
    for caller in by_caller.keys() & parts.keys():
        whole_s, parts[caller].seconds = parts[caller].seconds, 0.0
        for name, spent_s in by_caller[caller].items():
            share = spent_s / sum(by_caller[caller].values())
            parts.setdefault(name, Part(0, 0.0)).seconds += share * whole_s
