"""Imports make little garbage, and looking for it takes a tenth of each process's start."""

import gc

gc.set_threshold(100_000)
