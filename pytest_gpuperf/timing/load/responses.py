"""What a request gave: whether it is an answer, how large it is, and a stream's tokens."""

import io
import re
import sys
from array import array
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from numbers import Integral
from typing import Any

from ...errors import GpuperfError
from ...units import size
from ..checks.lazy import refuse_if_lazy

_FIRST_HTTP_ERROR = 400
_ERROR_EVENT = re.compile(r'data: ?\{\s*"error": ?[{"]|event: ?error\b|error: ?\{')
_MOST_ITEMS, _MOST_STREAM_BYTES = 10**6, 500 * 10**6
_DEPTH, _WIDTH = 3, 32


class Stream:
    """When each of its items came, and how many tokens it held."""

    def __init__(self, tokens: Callable[[Any], int] | None, *, keeps_items: bool) -> None:
        self._count, self._keeps_items = tokens or _one_unless_empty, keeps_items
        self.moments, self.tokens = array("d"), array("I")
        self.items: list[object] = []
        self.nbytes, self._is_bare = 0, tokens is None

    def add(self, item: object, moment: float) -> None:
        _refuse_an_error(item)
        count = self._count(item)
        if not isinstance(count, int | Integral) or count < 0:
            raise GpuperfError(f"tokens= must give a whole number from 0 up, got {count!r:.60}")
        self.moments.append(moment)
        self.tokens.append(int(count))
        self._is_bare &= item is None
        if self._keeps_items:
            self.items.append(item)
            self.nbytes += size_of(item)
        if len(self.moments) > _MOST_ITEMS or self.nbytes > _MOST_STREAM_BYTES:
            raise GpuperfError(
                f"a stream did not end within the limit of {_MOST_ITEMS:,} items and "
                f"{size(_MOST_STREAM_BYTES)}. End it sooner, as max_tokens does"
            )

    def end(self) -> list[object]:
        """Gives its items away."""
        if self._is_bare:  # a `yield` with no value marks a step
            self.tokens = array("I", [1] * len(self.moments))
        if not any(self.tokens):
            raise AssertionError("the request gave a stream with nothing in it")
        items, self.items = self.items, []
        return items


def _one_unless_empty(item: Any) -> int:
    try:
        return int(item is not None and len(item) > 0)
    except TypeError:  # it has no length, as a token's id has none
        return 1


def is_stream(response: object) -> bool:
    return isinstance(response, Iterator) and not isinstance(response, io.IOBase)


def require_an_answer(response: object) -> None:
    _refuse_an_error(response)
    refuse_if_lazy(response, depth=0)


def _refuse_an_error(given: object) -> None:
    """An error is often the quickest response of all, and may come under status 200."""
    if isinstance(given, BaseException):
        raise given
    if isinstance(given, str | bytes):
        start = given[:20] if isinstance(given, str) else given[:20].decode("latin-1")
        is_error = bool(_ERROR_EVENT.match(start))
    elif isinstance(given, Mapping):
        is_error = isinstance(said := given.get("error"), str | Mapping | Exception) and bool(said)
    else:
        status = getattr(given, "status_code", None) or getattr(given, "status", None)
        if isinstance(status, int) and status >= _FIRST_HTTP_ERROR:
            raise AssertionError(f"the request was answered with status {status}")
        return
    if is_error:
        raise AssertionError(f"the request was answered with an error: {given!r:.200}")


def size_of(value: Any, depth: int = _DEPTH) -> int:
    """Roughly, in bytes, on the host or a device."""
    if isinstance(value, str | bytes | int | float | None) or not depth:
        return sys.getsizeof(value)
    try:
        return int(value.nbytes)
    except (AttributeError, RuntimeError, TypeError):  # it is no dense array
        held = value if isinstance(value, list | tuple | dict) else getattr(value, "__dict__", ())
    parts = islice(held.values() if isinstance(held, Mapping) else held, _WIDTH)
    sizes = [size_of(part, depth - 1) for part in parts]
    return sys.getsizeof(value) + sum(sizes) * len(held) // max(len(sizes), 1)
