"""The one event loop on which timed coroutines run, so that a server's tasks outlast each call."""

import asyncio
import atexit
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from ..errors import GpuperfError

T = TypeVar("T")


@cache
def _runner() -> asyncio.Runner:
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    atexit.register(runner.close)
    return runner


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    with suppress(RuntimeError):  # no loop is running
        asyncio.get_running_loop()
        coroutine.close()
        raise GpuperfError(
            "the timer runs coroutines on a loop of its own, and cannot do that inside another. "
            "Write this test with `def`, and keep `async def` for what it times"
        )
    return _runner().run(coroutine)


def awaiting(fn: Callable[..., Any]) -> Callable[..., Any]:
    loop = _runner().get_loop()
    return lambda *arguments: loop.run_until_complete(fn(*arguments))
