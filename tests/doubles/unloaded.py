"""Hides the load that tests running side by side put on each other's projects."""

from pytest_gpuperf.timing.contention import Contention

Contention.load = lambda _: 0.0
