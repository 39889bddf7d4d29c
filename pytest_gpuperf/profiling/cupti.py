"""Any library's CUDA work, from CUPTI's activity records. It needs the `cupti` extra."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from ..devices.base import Job, import_vendor
from .activity import Activity, Source, kernel_name, launched, memcpy, memset

_BUFFER_BYTES = 8 * 2**20
_KINDS = ("CONCURRENT_KERNEL", "MEMCPY", "MEMCPY2", "MEMSET", "RUNTIME", "DRIVER")


def blocks_the_host(function: str) -> bool:
    """Of a function of CUDA's runtime or driver."""
    is_blocking_copy = "Memcpy" in function and "Async" not in function and "DtoD" not in function
    return "Synchronize" in function or is_blocking_copy


@cache
def _demangled(name: str) -> str:
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    found = demangle(name.encode(), None, None, None) if name.startswith("_Z") else None
    return str(found.decode()) if found else name


def _activity(cupti: Any, record: Any) -> Activity | None:
    kind, seconds = cupti.ActivityKind(record.kind).name, (record.end - record.start) * 1e-9
    if kind == "CONCURRENT_KERNEL":
        grid = record.grid_x, record.grid_y, record.grid_z
        block = record.block_x, record.block_y, record.block_z
        shared_bytes = record.static_shared_memory + record.dynamic_shared_memory
        name = kernel_name(_demangled(record.name))
        return launched(name, seconds, grid, block, shared_bytes, record.registers_per_thread)
    if kind == "MEMSET":
        return memset(seconds)
    if kind in ("MEMCPY", "MEMCPY2"):  # the second is from one GPU to another
        return memcpy(cupti.ActivityMemcpyKind(record.copy_kind).name, seconds, record.bytes)
    function = cupti.get_callback_name(cupti.CallbackDomain[f"{kind}_API"], record.cbid)
    if blocks_the_host(function):
        return Activity(f"sync {function.partition('_')[0]}", seconds, "syncs")
    return None


@contextmanager
def _record(wait: Job) -> Iterator[list[Activity]]:
    cupti = import_vendor("cupti.cupti", "cupti-python")
    started: list[tuple[int, Activity]] = []

    def take(records: list[Any]) -> None:  # a record is valid only in here
        for record in records:
            if record.kind in kinds and (activity := _activity(cupti, record)):
                started.append((record.start, activity))

    kinds, found = [cupti.ActivityKind[name] for name in _KINDS], list[Activity]()
    cupti.activity_register_callbacks(lambda: (_BUFFER_BYTES, 0), take)
    for kind in kinds:
        cupti.activity_enable(kind)
    try:
        yield found
        returned = cupti.get_timestamp()
        wait()
    finally:
        cupti.activity_flush_all(1)
        for kind in kinds:
            cupti.activity_disable(kind)
    started.sort(key=lambda pair: pair[0])
    found += [done for start, done in started if done.total != "syncs" or start < returned]


SOURCE = Source(_record, cupti_reader="cupti")
