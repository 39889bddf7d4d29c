"""nvbench: its JSON from before and after version 1.0, and the options that run a program.

A state is named by words as a shell would split them, such as `copy In=I8 Out=I16`.
"""

import json
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..model import Hardware
from .report import Benchmark, Report

NAME = "nvbench"
# The first that a state has counts. Every version has the means.
_GPU_TIMES = (
    *("nv/cold/time/gpu/mean", "Average GPU Time (Cold)"),
    *("nv/batch/time/gpu/mean", "Average GPU Time (Batch)"),
)
_CPU_TIME = "nv/cpu_only/time/cpu/mean"
_COUNTERS = {"nv/cold/bw/item_rate": "item/s", "nv/cold/bw/global/bytes_per_second": "B/s"}
_SELECTING = ("-b", "--benchmark", "-a", "--axis", "-d", "--device", "--devices")


def read(content: Any) -> list[Report]:
    gpus = {d["id"]: str(d["name"]).removeprefix("NVIDIA ") for d in content["devices"] or []}
    benchmarks = []
    for benchmark in content["benchmarks"] or []:
        states = benchmark.get("states") or []
        for state in states.values() if isinstance(states, dict) else states:
            benchmarks.append(_benchmark(str(benchmark["name"]), state, gpus))
    used = dict.fromkeys(filter(None, (benchmark.gpu for benchmark in benchmarks)))
    return [Report(NAME, benchmarks, Hardware(gpu=" and ".join(used) or None))]


def _by_key(items: Any, key: str) -> dict[Any, Any]:
    """Version 1.0 has lists where earlier ones have objects, and null for either if empty."""
    if isinstance(items, dict):
        return items
    return {item.get(key, item.get("name")): item for item in items or []}


def _value(summary: Any) -> Any:
    return (_by_key(summary.get("data"), "name") or summary)["value"]["value"]


def _benchmark(benchmark: str, state: Any, gpus: dict[int, str]) -> Benchmark:
    values = _by_key(state.get("axis_values"), "name")
    axes = [f"{name}={axis['value']}" for name, axis in values.items()]
    device = [f"Device={state['device']}"] if state.get("device") else []
    name, summaries = shlex.join([benchmark, *axes, *device]), _by_key(state["summaries"], "tag")
    if state.get("is_skipped"):
        reason = str(state.get("skip_reason") or "it gave no reason")
        is_error = reason.startswith("Unexpected error")  # it skips a state that raises
        return Benchmark(name, error=reason) if is_error else Benchmark(name, skipped=reason)
    tag = next((tag for tag in (*_GPU_TIMES, _CPU_TIME) if tag in summaries), None)
    if tag is None:
        return Benchmark(name, skipped="it measured no time")
    counters = {
        unit: float(_value(summaries[t])) for t, unit in _COUNTERS.items() if t in summaries
    }
    gpu = None if tag == _CPU_TIME else gpus.get(state.get("device", 0))
    return Benchmark(name, [float(_value(summaries[tag]))], counters=counters, gpu=gpu)


def listed(ask: Callable[[Sequence[str]], str], given: Sequence[str]) -> Callable[[str], bool]:
    """Whether the program has the benchmark of some state. `ask` runs it, and gives its output."""
    said = ask(["--jsonlist-benches"])
    content = json.JSONDecoder().raw_decode(said, said.index("{"))[0]
    starts = {shlex.quote(benchmark["name"]) for benchmark in content["benchmarks"]}
    return lambda name: any(f"{name} ".startswith(f"{start} ") for start in starts)


def arguments(
    given: Sequence[str], names: Sequence[str], seconds: float, repetitions: int, out: Path
) -> list[str]:
    """With no `names`, all that `given` selects. Options before the first `-b` hold for all."""
    usual = ["--json", str(out), "--timeout", f"{seconds:f}"]
    if not names:
        has_device = any(word in ("-d", "--device", "--devices") for word in given)
        return [*usual, *([] if has_device else ["-d", "0"]), *given]
    before = ["", *given]
    kept = [w for w, last in zip(given, before, strict=False) if {w, last}.isdisjoint(_SELECTING)]
    return [*usual, *kept, *(word for name in names for word in _selecting(name))]


def _selecting(name: str) -> list[str]:
    benchmark, *axes = shlex.split(name)
    device = axes.pop().removeprefix("Device=") if axes and axes[-1].startswith("Device=") else "0"
    # It cannot parse a value with one of these, so that whole axis runs.
    plain = (axis for axis in axes if not re.search(r"[,:\[\]]", axis))
    return ["-b", benchmark, "-d", device, *(word for axis in plain for word in ("-a", axis))]
