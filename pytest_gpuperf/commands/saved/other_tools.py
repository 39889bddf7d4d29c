"""The JSON of other benchmark tools. pytest-benchmark's is read, and the rest are named."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ...errors import GpuperfError
from ...records import DEFAULT_TIMER, Entry, Hardware, Recording
from ...storage.files import MAX_JSON_BYTES, read_text
from ...units import count

# The keys at the top of each tool's files.
_TOOLS = {
    "Google Benchmark": {"context", "benchmarks"},
    "nvbench": {"devices", "benchmarks"},
    "asv": {"commit_hash", "results"},
    "pyperf": {"benchmarks", "metadata"},
    "pytest-codspeed": {"creator", "instrument"},
}
_SHORTEST_S = 1e-12


class _Stats(Struct):
    min: float
    median: float | None = None
    mean: float | None = None


class _Timing(Struct):
    stats: _Stats
    name: str = ""
    fullname: str = ""


class Benchmarks(Struct):
    """Every version of pytest-benchmark, whose hooks may put anything in the two `info`s."""

    benchmarks: list[_Timing]
    machine_info: dict[str, Any] = {}
    commit_info: dict[str, Any] = {}
    saved: str = msgspec.field(default="", name="datetime")

    @property
    def entries(self) -> list[Entry]:
        return list({entry.id: entry for entry in map(_entry, self.benchmarks)}.values())

    @property
    def hardware(self) -> Hardware:
        machine = self.machine_info
        cpu: Any = machine["cpu"] if isinstance(machine.get("cpu"), dict) else {}
        names = (
            cpu.get("brand_raw"),
            cpu.get("brand"),
            machine.get("processor"),
            machine.get("node"),
        )
        name = " ".join(str(next(filter(None, names), "unknown CPU")).split())
        cores = cpu.get("count")
        return Hardware(cpu=f"{name} ({count(cores, 'core')})" if isinstance(cores, int) else name)

    @property
    def recording(self) -> Recording:
        commit, python = str(self.commit_info.get("id")), self.machine_info.get("python_version")
        environment = {"python": str(python)} if python else {}
        return Recording(commit=commit if len(commit) >= 40 else None, environment=environment)

    @property
    def time(self) -> datetime | None:
        try:
            return datetime.fromisoformat(self.saved)
        except ValueError:
            return None


def _entry(timing: _Timing) -> Entry:
    stats = timing.stats
    least, middle = (
        max(_SHORTEST_S, s) for s in (stats.min, stats.median or stats.mean or stats.min)
    )
    return Entry(
        id=timing.fullname or timing.name,
        timer=DEFAULT_TIMER,
        backend="host",
        method="host",
        cache="warm",
        clock="host",
        seconds={"host": {"min": [least], "median": [middle]}},
    )


def read(path: Path) -> Benchmarks | None:
    """None if it is meant as a file of ours, sound or not."""
    try:
        content = json.loads(read_text(path, MAX_JSON_BYTES))  # only this takes a bare Infinity
    except (ValueError, RecursionError):
        return None
    keys = set(content) if isinstance(content, dict) else set()
    if keys & {"format", "entries", "hardware"}:
        return None
    tool = next((name for name, own in _TOOLS.items() if own <= keys), None)
    if tool or "benchmarks" not in keys:
        raise GpuperfError(
            f"{path} is {f'a file of {tool}' if tool else 'JSON of another kind'}. gpuperf reads "
            "its own runs and baselines, and the JSON of pytest-benchmark."
        )
    try:
        return msgspec.convert(content, Benchmarks)
    except msgspec.ValidationError as error:
        raise GpuperfError(
            f"{path} lists benchmarks, but not as pytest-benchmark does: {error}. "
            "Write it with --benchmark-json=FILE."
        ) from None
