"""A run, a baseline or another tool's file, each read as a `Run`."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from msgspec import DecodeError, Raw, Struct, json
from msgspec.structs import replace

from ...errors import GpuperfError
from ...formats import migrations, store
from ...formats.files import MAX_JSON_BYTES, decode_json, read_text
from ...model import Result, Run, environment_of
from ...other_tools import files as other_tools
from ...other_tools.results import run_of


class Source(NamedTuple):
    name: str
    run: Run
    # If another tool timed it. Its figures can be judged only against that tool's.
    tool: str = ""
    is_baseline: bool = False


class _RunOrBaseline(Struct):
    """Tells a baseline from a run, without decoding their bulk."""

    format: int
    entries: Raw = Raw()


def read_run(path: Path) -> Run:
    source = read(path, path.stem)
    if source.tool or source.is_baseline:
        raise GpuperfError(f"{path} is not a run. Write one with pytest --gpuperf-json=FILE.")
    return source.run


def read(path: Path, name: str) -> Source:
    """Of a file with several runs, each test's last result on each hardware counts."""
    every = read_each(path, name)
    latest = {(r.key, r.hardware): r for source in every for r in source.run.results}.values()
    places = Counter(result.key for result in latest)
    results = [_named_by_hardware(r) if places[r.key] > 1 else r for r in latest]
    return every[-1]._replace(run=replace(every[-1].run, results=results))


def _named_by_hardware(result: Result) -> Result:
    id = f"{result.id} on {result.hardware}"
    return replace(result, id=id, entry=result.entry and replace(result.entry, id=id))


def read_each(path: Path, name: str) -> list[Source]:
    text = read_text(path, MAX_JSON_BYTES)
    try:
        is_baseline = bool(json.decode(text, type=_RunOrBaseline).entries)
    except (DecodeError, RecursionError):
        if (reports := other_tools.read(path)) is not None:
            return [Source(name, run_of(report), report.tool) for report in reports]
        is_baseline = '"entries":' in text  # its reader mends a merge, or names the damage
    if not is_baseline:
        return [Source(name, decode_json(text, path, Run, migrations.OF_RUNS))]
    baseline = store.parse(text, path)
    results = [Result.of_entry(entry, baseline.hardware) for entry in baseline.entries]
    environment = environment_of(baseline.entries, {})
    run = Run(hardware=baseline.hardware, environment=environment, results=results)
    run.notes = [baseline.credit] if baseline.credit else []
    return [Source(name, run, is_baseline=True)]
