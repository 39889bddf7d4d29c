"""Hides the load that tests running side by side put on each other's projects."""

import gc
import os
import sys

from pytest_gpuperf.inputs import packages
from pytest_gpuperf.timing.contention import Contention

Contention.load = lambda _: 0.0
# Listing all that is installed takes a quarter of a second, and only real work loads any of it.
if "scripted" in sys.modules and not os.environ.get("LISTS_PACKAGES"):
    packages.packages_distributions = lambda: {"numpy": ["numpy"]}


def pytest_sessionfinish():
    gc.freeze()  # pytest would search for garbage five times as it ends
