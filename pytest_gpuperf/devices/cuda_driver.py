"""CUDA's driver, which sees every library's work once one of them has loaded it."""

import ctypes
import os
import time


def _loaded(mode: int = os.RTLD_NOLOAD) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1", mode=mode)
    except OSError:
        return None


def is_installed() -> bool:
    """It loads the library by the name that CUDA's runtime uses, and starts nothing."""
    return _loaded(os.RTLD_LOCAL) is not None


def has_context() -> bool:
    driver = _loaded()
    return driver is not None and driver.cuCtxSynchronize() == 0


def is_started(index: int) -> bool:
    """Whether this process has a context on that card. Asking the runtime would make one."""
    flags, active = ctypes.c_uint(), ctypes.c_int()
    if ask := getattr(_loaded(), "cuDevicePrimaryCtxGetState", None):
        ask(index, ctypes.byref(flags), ctypes.byref(active))
    return bool(active.value)


def pending_s() -> float:
    """Wait for this thread's CUDA context, and say how long that took."""
    if (driver := _loaded()) is None:
        return 0.0

    def wait_s() -> float:
        began = time.monotonic()
        driver.cuCtxSynchronize()  # with no context, it fails at once and makes none
        return time.monotonic() - began

    return max(wait_s() - wait_s(), 0.0)
