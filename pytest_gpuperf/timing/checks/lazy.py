"""Results whose work has not been done yet, so that timing their making times nothing."""

import inspect
import io
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from dataclasses import is_dataclass
from itertools import islice
from multiprocessing.process import BaseProcess
from subprocess import Popen
from threading import Thread
from types import SimpleNamespace
from typing import Any

from ...errors import GpuperfError

# They only step through what is already there.
_FINISHED_ITERATORS: tuple[type, ...] = (type(iter([])), type(iter(())), io.IOBase)
_DEPTH, _WIDTH = 2, 32


def refuse_if_lazy(result: object, depth: int = _DEPTH) -> None:
    if _is_lazy(result):
        if inspect.iscoroutine(result):
            result.close()  # or Python warns that it was never awaited
        raise GpuperfError(
            f"the timed code gave a lazy result ({type(result).__name__}), whose work has not run. "
            "Finish it inside the timed code, for example with list(), .result() or .compute(). "
            "If its work is done, return something else."
        )
    if isinstance(result, SimpleNamespace) or is_dataclass(type(result)):
        result = dict(getattr(result, "__dict__", {}))
    if depth and isinstance(result, list | tuple | dict):
        for part in islice(result.values() if isinstance(result, dict) else result, _WIDTH):
            refuse_if_lazy(part, depth - 1)


def _is_lazy(result: Any) -> bool:
    kind = type(result)
    if isinstance(result, Future) or hasattr(kind, "_asyncio_future_blocking"):
        return not result.done()
    if isinstance(result, Thread | BaseProcess):
        return result.is_alive()
    if isinstance(result, Popen):
        return result.poll() is None
    if hasattr(kind, "fetchall"):  # a database's cursor has run a statement that gives no rows
        return getattr(result, "description", None) is not None
    if inspect.isawaitable(result) or isinstance(result, AsyncIterator | Iterator):
        return not isinstance(result, _FINISHED_ITERATORS)
    library = kind.__module__.partition(".")[0]
    if library == "multiprocessing" and hasattr(kind, "ready"):
        return not result.ready()
    if library == "tinygrad" and hasattr(result, "uop"):
        return not result.uop.base.is_realized
    if hasattr(kind, "__dask_graph__"):
        return result.__dask_graph__() is not None
    return kind.__name__ == "LazyFrame"
