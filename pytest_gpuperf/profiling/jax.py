"""JAX's profiler: the operations of compiled programs, and on a GPU their kernels."""

import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..devices.base import Job
from ..devices.jax import FENCE
from .activity import TO_DEVICE, TO_HOST, Activity, Source, kernel_name, launched, memcpy, memset

# On the CPU, these stand for what would be copies on a GPU.
_TRANSFERS = {"np.asarray(jax.Array)": TO_HOST, "DevicePutWithSharding": TO_DEVICE}


@contextmanager
def _record(wait: Job) -> Iterator[list[Activity]]:
    profiler, found = sys.modules["jax"].profiler, list[Activity]()
    options = profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with profiler.trace(folder, profiler_options=options):
            yield found
            wait()
        planes = profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb")))).planes
    # Its bindings warn of their own types, which would fail a test that makes warnings errors.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        events = [
            (plane.name.startswith("/device"), event.name, event.duration_ns, dict(event.stats))
            for plane in planes
            for line in plane.lines
            for event in line.events
        ]
    has_gpu = any(on_gpu for on_gpu, *_ in events)
    read = gpu_activity if has_gpu else _cpu_activity
    for on_gpu, name, nanoseconds, facts in events:
        is_ours = FENCE in facts.get("hlo_module", "")
        if on_gpu == has_gpu and not is_ours and (done := read(name, nanoseconds * 1e-9, facts)):
            found.append(done)


def _unnumbered(name: str) -> str:
    """XLA numbers its operations anew whenever a program changes."""
    return re.sub(r"([._]\d+|\.clone)+$", "", name)


def _cpu_activity(name: str, seconds: float, facts: dict[str, Any]) -> Activity | None:
    if name in _TRANSFERS:  # its time is that of the work that it waits for
        return Activity(_TRANSFERS[name], total="copies")
    if "hlo_op" not in facts:
        return None
    operation = _unnumbered(name)
    if operation in ("while", "call", "conditional"):  # they hold other operations
        return None
    return Activity(f"operation {operation}", seconds, "launches")


def gpu_activity(name: str, seconds: float, facts: dict[str, Any]) -> Activity | None:
    details = facts.get("kernel_details") or facts.get("memcpy_details") or ""
    known = dict(re.findall(r"(\w+):(\S+)", details))
    if "kernel_details" in facts:
        grid, block = known["grid"].split(","), known["block"].split(",")
        shared_bytes = int(known["static_shared"]) + int(known["dynamic_shared"])
        name = _unnumbered(kernel_name(name))
        return launched(name, seconds, grid, block, shared_bytes, int(known["regs"]))
    if "memcpy_details" in facts:
        return memcpy(name.replace("2", "to"), seconds, int(known["size"]))
    return memset(seconds) if "memset_details" in facts else None


# JAX waits on events of its own, which its profiler does not report.
SOURCE = Source(_record, totals=("launches", "copies"))
