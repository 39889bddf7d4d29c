"""Merging results into a baseline: the rules of `--gpuperf-update` and `gpuperf accept`."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..errors import GpuperfError
from ..gate import comparable, deltas
from ..gate.decision import decide
from ..gate.evidence import Terms, from_result
from ..records import BASELINE_FORMAT, Baseline, Clock, Entry, Hardware, Key, Recording, Result, Run
from ..storage.files import make_folder, write_text
from ..storage.locks import lock_folder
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


def update(path: Path, run: Run, results: Sequence[Result], prune: Collection[Key] = ()) -> Changes:
    """Merge some of a run's results into the file as it is now, so concurrent updates all land."""
    if not path.exists() and not any(result.entry for result in results):
        return Changes()
    folder = path.resolve().parent
    make_folder(folder)
    with lock_folder(folder):
        empty = Baseline(format=BASELINE_FORMAT, hardware=run.hardware, entries=[])
        baseline = store.read(path) if path.exists() else empty
        for result in results:
            clock = result.entry.clock if result.entry else result.clock
            require_same_hardware(path, baseline, result.id, result.hardware, clock)
        merged, changes = merge(baseline, run, results, prune)
        if changes:
            write_text(path, store.render(merged))
    return changes


def _with_cpu(recorded: Hardware, now: Hardware) -> Hardware:
    """An imported file names no CPU until something is measured into it."""
    return replace(recorded, cpu=recorded.cpu or now.cpu)


def require_same_hardware(
    path: Path, baseline: Baseline, test: str, now: Hardware, clock: Clock
) -> None:
    if not comparable.same_hardware(_with_cpu(baseline.hardware, now), now, clock):
        raise GpuperfError(
            f"{path} is for {baseline.hardware}, and {test} ran on {now}. "
            "A baseline never mixes hardware: name another with --gpuperf-baseline=NAME."
        )


def merge(
    baseline: Baseline, run: Run, results: Sequence[Result], prune: Collection[Key] = ()
) -> tuple[Baseline, Changes]:
    """Entries within their limit stay, so that small slowdowns add up against one figure."""
    entries = {entry.key: entry for entry in baseline.entries}
    hardware, changes = baseline.hardware, Changes()
    terms = Terms("update" if run.mode == "update" else "accept")
    recording = Recording(run.hardware.cpu, run.commit, run.environment)
    # Named by its content, so that updates on two branches do not choose one name.
    name = hashlib.sha256(msgspec.json.encode(recording, order="sorted")).hexdigest()[:8]
    for result in results:
        if result.entry is None:
            continue
        hardware = _with_cpu(hardware, result.hardware)
        if result.former_id and (former := entries.pop(result.former_key, None)):
            entries.setdefault(result.key, replace(former, id=result.id))
            changes.replaced[result.key] = "its id no longer holds an absolute path"
        new, old = store.rounded(replace(result.entry, recording=name)), entries.get(result.key)
        if old is None:
            entries[new.key] = new
            changes.added.append(new.key)
        elif why := decide(from_result(result, old, baseline.hardware_of(old)), terms).outdates:
            entries[new.key] = _inheriting_noise(new, old)
            changes.replaced[new.key] = why
        elif run.mode == "update" and (gained := _with_newer_figures(old, new)) != old:
            entries[new.key] = gained
            changes.replaced[new.key] = "it gained figures that it lacked; its others stay"
        elif new.key not in changes.replaced:
            changes.kept += 1
    changes.pruned = sorted(key for key in prune if entries.pop(key, None))
    merged = replace(
        baseline,
        hardware=hardware,
        credit=baseline.credit if any(entry.imported for entry in entries.values()) else None,
        recordings=baseline.recordings | {name: recording},
        entries=list(entries.values()),
    )
    return merged, changes


def _with_newer_figures(old: Entry, new: Entry) -> Entry:
    """Format 1 lacks what rare stalls, lost precision and causes are found by."""
    if "mean" not in old.seconds[old.clock]:
        seconds = {clock: new.seconds.get(clock, {}) | old.seconds[clock] for clock in old.seconds}
        old = replace(old, seconds=seconds, dtype=new.dtype, error=new.error)
    return replace(old, profile=old.profile or new.profile)


def _inheriting_noise(new: Entry, old: Entry) -> Entry:
    """Too few processes cannot show their noise. Without the old figure, the limit would widen."""
    if new.processes >= deltas.PROCESSES_THAT_SHOW_NOISE or old.imported:
        return new
    noise = {name: min(deltas.noise(old, old.clock, name), 1.0) for name in old.seconds[old.clock]}
    return store.rounded(replace(new, noise=noise))
