"""Runs first in every process of a test's project."""

import gc
import os

# Imports make little garbage, and looking for it takes a tenth of each process's start.
gc.set_threshold(100_000)

if os.environ.get("FAKE_GPUS"):
    from pytest_gpuperf.devices import cuda_driver

    cuda_driver.is_installed = lambda: True
