"""A run, a baseline or pytest-benchmark's JSON, each read as a `Run`."""

from dataclasses import dataclass
from pathlib import Path

from msgspec import Raw, Struct

from ..baselines import store
from ..errors import GpuperfError
from ..files import read_json
from ..migrations import run_from_1
from ..records import DEFAULT_TIMER, Entry, Hardware, Result, Run, Seconds
from ..units import count


@dataclass(frozen=True)
class Source:
    name: str
    run: Run
    # Timed by another tool, whose figures can be judged only against its own.
    foreign: bool = False


class _JSON(Struct):
    """Tells the three kinds apart, without decoding their bulk."""

    entries: Raw = Raw()
    benchmarks: Raw = Raw()


class _Stats(Struct):
    min: Seconds
    median: Seconds


class _Timing(Struct):
    fullname: str
    stats: _Stats


class _Cpu(Struct):
    brand_raw: str = "unknown CPU"
    count: int = 1


class _Machine(Struct):
    cpu: _Cpu
    python_version: str


class _Benchmark(Struct):
    machine_info: _Machine
    benchmarks: list[_Timing]


def read_run(path: Path) -> Run:
    kind = read_json(path, _JSON)
    if kind.entries or kind.benchmarks:
        raise GpuperfError(f"{path} is not a run. Write one with pytest --gpuperf-json=FILE.")
    return read_json(path, Run, [run_from_1])


def read(path: Path, name: str) -> Source:
    kind = read_json(path, _JSON)
    if kind.benchmarks:
        return Source(name, _from_pytest_benchmark(read_json(path, _Benchmark)), foreign=True)
    if kind.entries:
        baseline = store.read(path)
        environment = baseline.environment({}, baseline.entries)
        return Source(name, _run_of(baseline.entries, baseline.hardware, environment))
    return Source(name, read_json(path, Run, [run_from_1]))


def _from_pytest_benchmark(saved: _Benchmark) -> Run:
    machine = saved.machine_info
    entries = [
        Entry(
            id=timing.fullname,
            timer=DEFAULT_TIMER,
            backend="host",
            method="host",
            cache="warm",
            clock="host",
            seconds={"host": {"min": [timing.stats.min], "median": [timing.stats.median]}},
        )
        for timing in saved.benchmarks
    ]
    cpu = f"{' '.join(machine.cpu.brand_raw.split())} ({count(machine.cpu.count, 'core')})"
    return _run_of(entries, Hardware(cpu=cpu), {"python": machine.python_version})


def _run_of(entries: list[Entry], hardware: Hardware, environment: dict[str, str]) -> Run:
    results = [
        Result(
            id=entry.id,
            timer=entry.timer,
            backend=entry.backend,
            clock=entry.clock,
            median_s=entry.median_s,
            statistic="median",
            now_s=entry.median_s,
            processes=entry.processes,
            hardware=hardware,
            entry=entry,
        )
        for entry in entries
    ]
    return Run(hardware=hardware, environment=environment, results=results)
