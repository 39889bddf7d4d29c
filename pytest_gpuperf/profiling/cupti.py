"""Any library's CUDA work, from CUPTI's activity records. It needs the `cupti` extra."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from ..devices.base import Job, import_vendor
from .activity import LOST, Activity, Source, kernel_name, launched, memcpy, memset

_BUFFER_BYTES = 8 * 2**20
_KINDS = ("CONCURRENT_KERNEL", "MEMCPY", "MEMCPY2", "MEMSET", "RUNTIME", "DRIVER")
# Functions of which each call must leave a record on the device.
ENQUEUES = re.compile(r"Launch(Cooperative)?Kernel|GraphLaunch|Memcpy|Memset")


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
    if blocks_the_host(function := _function(cupti, record)):
        return Activity(f"sync {function.partition('_')[0]}", seconds, "syncs")
    return None


def _function(cupti: Any, record: Any) -> str:
    """Of a record of the host's. Empty for one of the device's."""
    if (domain := cupti.ActivityKind(record.kind).name) not in ("RUNTIME", "DRIVER"):
        return ""
    return str(cupti.get_callback_name(cupti.CallbackDomain[f"{domain}_API"], record.cbid))


class _Record(NamedTuple):
    start: int
    activity: Activity | None
    # CUPTI's numbers for the work that the host asked for, or that the device did.
    asked: set[int]
    done: set[int]


class _Session:
    """One for all of a timer's calls, since a new session may lose its first kernels."""

    def __init__(self) -> None:
        self._cupti = import_vendor("cupti.cupti", "cupti-python")
        self._kinds = [self._cupti.ActivityKind[name] for name in _KINDS]
        self._records: list[_Record] = []
        # Each call's list, and when it began, returned and had been waited for.
        self._calls: list[tuple[list[Activity], int, int, int]] = []

    @contextmanager
    def record(self, wait: Job) -> Iterator[list[Activity]]:
        found, began = list[Activity](), self._cupti.get_timestamp()
        yield found
        returned = self._cupti.get_timestamp()
        wait()
        self._calls.append((found, began, returned, self._cupti.get_timestamp()))

    @contextmanager
    def open(self) -> Iterator[None]:
        self._cupti.activity_register_callbacks(lambda: (_BUFFER_BYTES, 0), self._take)
        for kind in self._kinds:
            self._cupti.activity_enable(kind)
        try:
            yield
        finally:
            self._cupti.activity_flush_all(1)
            for kind in self._kinds:
                self._cupti.activity_disable(kind)
        self._records.sort(key=lambda record: record.start)
        for found, *moments in self._calls:
            found += self._of_one_call(*moments)

    def _take(self, records: list[Any]) -> None:  # a record is valid only in here
        for record in (record for record in records if record.kind in self._kinds):
            numbers = {record.correlation_id, getattr(record, "runtime_correlation_id", 0)} - {0}
            function = _function(self._cupti, record)
            asked = numbers if ENQUEUES.search(function) else set()
            done = numbers if record.start and not function else set()
            self._records.append(_Record(record.start, _activity(self._cupti, record), asked, done))

    def _of_one_call(self, began: int, returned: int, ended: int) -> Iterator[Activity]:
        asked = {n for r in self._records if began <= r.start < ended for n in r.asked}
        if asked.difference(*(record.done for record in self._records)):
            yield LOST
        for start, activity, _, done in self._records:
            is_own_wait = activity and activity.total == "syncs" and began <= start < returned
            if activity and (is_own_wait or done & asked):
                yield activity


def source() -> Source:
    session = _Session()
    return Source(session.record, session=session.open, spare_calls=2, cupti_reader="cupti")
