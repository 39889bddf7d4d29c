"""PyTorch's profiler: kernels on CUDA, and operators on the CPU."""

import json
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..devices.base import Job
from .activity import Activity, Source, kernel_name, launch_of
from .cupti import blocks_the_host, copy_name

Event = dict[str, Any]
_CALL = "gpuperf call"
_OPERATOR = re.compile(r"(?!autograd::|torch::)\w+::\w+")
# On the CPU, these stand for what would be a copy and a wait on a GPU.
_TOTALS: dict[str, Any] = {"aten::copy_": "copies", "aten::_local_scalar_dense": "syncs"}


def has_cuda() -> bool:
    return bool(sys.modules["torch"].cuda.is_initialized())


@contextmanager
def _record(wait: Job, *, on_cuda: bool) -> Iterator[list[Activity]]:
    profiler, found = sys.modules["torch"].autograd.profiler, list[Activity]()
    with profiler.profile(use_device="cuda" if on_cuda else None, use_kineto=True) as profile:
        with profiler.record_function(_CALL):
            yield found
        wait()
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(f"{folder}/trace.json")
        trace = json.loads(Path(folder, "trace.json").read_bytes())
    events = [event for event in trace["traceEvents"] if event.get("ph") == "X"]
    events.sort(key=lambda event: (event["ts"], -event["dur"]))
    found += cuda_activities(events) if on_cuda else _cpu_activities(events)


def _operators(events: Sequence[Event]) -> Iterator[tuple[Event, Event]]:
    """Each operator, with the outermost one around it: the one that the code asked for."""
    outermost: dict[object, Event] = {}
    for event in events:
        if event.get("cat") == "cpu_op" and _OPERATOR.fullmatch(event["name"]):
            outer = outermost.get(event["tid"])
            if outer is None or event["ts"] >= outer["ts"] + outer["dur"]:
                outermost[event["tid"]] = event
            yield event, outermost[event["tid"]]


def _cpu_activities(events: Sequence[Event]) -> Iterator[Activity]:
    for event, outer in _operators(events):
        name = event["name"]
        if event is outer:
            total: Any = "launches" if _computes(name) else None
            yield Activity(f"operator {name}", event["dur"] * 1e-6, total)
        if name in _TOTALS:
            yield Activity("", total=_TOTALS[name])


@cache
def _computes(operator: str) -> bool:
    """A view or an allocation would launch nothing on a GPU."""
    schemas = sys.modules["torch"]._C._jit_get_schemas_for_operator(operator)
    aliases = [result.alias_info for schema in schemas for result in schema.returns]
    is_view = any(alias and not alias.is_write for alias in aliases)
    return not (is_view or "empty" in operator or operator == "aten::item")


def cuda_activities(events: Sequence[Event]) -> Iterator[Activity]:
    call = next(e for e in events if e["name"] == _CALL and e["cat"] == "user_annotation")
    launchers = {event["args"]["External id"]: outer for event, outer in _operators(events)}
    for event in events:
        kind, name, seconds = event.get("cat"), event["name"], event["dur"] * 1e-6
        facts = event.get("args") or {}
        # One kernel serves many operators, and the operator is what the code names.
        launcher = launchers.get(facts.get("External id"))
        origin = f" in {launcher['name']}" if launcher else ""
        is_in_call = call["ts"] <= event["ts"] < call["ts"] + call["dur"]
        if kind == "kernel":
            launch = launch_of(
                facts["grid"],
                facts["block"],
                facts.get("shared memory", 0),
                facts.get("registers per thread", 0),
            )
            yield Activity(
                f"kernel {kernel_name(name)}{origin}", seconds, "launches", launch=launch
            )
        elif kind == "gpu_memset":
            yield Activity("kernel memset", seconds, "launches")
        elif kind == "gpu_memcpy":
            yield Activity(copy_name(name.split()[1]), seconds, "copies", facts.get("bytes", 0))
        elif kind in ("cuda_runtime", "cuda_driver") and blocks_the_host(name) and is_in_call:
            yield Activity(f"sync {name}{origin}", seconds, "syncs")


ON_CPU, ON_CUDA = Source(partial(_record, on_cuda=False)), Source(partial(_record, on_cuda=True))
