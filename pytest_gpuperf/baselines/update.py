"""Merging results into a baseline: the rules of `--gpuperf-update` and `gpuperf accept`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from ..errors import GpuperfError
from ..evidence import likeness, saved
from ..formats import store
from ..formats.files import failing_to
from ..formats.locks import lock_folder
from ..judge.inputs import GateOptions
from ..model import (
    BASELINE_FORMAT,
    PROBE,
    Baseline,
    Clock,
    Entry,
    Hardware,
    Key,
    Recording,
    Result,
    Run,
)

_DOUBTED = "the new figures are `inconclusive`. To take them all the same, remove its entry first"


@dataclass
class Changes:
    added: list[Key] = field(default_factory=list)
    replaced: dict[Key, str] = field(default_factory=dict)
    pruned: list[Key] = field(default_factory=list)
    kept: int = 0
    # Entries that stay because the recording could not show that they are out of date.
    doubted: list[Key] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.added or self.replaced or self.pruned)

    def describe(self, file: object) -> list[str]:
        pruned = f"{len(self.pruned)} pruned, " if self.pruned else ""
        counts = f"{len(self.added)} added, {len(self.replaced)} replaced, {pruned}"
        counts += f"{self.kept} within their limit"
        return [
            f"{'updated' if self else 'nothing to change in'} {file}: {counts}",
            *(f"  replaced {key}: {why}" for key, why in self.replaced.items()),
            *(f"  pruned {key}" for key in self.pruned),
            *(f"  kept {key}: {_DOUBTED}" for key in self.doubted),
        ]


def update(
    path: Path,
    run: Run,
    results: Sequence[Result],
    prune: Collection[Key] = (),
    untied: Collection[Key] = (),
) -> Changes:
    """Merge some of a run's results into the file as it is now, so concurrent updates all land."""
    if not path.exists() and not any(result.entry for result in results):
        return Changes()
    folder = path.resolve().parent
    with failing_to(f"create the folder {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
    with lock_folder(folder):
        empty = Baseline(format=BASELINE_FORMAT, hardware=run.hardware, entries=[])
        baseline = store.read(path) if path.exists() else empty
        for result in (r for r in results if not (r.entry and r.entry.is_portable)):
            clock = result.entry.clock if result.entry else result.clock
            require_same_hardware(path, baseline, result.id, result.hardware, clock)
        merged, changes = merge(baseline, run, results, prune, untied)
        if changes:
            store.write(path, merged)
    return changes


def _with_cpu(recorded: Hardware, now: Hardware) -> Hardware:
    """An imported file names no CPU until something is measured into it."""
    return replace(recorded, cpu=recorded.cpu or now.cpu)


def require_same_hardware(
    path: Path, baseline: Baseline, test: str, now: Hardware, clock: Clock
) -> None:
    if not likeness.same_hardware(_with_cpu(baseline.hardware, now), now, clock):
        raise GpuperfError(
            f"{path} is for {baseline.hardware}, and {test} ran on {now}. "
            "A baseline never mixes hardware: name another with --gpuperf-baseline=NAME."
        )


def merge(
    baseline: Baseline,
    run: Run,
    results: Sequence[Result],
    prune: Collection[Key] = (),
    untied: Collection[Key] = (),
) -> tuple[Baseline, Changes]:
    """Entries within their limit stay, so that small slowdowns add up against one figure.

    Those that are `untied` have their code in no commit, and are tied to this run's.
    """
    entries = {entry.key: entry for entry in baseline.entries}
    hardware, changes = baseline.hardware, Changes()
    options = GateOptions("update" if run.mode == "update" else "accept")
    time = run.time and run.time.replace(microsecond=0)
    recording = Recording(run.commit, run.clean, time, run.hardware.cpu, run.environment)
    for result in results:
        if result.entry is None:
            continue
        hardware = _with_cpu(hardware, result.hardware)
        if result.former_key != result.key and (former := entries.pop(result.former_key, None)):
            entries.setdefault(result.key, replace(former, id=result.id, timer=result.timer))
            changes.replaced[result.key] = "its id no longer holds an absolute path"
        new = store.rounded(replace(result.entry, recording=recording))
        if (old := entries.get(result.key)) is None:
            entries[new.key] = new
            changes.added.append(new.key)
            continue
        judged = saved.judge(result, old, baseline.hardware_of(old), options)
        if judged.update_reason:
            entries[new.key] = new
            changes.replaced[new.key] = judged.update_reason
        elif judged.verdict == "inconclusive":
            changes.doubted.append(new.key)
        elif new.key in untied and _reads_as_recorded(judged):
            gained = _with_newer_figures(old, new)
            entries[new.key] = replace(gained, code=new.code, recording=recording)
            changes.replaced[new.key] = "it is tied to today's code; its figures stay"
        elif run.mode == "update" and (gained := _with_newer_figures(old, new)) != old:
            entries[new.key] = gained
            changes.replaced[new.key] = "it gained figures that it lacked; its others stay"
        elif new.key not in changes.replaced:
            changes.kept += 1
    changes.pruned = sorted(key for key in prune if entries.pop(key, None))
    credit = baseline.credit if any(entry.imported for entry in entries.values()) else None
    return replace(baseline, hardware=hardware, credit=credit, entries=[*entries.values()]), changes


def _reads_as_recorded(result: Result) -> bool:
    """Later pairs are held to the code that an entry is tied to, so that must be no slower."""
    if not (shown := result.shown) or shown.judged_by == "pairs" or result.verdict != "pass":
        return False
    return not shown.metric.is_worse(shown.old, 2 * shown.new - shown.old)  # within half its limit


def _with_newer_figures(old: Entry, new: Entry) -> Entry:
    """Earlier formats lack what stalls, lost precision, a changed job and causes are found by."""
    if old.metric:
        return replace(old, metric=new.metric) if old.is_portable != new.is_portable else old
    if "mean" not in old.seconds[old.clock]:
        seconds = {clock: new.seconds.get(clock, {}) | old.seconds[clock] for clock in old.seconds}
        old = replace(old, seconds=seconds, dtype=new.dtype, error=new.error)
    # Probes say what state the machine was in for the latencies beside them, and for no others.
    values = {name: each for name, each in new.values.items() if not name.startswith(PROBE)}
    return replace(
        old,
        job=new.job | old.job,
        errors=old.errors or (new.errors if old.error == new.error else []),
        values=values | old.values,
        profile=old.profile or new.profile,
    )
