"""PyTorch's profiler: kernels on CUDA, and operators on the CPU."""

import json
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from ..devices.base import Job
from .activity import LOST, Activity, Source, kernel_name, launched, memcpy, memset
from .cupti import ENQUEUES, blocks_the_host

Event = dict[str, Any]
_CALL = "gpuperf call"
_ON_DEVICE = ("kernel", "gpu_memset", "gpu_memcpy")
_API = ("cuda_runtime", "cuda_driver")
_OPERATOR = re.compile(r"(?!autograd::|torch::)\w+::\w+")
# On the CPU, these stand for what would be a copy and a wait on a GPU.
_TOTALS: dict[str, Any] = {"aten::copy_": "copies", "aten::_local_scalar_dense": "syncs"}


class _Session:
    """One for all of a timer's calls, since a new session may lose its first kernels."""

    def __init__(self, on_cuda: bool) -> None:
        self._profiler, self._on_cuda = sys.modules["torch"].autograd.profiler, on_cuda
        self._calls: list[list[Activity]] = []

    @contextmanager
    def record(self, wait: Job) -> Iterator[list[Activity]]:
        self._calls.append([])
        with self._profiler.record_function(_CALL):
            yield self._calls[-1]
        wait()

    @contextmanager
    def open(self) -> Iterator[None]:
        device = "cuda" if self._on_cuda else None
        with self._profiler.profile(use_device=device, use_kineto=True) as profile:
            yield
        with tempfile.TemporaryDirectory() as folder:
            profile.export_chrome_trace(f"{folder}/trace.json")
            trace = json.loads(Path(folder, "trace.json").read_bytes())
        events = [event for event in trace["traceEvents"] if event.get("ph") == "X"]
        read = cuda_activities if self._on_cuda else _cpu_activities
        for found, own in zip(self._calls, by_call(events), strict=True):
            found += read(own)


def source(*, on_cuda: bool) -> Source:
    session = _Session(on_cuda)
    if on_cuda:
        return Source(session.record, session=session.open, spare_calls=2, cupti_reader="torch")
    return Source(session.record, session=session.open)


def by_call(events: Sequence[Event]) -> Iterator[list[Event]]:
    """What the host did during each call, and the device's records of that, whenever they ran."""
    ordered = sorted(events, key=lambda event: (event["ts"], -event["dur"]))
    on_host = [event for event in ordered if event.get("cat") not in _ON_DEVICE]
    on_device = [event for event in ordered if event.get("cat") in _ON_DEVICE]
    for call in filter(_is_call, on_host):
        own = [event for event in on_host if _is_during(event, call)]
        requests = {_request(event) for event in own if event.get("cat") in _API}
        yield own + [event for event in on_device if _request(event) in requests]


def _is_call(event: Event) -> bool:
    return bool(event["name"] == _CALL and event.get("cat") == "user_annotation")


def _is_during(event: Event, call: Event) -> bool:
    return bool(call["ts"] <= event["ts"] < call["ts"] + call["dur"])


def _request(event: Event) -> object:
    """What ties a record on the device to the host's call: CUPTI's number, or the operator's."""
    facts = event.get("args") or {}
    return facts.get("correlation", facts.get("External id"))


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
    """Of one call. Kineto drops a record with no valid time, and says nothing."""
    call = next(filter(_is_call, events))
    enqueued = {_request(e) for e in events if e.get("cat") in _API and ENQUEUES.search(e["name"])}
    if enqueued - {_request(event) for event in events if event.get("cat") in _ON_DEVICE}:
        yield LOST
    launchers = {event["args"]["External id"]: outer for event, outer in _operators(events)}
    for event in events:
        kind, name, seconds = event.get("cat"), event["name"], event["dur"] * 1e-6
        facts = event.get("args") or {}
        # One kernel serves many operators, and the operator is what the code names.
        launcher = launchers.get(facts.get("External id"))
        origin = f" in {launcher['name']}" if launcher else ""
        if kind == "kernel":
            shared, registers = facts.get("shared memory", 0), facts.get("registers per thread", 0)
            title = kernel_name(name) + origin
            # On ROCm, the kernels of a graph have neither.
            yield launched(title, seconds, facts.get("grid"), facts.get("block"), shared, registers)
        elif kind == "gpu_memset":
            yield memset(seconds)
        elif kind == "gpu_memcpy":
            yield memcpy(name.split()[1], seconds, facts.get("bytes", 0))
        elif kind in _API and blocks_the_host(name) and _is_during(event, call):
            yield Activity(f"sync {name}{origin}", seconds, "syncs")
