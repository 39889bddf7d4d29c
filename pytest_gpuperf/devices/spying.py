"""Noticing the calls of a library's method, where the library has no hook for that."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def after_each_call(owner: type, name: str, note: Callable[[Any], object]) -> Iterator[None]:
    """`note` is given the object whose method returned, on whichever thread."""
    method = getattr(owner, name)

    def noting(self: object, /, *args: object, **kwargs: object) -> object:
        result = method(self, *args, **kwargs)
        note(self)
        return result

    setattr(owner, name, noting)
    try:
        yield
    finally:
        setattr(owner, name, method)
