"""Errors meant for users: each message names the cause and the fix."""

from typing import Any


class GpuperfError(Exception):
    """Bad input, or a machine that cannot do what was asked."""


class DeviceUnavailable(GpuperfError):
    """A back end has no usable device here."""


def is_for_users(raised: Any) -> bool:
    """As a module's `__tracebackhide__`: such an error's message says all, and a bug's does not."""
    return raised is not None and raised.errisinstance(GpuperfError)
