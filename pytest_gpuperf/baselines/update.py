"""Merging results into a baseline: the rules of `--gpuperf-update` and `gpuperf accept`."""

import hashlib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..errors import GpuperfError
from ..files import make_folder, write_text
from ..gate import comparison, limits
from ..locks import lock_folder
from ..records import BASELINE_FORMAT, Baseline, Entry, Hardware, Key, Recording, Result
from ..units import change, percent
from . import store


@dataclass
class Changes:
    added: list[Key] = field(default_factory=list)
    replaced: dict[Key, str] = field(default_factory=dict)
    pruned: list[Key] = field(default_factory=list)
    kept: int = 0

    def __bool__(self) -> bool:
        return bool(self.added or self.replaced or self.pruned)

    def describe(self, file: object) -> list[str]:
        counts = (
            f"{len(self.added)} added, {len(self.replaced)} replaced, "
            + (f"{len(self.pruned)} pruned, " if self.pruned else "")
            + f"{self.kept} within their limit"
        )
        return [
            f"{'updated' if self else 'nothing to change in'} {file}: {counts}",
            *(f"  replaced {key}: {why}" for key, why in self.replaced.items()),
            *(f"  pruned {key}" for key in self.pruned),
        ]


def update(
    path: Path,
    results: Sequence[Result],
    recording: Recording,
    machine: Hardware,
    prune: Collection[Key] = (),
) -> Changes:
    """Merge into the file as it is now, so that concurrent updates all land."""
    if not path.exists() and not any(result.entry for result in results):
        return Changes()
    folder = path.resolve().parent
    make_folder(folder)
    with lock_folder(folder):
        empty = Baseline(format=BASELINE_FORMAT, hardware=machine, entries=[])
        baseline = store.read(path) if path.exists() else empty
        for result in results:
            require_same_hardware(path, baseline, result)
        merged, changes = merge(baseline, results, recording, prune)
        if changes:
            write_text(path, store.render(merged))
    return changes


def _with_cpu(recorded: Hardware, result: Result) -> Hardware:
    """An imported file names no CPU until something is measured into it."""
    return replace(recorded, cpu=recorded.cpu or result.hardware.cpu)


def require_same_hardware(path: Path, baseline: Baseline, result: Result) -> None:
    recorded = _with_cpu(baseline.hardware, result)
    clock = result.entry.clock if result.entry else result.clock
    if not comparison.same_hardware(recorded, result.hardware, clock):
        raise GpuperfError(
            f"{path} is for {baseline.hardware}, and {result.key} ran on {result.hardware}. "
            "A baseline never mixes hardware: name another with --gpuperf-baseline=NAME."
        )


def merge(
    baseline: Baseline,
    results: Sequence[Result],
    recording: Recording,
    prune: Collection[Key] = (),
) -> tuple[Baseline, Changes]:
    entries = {entry.key: entry for entry in baseline.entries}
    hardware, changes = baseline.hardware, Changes()
    # Named by its content, so that updates on two branches do not choose one name.
    name = hashlib.sha256(msgspec.json.encode(recording, order="sorted")).hexdigest()[:8]
    for result in results:
        if result.entry is None:
            continue
        hardware = _with_cpu(hardware, result)
        new, old = store.rounded(replace(result.entry, recording=name)), entries.get(result.key)
        if old is None:
            entries[new.key] = new
            changes.added.append(new.key)
        elif why := _why_replace(old, new, result.tolerance, result.floor_s):
            entries[new.key] = _inheriting_noise(new, old)
            changes.replaced[new.key] = why
        else:
            changes.kept += 1
    changes.pruned = sorted(key for key in prune if entries.pop(key, None))
    credit = baseline.credit if any(entry.imported for entry in entries.values()) else None
    merged = replace(
        baseline,
        hardware=hardware,
        credit=credit,
        recordings=baseline.recordings | {name: recording},
        entries=list(entries.values()),
    )
    return merged, changes


def _why_replace(old: Entry, new: Entry, tolerance: float, floor_s: float) -> str:
    """Entries within their limit stay, so that small slowdowns add up against one figure."""
    if old.imported:
        return "was imported"
    if mismatch := comparison.mismatch(old, new):
        return mismatch
    found = comparison.deltas(old, new, tolerance, floor_s, pick=comparison.middles)
    if not found:
        return "work left the device clock"
    delta = comparison.deciding(found)
    if delta.slower or delta.faster:
        return f"{change(delta.ratio)} ({delta.statistic})"
    narrower = limits.limit(new, delta.clock, delta.statistic, tolerance, floor_s)
    if narrower <= delta.limit / 2 and delta.ratio * (1 + narrower) <= 1 + delta.limit:
        return f"limit narrowed from {percent(delta.limit)} to {percent(narrower)}"
    return ""


def _inheriting_noise(new: Entry, old: Entry) -> Entry:
    """Too few processes cannot show their noise. Without the old figure, the limit would widen."""
    if new.processes >= limits.MIN_PROCESSES_FOR_NOISE:
        return new
    known = {name: limits.noise(old, old.clock, name) for name in old.seconds[old.clock]}
    noise = {name: min(value, 1.0) for name, value in known.items() if math.isfinite(value)}
    return store.rounded(replace(new, noise=noise))
