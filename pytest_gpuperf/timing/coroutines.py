"""The one event loop on which timed coroutines run, so that a server's tasks outlast each call."""

import atexit
import signal
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

from ..errors import GpuperfError
from ..units import timeout

_GRACE_S = 0.5
_progress_at = 0.0
_unwatched: list[Callable[[], None]] = []


@cache
def _runner() -> Any:
    import asyncio  # it is slow to import, and most timers run no coroutine

    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    atexit.register(runner.close)
    return runner


def run(coroutine: Coroutine[Any, Any, object]) -> Any:
    import asyncio

    with suppress(RuntimeError):  # no loop is running
        asyncio.get_running_loop()
        coroutine.close()
        raise GpuperfError(
            "the timer runs coroutines on a loop of its own, and cannot do that inside another. "
            "Write this test with `def`, and keep `async def` for what it times"
        )
    if _unwatched and threading.current_thread() is threading.main_thread():
        _unwatched.pop()()
    note_progress()
    return _runner().run(coroutine)


def awaited(fn: Callable[..., Any], first: Any) -> tuple[Callable[..., Any], Any]:
    """For a function that gave a coroutine: one that finishes those, and that one's result."""
    result, loop = run(first), _runner().get_loop()

    def finished(*arguments: object) -> object:
        note_progress()
        return loop.run_until_complete(fn(*arguments))

    return finished, result


def note_progress() -> None:
    global _progress_at
    _progress_at = time.monotonic()


@contextmanager
def limited_to(timeout_s: float) -> Iterator[None]:
    """Most timers run no coroutine, so the watching starts with the first."""
    with ExitStack() as stack:
        _unwatched.append(lambda: stack.enter_context(_watching(timeout_s)))
        try:
            yield
        finally:
            _unwatched.clear()


@contextmanager
def _watching(timeout_s: float) -> Iterator[None]:
    """A coroutine that blocks stops the loop's own timers too. Only a signal reaches it then."""

    def interrupt(*_: object) -> None:
        raise TimeoutError(f"a coroutine hung for {timeout(timeout_s)}")

    def watch(main: int) -> None:
        while not ended.wait(timeout_s / 4):
            is_running = _runner.cache_info().currsize and _runner().get_loop().is_running()
            # A load whose loop still turns says by itself which request hung, and sooner.
            if is_running and time.monotonic() - _progress_at > timeout_s + _GRACE_S:
                signal.pthread_kill(main, signal.SIGVTALRM)

    ended, previous = threading.Event(), signal.signal(signal.SIGVTALRM, interrupt)
    (watcher := threading.Thread(target=watch, args=[threading.get_ident()], daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
        signal.signal(signal.SIGVTALRM, previous)
