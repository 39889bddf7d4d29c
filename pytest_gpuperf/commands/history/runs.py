"""Saved runs, read for their few figures alone, and put in commit order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec import DecodeError, Struct, json
from msgspec.structs import replace

from ...errors import GpuperfError
from ...formats.files import MAX_JSON_BYTES, read_text
from ...model import RUN_FORMAT, Clock, Entry, Hardware, Key, Metric, Times, Verdict
from ...reports.text import in_natural_order
from ...units import count
from ..saved import sources
from . import commits

_UNDATED = datetime.min.replace(tzinfo=UTC)


class Reading(NamedTuple):
    value: float
    # What must stay the same for two readings to be compared; None where it is not known.
    terms: dict[str, str | None] | None = None
    # Against a ref: the change, and whether fresh processes confirmed it.
    ratio: float | None = None
    is_confirmed: bool = False
    # Of a figure.
    metric: Metric | None = None


@dataclass(frozen=True)
class SavedRun:
    # Its commit or, with none, its file.
    name: str
    commit: str | None
    time: datetime
    hardware: str
    environment: dict[str, str]
    # None for a test that ran and gave no figure to trust.
    readings: dict[Key, Reading | None]
    # The start of the commit that it was compared with, or the folder.
    ref: str | None = None


class _Entry(Struct):
    method: str
    cache: str
    clock: Clock
    seconds: dict[Clock, Times] = {}
    metric: Metric | None = None
    inputs: str | None = None
    model: str | None = None


class _Result(Struct):
    id: str
    timer: str
    backend: str
    verdict: Verdict
    median_s: float | None
    now_s: float | None
    value: float = 0.0
    statistic: str | None = "min"
    tolerance: float = 0.0
    ratio: float | None = None
    entry: _Entry | None = None
    unrecorded: _Entry | None = None


class _Run(Struct):
    """Samples are most of a file, and decoding them would take most of the time."""

    format: int
    results: list[_Result]
    mode: str = "gate"
    commit: str | None = None
    time: datetime | None = None
    hardware: Hardware = Hardware()
    environment: dict[str, str] = {}
    baseline: str | None = None


def read_all(paths: Sequence[Path]) -> tuple[list[SavedRun], list[str]]:
    """The runs in order, and why any file of a folder was passed over."""
    runs, passed_over = [], []
    for file in dict.fromkeys(file for path in paths for file in _files(path)):
        try:
            runs += _read(file)
        except GpuperfError as error:
            if file in paths:
                raise
            passed_over.append(str(error))
    if not runs:
        remedy = "found no run. Write them with pytest --gpuperf-json=FILE."
        raise GpuperfError("\n".join([remedy, *passed_over[:3]]))
    runs.sort(key=lambda run: run.time)
    places, on_branches = commits.in_order({run.commit for run in runs if run.commit})
    if aside := [run for run in runs if run.commit in on_branches]:
        passed_over.append(f"{count(len(aside), 'run')} of branches beside the main line")
    # A run whose commit is not in this clone follows the run that was made before it.
    place, placed = -1, []
    for run in (run for run in runs if run.commit not in on_branches):
        place = places.get(run.commit or "", place)
        placed.append((place, run))
    return [run for _, run in sorted(placed, key=lambda pair: pair[0])], passed_over


def _files(path: Path) -> list[Path]:
    found = (f for f in path.rglob("*") if f.suffix in (".json", ".jsonl") and f.is_file())
    return sorted(found, key=lambda f: in_natural_order(str(f))) if path.is_dir() else [path]


def _read(file: Path) -> list[SavedRun]:
    try:
        run = json.decode(read_text(file, MAX_JSON_BYTES), type=_Run)
    except (DecodeError, RecursionError):
        return _of_another_kind(file)
    if not 1 <= run.format <= RUN_FORMAT:
        return _of_another_kind(file)
    is_paired = run.mode == "against"
    readings = {Key(r.id, r.timer, r.backend): _reading_of(r, is_paired) for r in run.results}
    short = re.search(r"\(([0-9a-f]{8})\)$", run.baseline or "")
    ref = (short[1] if short else run.baseline or "") if is_paired else None
    hardware, time = str(run.hardware), _aware(run.time)
    name = run.commit or str(file.with_suffix(""))
    return [SavedRun(name, run.commit, time, hardware, run.environment, readings, ref)]


def _of_another_kind(file: Path) -> list[SavedRun]:
    """Another tool's. For anything else, the full reader says what is wrong."""
    found = []
    for source in sources.read_each(file, file.stem):
        if not source.tool:
            raise GpuperfError(f"{file} is a baseline. Write runs with --gpuperf-json=FILE.")
        run, hardware = source.run, f"{source.run.hardware}, by {source.tool}"
        readings = {r.key: _reading_of_entry(r.entry) if r.entry else None for r in run.results}
        name, time = run.commit or str(file.with_suffix("")), _aware(run.time)
        found.append(SavedRun(name, run.commit, time, hardware, run.environment, readings))
    return found


def _reading_of_entry(entry: Entry) -> Reading:
    terms: dict[str, str | None] = {name: str(value) for name, value in entry.job.items()}
    if entry.metric:
        return Reading(entry.typical, terms, metric=replace(entry.metric, tolerance=0.05))
    return Reading(min(entry.seconds[entry.clock].get("min", [entry.typical])), terms)


def _reading_of(result: _Result, is_paired: bool) -> Reading | None:
    measured = result.entry or result.unrecorded
    if measured and measured.metric:
        metric = replace(measured.metric, tolerance=result.tolerance)
        # Only a ratio can be chained, and a portable figure needs no chain.
        if is_paired and result.ratio and not metric.portable:
            reading = _paired_reading(result, result.value)
            return reading and reading._replace(metric=metric)
        terms = {"inputs": measured.inputs, "unit": metric.unit}
        is_sound = result.entry or result.verdict == "regressed"
        return Reading(result.value, terms, metric=metric) if is_sound else None
    if not (result.now_s and result.median_s and result.now_s > 0):
        return None
    if is_paired:
        return _paired_reading(result, result.now_s)
    if entry := result.entry:  # its fastest call, which is the steadiest figure
        figures = entry.seconds.get(entry.clock, {})
        terms = {"inputs": entry.inputs, "model": entry.model, "cache policy": entry.cache}
        terms["timing method"] = f"{entry.method} {entry.clock}"
        return Reading(min(figures.get("min", [result.median_s])), terms)
    is_over_a_budget = result.verdict == "regressed" and result.statistic == "min"
    return Reading(result.now_s) if is_over_a_budget else None


def _paired_reading(result: _Result, value: float) -> Reading | None:
    if result.verdict == "incomparable":
        return Reading(value, {"inputs": "changed"}, 1.0)
    if result.verdict not in ("pass", "improved", "regressed") or (result.ratio or 0) <= 0:
        return None
    return Reading(value, None, result.ratio, result.verdict != "pass")


def _aware(time: datetime | None) -> datetime:
    return time.replace(tzinfo=time.tzinfo or UTC) if time else _UNDATED
