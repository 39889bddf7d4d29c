"""Requests that block, on threads that last for the whole load, and so keep their connections."""

import ctypes
import inspect
import io
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, suppress
from queue import Empty, SimpleQueue
from threading import Event, Thread

from .batch import Batch

__tracebackhide__ = True

_POLL_S, _PARTING_S = 0.05, 1.0


class NeedsALoop(Exception):
    """The request turned out to give a coroutine, or an asynchronous stream."""


class Threads:
    # How late the system may wake a thread.
    oversleep_s = 250e-6

    def __init__(self, activated: Callable[[], AbstractContextManager[object]]) -> None:
        self._activated = activated
        self._threads: list[Thread] = []
        self._inbox: SimpleQueue[Batch | None] = SimpleQueue()
        self._done: SimpleQueue[None] = SimpleQueue()
        self._closing = Event()

    def serve(self, batch: Batch) -> None:
        while len(self._threads) < batch.workers:
            self._threads.append(Thread(target=self._work, name="gpuperf-load", daemon=True))
            self._threads[-1].start()
        batch.began = batch.now()  # starting the threads is no part of any request
        for _ in self._threads:
            self._inbox.put(batch)
        busy = len(self._threads)
        while busy:
            with suppress(Empty):
                self._done.get(timeout=_POLL_S)
                busy -= 1
            batch.check()

    def _work(self) -> None:
        with self._activated():  # a library's current device and stream are the thread's own
            while batch := self._inbox.get():
                while (taken := batch.take()) and not self._closing.is_set():
                    try:
                        self._send(batch, *taken)
                    except BaseException as error:  # the test's own thread raises it
                        batch.fail(taken[0], error)
                self._done.put(None)

    def _send(self, batch: Batch, place: int, wait_s: float) -> None:
        if wait_s > 0 and self._closing.wait(wait_s):
            return
        response = batch.begin(place, self.oversleep_s if wait_s > 0 else 0)
        if isinstance(response, Iterator) and not isinstance(response, io.IOBase):
            stream = batch.stream(place)
            for item in response:
                stream.add(item, batch.finish(item))
        elif inspect.iscoroutine(response) or isinstance(response, AsyncIterator):
            if inspect.iscoroutine(response):
                response.close()  # or Python warns that it was never awaited
            raise NeedsALoop
        batch.end(place, response)

    def close(self) -> None:
        """A thread that does not end is interrupted. Only one that a system call holds can stay."""
        self._closing.set()
        for _ in self._threads:
            self._inbox.put(None)
        for thread in self._still_alive():
            interrupt = ctypes.pythonapi.PyThreadState_SetAsyncExc
            interrupt(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))
        self._still_alive()

    def _still_alive(self) -> list[Thread]:
        deadline = time.monotonic() + _PARTING_S
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        return [thread for thread in self._threads if thread.is_alive()]
