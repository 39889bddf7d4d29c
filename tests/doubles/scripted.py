"""A clock that moves only when told to, in every process of a test project."""

import os
import sys
import time

now = 0.0

with open(os.environ["STARTS_LOG"], "a") as log:
    # 0 in the run itself, then 1, 2, ... in the processes that it starts.
    log.write(f"{os.getpid():9}\n")
    log.flush()
    PROCESS = log.tell() // 10 - 1


def spend(milliseconds):
    global now
    now += milliseconds / 1000
    return milliseconds


def _read():
    spend(1e-6)
    return now


time.perf_counter = _read
# Looking for real devices would take longer than the rest of the run.
sys.modules["pyopencl"] = None
if not os.environ.get("FAKE_GPUS"):
    sys.modules["cupy"] = None
