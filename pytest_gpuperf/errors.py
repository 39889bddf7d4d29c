"""Errors meant for users: each message names the cause and the fix."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

LOG_LINE = "\n| "


class GpuperfError(Exception):
    """Bad input, or a machine that cannot do what was asked."""


class DeviceUnavailable(GpuperfError):
    """A back end has no usable device here."""


def as_log(output: str) -> str:
    """The end of a command's output, to follow a message. Only the terminal shows such lines."""
    return "".join(f"{LOG_LINE}{line}" for line in output.strip().splitlines()[-15:])


def without_log(message: str) -> str:
    return re.sub(f"{re.escape(LOG_LINE)}.*", "", message)


def is_for_users(raised: Any) -> bool:
    """As a module's `__tracebackhide__`: such an error's message says all, and a bug's does not."""
    return raised is not None and raised.errisinstance(GpuperfError)


def called_as(usage: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Arguments that do not fit get a sentence with `usage`, in place of Python's TypeError."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        signature = inspect.signature(function)

        @wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> T:
            __tracebackhide__ = True
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                raise GpuperfError(f"{error}. Write {usage}") from None
            return function(*args, **kwargs)

        return checked

    return decorate
