"""nvbench: its JSON from before and after version 1.0, and the options that run a program.

A state is named by words as a shell would split them, such as `copy In=I8 Out=I16`.
"""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..errors import GpuperfError
from ..formats.files import tail
from ..model import Hardware
from .report import Benchmark, Report, number, numbered, unnumbered

NAME = "nvbench"
# The first that a state has counts. Every version has the means.
_GPU_TIMES = (
    *("nv/cold/time/gpu/mean", "Average GPU Time (Cold)"),
    *("nv/batch/time/gpu/mean", "Average GPU Time (Batch)"),
)
_CPU_TIME, _COLD_SAMPLES = "nv/cpu_only/time/cpu/mean", "nv/cold/sample_size"
_COUNTERS = {"nv/cold/bw/item_rate": "item/s", "nv/cold/bw/global/bytes_per_second": "B/s"}
# Two means of the same code lie within so many standard errors of one, 19 times in 20.
_STANDARD_ERRORS = 2.8
_DEVICE_OPTIONS = ("-d", "--device", "--devices")


def read(content: Any) -> list[Report]:
    gpus = {int(d["id"]): str(d["name"]).removeprefix("NVIDIA ") for d in content["devices"] or []}
    benchmarks = []
    for benchmark in content["benchmarks"] or []:
        states = benchmark.get("states") or []
        for state in states.values() if isinstance(states, dict) else states:
            benchmarks.append(_benchmark(str(benchmark["name"]), state, gpus))
    used = dict.fromkeys(filter(None, (benchmark.gpu for benchmark in benchmarks)))
    return [Report(NAME, numbered(benchmarks), Hardware(gpu=" and ".join(used) or None))]


def _by_key(items: Any, key: str) -> dict[Any, Any]:
    """Version 1.0 has lists where earlier ones have objects, and null for either if empty."""
    if isinstance(items, dict):
        return items
    return {item.get(key, item.get("name")): item for item in items or []}


def _value(summary: Any) -> float:
    return number((_by_key(summary.get("data"), "name") or summary)["value"]["value"])


def _benchmark(benchmark: str, state: Any, gpus: dict[int, str]) -> Benchmark:
    values = _by_key(state.get("axis_values"), "name")
    axes = [f"{name}={axis['value']}" for name, axis in values.items()]
    device = [f"Device={state['device']}"] if int(state.get("device") or 0) else []
    name, summaries = shlex.join([benchmark, *axes, *device]), _by_key(state["summaries"], "tag")
    if state.get("is_skipped"):
        reason = str(state.get("skip_reason") or "it gave no reason")
        is_error = reason.startswith("Unexpected error")  # it skips a state that raises
        return Benchmark(name, error=reason) if is_error else Benchmark(name, skipped=reason)
    if _COLD_SAMPLES in summaries and not _value(summaries[_COLD_SAMPLES]):
        # Its batch time, taken with a warm cache, cannot stand in.
        return Benchmark(name, error="nvbench dropped all its samples, as the GPU was throttled")
    tag = next((tag for tag in (*_GPU_TIMES, _CPU_TIME) if tag in summaries), None)
    if tag is None:
        return Benchmark(name, skipped="it measured no time")
    counters = {unit: _value(summaries[t]) for t, unit in _COUNTERS.items() if t in summaries}
    gpu = None if tag == _CPU_TIME else gpus.get(int(state.get("device") or 0))
    found = Benchmark(name, [_value(summaries[tag])], counters=counters, gpu=gpu)
    with suppress(KeyError, ZeroDivisionError):
        spread = _value(summaries[tag.replace("/mean", "/stdev/relative")])
        samples = _value(summaries[tag.partition("/time/")[0] + "/sample_size"])
        found.noise = _STANDARD_ERRORS * spread / samples**0.5
    return found


class CommandLine:
    """Options before the first `-b` hold for all benchmarks, and later ones for their own.

    Ours follow the user's of the first kind, whose first words may be for an interpreter.
    """

    tool = NAME

    def __init__(self, given: Sequence[str], ask: Callable[[Sequence[str]], str]) -> None:
        """`ask` runs the program, and gives its output."""
        self.given, self._ask, self.environ = given, ask, dict[str, str]()
        starts = [at for at, word in enumerate(given) if word in ("-b", "--benchmark")]
        self._for_all, *self._sections = (given[a:b] for a, b in pairwise([0, *starts, None]))
        devices = (value for option, value in pairwise(given) if option in _DEVICE_OPTIONS)
        self.card = int([*re.findall(r"\d+", next(devices, "")), 0][0])

    def _list(self, *options: str) -> str:
        return self._ask([*self._for_all, *options, "--jsonlist-benches"])

    @cached_property
    def _keeping_samples(self) -> dict[str, str]:
        """It drops the samples of a card that has idled, and then rests for longer than a turn.

        Versions before April 2025 do neither, and refuse the option.
        """
        with suppress(GpuperfError):
            self._list("--throttle-threshold", "0")
            return {"--throttle-threshold": "0"}
        return {}

    @cached_property
    def _listed(self) -> list[Any]:
        said = self._list()
        return list(json.JSONDecoder().raw_decode(said, said.index("{"))[0]["benchmarks"])

    def has(self, name: str) -> bool:
        """Whether it has the benchmark of that state."""
        return any(f"{name} ".startswith(f"{shlex.quote(b['name'])} ") for b in self._listed)

    def arguments(
        self, names: Sequence[str], seconds: float, repetitions: int, out: Path
    ) -> list[str]:
        """With no `names`, all that the user selects."""
        usual = {"--timeout": f"{seconds:f}"} | self._keeping_samples
        if set(self._for_all).isdisjoint(_DEVICE_OPTIONS):
            usual["-d"] = "0"
        ours = [word for pair in usual.items() if pair[0] not in self._for_all for word in pair]
        states = dict.fromkeys(map(unnumbered, names))
        sections = [section for state in states for section in self._selecting(state)]
        chosen = (word for section in sections or self._sections for word in section)
        return [*self._for_all, "--json", str(out), *ours, *chosen]

    def _selecting(self, state: str) -> Iterator[list[str]]:
        """By index, since it takes a name such as `2d_copy` for a number."""
        name, *axes = shlex.split(state)
        device = axes.pop().partition("=")[2] if axes and axes[-1].startswith("Device=") else "0"
        # It cannot parse a value with one of these, so that whole axis runs.
        plain = [word for axis in axes if not re.search(r"[,:\[\]]", axis) for word in ("-a", axis)]
        needed = {axis.partition("=")[0] for axis in axes}
        for index, listed in enumerate(self._listed):
            has_axes = "axes" not in listed or needed == set(_by_key(listed["axes"], "name"))
            if listed["name"] == name and has_axes:
                users = (s[2:] for s in self._sections if s[1] in (name, str(index)))
                own = max(users, key=lambda words: len({*words} & {*axes}), default=[])
                yield ["-b", str(index), *own, "-d", device, *plain]

    def progress(self, out: Path, log: Path) -> int:
        """It writes its file last, and meanwhile counts the states in lines like `Run:  [3/8]`."""
        return max(map(int, re.findall(rb"Run: .{0,20}?\[(\d+)/\d+\]", tail(log))), default=0)
