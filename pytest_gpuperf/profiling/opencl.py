"""Kernels, copies and waits, caught where PyOpenCL hands them to its compiled module."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

from ..devices.base import Job
from .activity import ON_DEVICE, TO_DEVICE, TO_HOST, Activity, Source, launched, memset

_COPIES = {
    **{f"_enqueue_read_{what}": TO_HOST for what in ("buffer", "buffer_rect", "image")},
    **{f"_enqueue_write_{what}": TO_DEVICE for what in ("buffer", "buffer_rect", "image")},
    **{f"_enqueue_copy_{what}": ON_DEVICE for what in ("buffer", "buffer_rect", "image")},
}


class _Recorder:
    def __init__(self, cl: Any, scale: float) -> None:
        self._tick_s = 1e-9 * scale
        self._cl, self._finish, self._wait = cl, cl.CommandQueue.finish, cl.Event.wait

    @contextmanager
    def record(self, wait: Job) -> Iterator[list[Activity]]:
        self._activities: list[Activity] = []
        self._enqueued: list[tuple[Activity, Any]] = []
        with ExitStack() as stack:
            for holder, name, stand_in in self._patches():
                wrapper = _around(getattr(holder, name), stand_in)
                stack.enter_context(patch.object(holder, name, wrapper))
            yield self._activities
        wait()
        for activity, event in self._enqueued:
            event.wait()
            ticks = event.profile.end - event.profile.start
            self._activities.append(replace(activity, seconds=ticks * self._tick_s))

    def _patches(self) -> Iterator[tuple[Any, str, Callable[..., Any]]]:
        """Each holder of a function, the function's name, and what stands in for it."""
        cl = self._cl
        for module in (cl, cl._cl):
            yield module, "enqueue_nd_range_kernel", self._kernel
            yield module, "wait_for_events", partial(self._sync, "wait_for_events")
        yield cl._cl, "_enqueue_fill_buffer", self._fill
        yield from ((cl._cl, name, partial(self._copy, kind)) for name, kind in _COPIES.items())
        yield cl.CommandQueue, "finish", partial(self._sync, "queue.finish")
        yield cl.Event, "wait", partial(self._sync, "event.wait")

    def _kernel(self, enqueue: Any, queue: Any, kernel: Any, *args: Any, **options: Any) -> Any:
        sizes = (*args, options.get("global_work_size"), options.get("local_work_size"))
        local = self._cl.kernel_work_group_info.LOCAL_MEM_SIZE
        shared_bytes = kernel.get_work_group_info(local, queue.device)
        activity = launched(kernel.function_name, 0.0, sizes[0], sizes[1], shared_bytes)
        return self._timed(activity, queue, partial(enqueue, queue, kernel, *args, **options))

    def _fill(self, enqueue: Any, queue: Any, *args: Any, **options: Any) -> Any:
        return self._timed(memset(0.0), queue, partial(enqueue, queue, *args, **options))

    def _copy(self, kind: str, enqueue: Any, queue: Any, *args: Any, **options: Any) -> Any:
        if kind == ON_DEVICE:
            nbytes = max(options.get("byte_count", -1), 0) or min(args[0].size, args[1].size)
        else:
            nbytes = memoryview(args[1] if args[1:] else b"").nbytes if len(args) < 3 else 0
            if options.get("is_blocking", True):
                self._activities.append(Activity("", total="syncs"))
        activity = Activity(kind, total="copies", nbytes=nbytes)
        return self._timed(activity, queue, partial(enqueue, queue, *args, **options))

    def _sync(self, name: str, wait: Any, *args: Any) -> None:
        began = time.perf_counter()
        wait(*args)
        self._activities.append(Activity(f"sync {name}", time.perf_counter() - began, "syncs"))

    def _timed(self, activity: Activity, queue: Any, enqueue: Job) -> Any:
        if queue.properties & self._cl.command_queue_properties.PROFILING_ENABLE:
            event = enqueue()
            self._enqueued.append((activity, event))
            return event
        # Its events carry no times, so the command runs alone, on the host's clock.
        self._finish(queue)
        began = time.perf_counter()
        event = enqueue()
        self._wait(event)
        self._activities.append(replace(activity, seconds=time.perf_counter() - began))
        return event


def _around(original: Any, stand_in: Callable[..., Any]) -> Callable[..., Any]:
    """A plain function, because only that becomes a method when a class holds it."""
    return lambda *args, **options: stand_in(original, *args, **options)


def source(scale: float) -> Source:
    """`scale` is the true length of a second on the device's clock."""
    return Source(_Recorder(sys.modules["pyopencl"], scale).record)
