"""Errors meant for users: each message names the cause and the fix."""


class GpuperfError(Exception):
    """Bad input, or a machine that cannot do what was asked."""


class DeviceUnavailable(GpuperfError):
    """A back end has no usable device here."""
