"""A run, a baseline or pytest-benchmark's JSON, each read as a `Run`."""

from dataclasses import dataclass
from pathlib import Path

from msgspec import Raw, Struct
from msgspec.structs import replace

from ...baselines import store
from ...errors import GpuperfError
from ...records import Entry, Hardware, Metric, Result, Run, environment_of
from ...storage import migrations
from ...storage.files import read_json
from . import other_tools


@dataclass(frozen=True)
class Source:
    name: str
    run: Run
    # Timed by another tool, whose figures can be judged only against its own.
    foreign: bool = False
    is_baseline: bool = False


class _RunOrBaseline(Struct):
    """Tells a baseline from a run, without decoding their bulk."""

    format: int
    entries: Raw = Raw()


def read_run(path: Path) -> Run:
    source = read(path, path.stem)
    if source.foreign or source.is_baseline:
        raise GpuperfError(f"{path} is not a run. Write one with pytest --gpuperf-json=FILE.")
    return source.run


def read(path: Path, name: str) -> Source:
    try:
        is_baseline = bool(read_json(path, _RunOrBaseline).entries)
    except GpuperfError:
        if (saved := other_tools.read(path)) is None:
            raise
        run = _run_of(saved.entries, saved.hardware, saved.recording.environment)
        return Source(
            name, replace(run, commit=saved.recording.commit, time=saved.time), foreign=True
        )
    if is_baseline:
        baseline = store.read(path)
        environment = environment_of(baseline.entries, {})
        run = _run_of(baseline.entries, baseline.hardware, environment)
        return Source(name, run, is_baseline=True)
    return Source(name, read_json(path, Run, migrations.OF_RUNS))


def _run_of(entries: list[Entry], hardware: Hardware, environment: dict[str, str]) -> Run:
    results = [_result_of(entry, hardware) for entry in entries]
    return Run(hardware=hardware, environment=environment, results=results)


def _result_of(entry: Entry, hardware: Hardware) -> Result:
    metric = entry.metric or Metric.of_latency(entry.clock, "median")
    typical_s = entry.typical if metric.unit == "s" else None
    return Result(
        id=entry.id,
        timer=entry.timer,
        backend=entry.backend,
        clock=entry.clock,
        statistic=metric.statistic,
        unit=metric.unit,
        better=metric.better,
        value=entry.typical,
        median_s=typical_s,
        now_s=typical_s,
        processes=entry.processes,
        hardware=hardware,
        entry=entry,
    )
