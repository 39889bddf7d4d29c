"""Requests that are coroutines or asynchronous streams, each in a task."""

import asyncio
import inspect
from collections.abc import AsyncIterator

from .. import coroutines
from .batch import Batch

__tracebackhide__ = True

_POLL_S, _PARTING_S = 0.05, 1.0


class Tasks:
    # An event loop sleeps for whole milliseconds.
    oversleep_s = 1.5e-3

    def serve(self, batch: Batch) -> None:
        with coroutines.limited_to(batch.mode.timeout_s):
            coroutines.run(self._serve(batch))

    async def _serve(self, batch: Batch) -> None:
        batch.began = batch.now()  # starting the loop is no part of any request
        tasks = {asyncio.create_task(self._work(batch)) for _ in range(batch.workers)}
        try:
            while tasks:
                _, tasks = await asyncio.wait(tasks, timeout=_POLL_S)
                coroutines.note_progress()
                batch.check()
        finally:
            for task in tasks:
                task.cancel()
            if tasks:
                await asyncio.wait(tasks, timeout=_PARTING_S)

    async def _work(self, batch: Batch) -> None:
        while taken := batch.take():
            try:
                await self._send(batch, *taken)
            except BaseException as error:  # also a cancellation: the request has no answer
                batch.fail(taken[0], error)

    async def _send(self, batch: Batch, place: int, wait_s: float) -> None:
        if wait_s > 0:
            await asyncio.sleep(wait_s)
        coroutines.note_progress()  # requests that never wait leave the loop no other chance
        response = batch.begin(place, self.oversleep_s if wait_s > 0 else 0)
        if inspect.isawaitable(response):
            response = await response
        if isinstance(response, AsyncIterator):
            stream = batch.stream(place)
            async for item in response:
                stream.add(item, batch.finish(item))
        batch.end(place, response)
