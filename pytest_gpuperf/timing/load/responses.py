"""What a request gave: how large it is, and when a stream's tokens came."""

import sys
from array import array
from collections.abc import Callable, Mapping
from itertools import islice
from numbers import Integral
from typing import Any

from ...errors import GpuperfError
from ...units import size
from .messages import refuse_an_error, tokens_in

_MOST_ITEMS, _MOST_STREAM_BYTES = 10**6, 500 * 10**6
_DEPTH, _WIDTH = 3, 32


class EmptyStream(AssertionError):
    """A socket that the server has closed reads like this too."""


class Stream:
    """When each of its items came, and how many tokens it held."""

    def __init__(self, tokens: Callable[[Any], int] | None, *, keeps_items: bool) -> None:
        self._count, self._keeps_items = tokens or tokens_in, keeps_items
        self.moments, self.tokens = array("d"), array("Q")
        self.items: list[object] = []
        self.nbytes, self._is_bare = 0, tokens is None

    def add(self, item: object, moment: float) -> None:
        refuse_an_error(item)
        count = self._count(item)
        if not isinstance(count, int | Integral) or not 0 <= int(count) < 2**40:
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
            self.tokens = array("Q", [1] * len(self.moments))
        if not any(self.tokens):
            raise EmptyStream("the request gave a stream with nothing in it")
        items, self.items = self.items, []
        return items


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
