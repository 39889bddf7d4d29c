"""Taking a saved run into a baseline, for people who lack the hardware."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ...baselines import choose
from ...baselines.update import merge, update
from ...checkout import git
from ...errors import GpuperfError
from ...evidence import saved
from ...formats import store
from ...judge import strict
from ...judge.inputs import GateOptions
from ...model import Entry, Recording, Run


def baseline_of(run: Run) -> Path:
    """The file that the run used; or, if it had none of its own hardware, one beside it."""
    used = Path(run.baseline_path or "baselines/none.json")
    places = [Path(os.path.relpath(root / used)) for root in (Path.cwd(), *Path.cwd().parents)]
    if run.baseline_hardware and run.baseline_hardware.gpu == run.hardware.gpu:
        if found := next(filter(Path.is_file, places), None):
            return found
        raise GpuperfError(f"the run used {used}, which is not here. Name one with --baseline.")
    folder = next((place.parent for place in places if place.parent.is_dir()), used.parent)
    known = choose.read_all(folder)
    return choose.recorded_on(run.hardware, known) or choose.fresh_path(run.hardware, folder)


def accept(run: Run, path: Path, only: Sequence[str], improvements: bool) -> list[str]:
    """Update the file, and say what was done."""
    if run.mode == "against":
        raise GpuperfError(
            "this run compared with a ref, so it holds no figures for a baseline. "
            "Use a run of pytest --gpuperf or --gpuperf-update."
        )
    for pattern in only:
        if not any(strict.matches(result.key, [pattern]) for result in run.results):
            raise GpuperfError(f"no result of the run matches {pattern!r}")
    baseline = store.read(path) if path.exists() else None
    entries = {entry.key: entry for entry in baseline.entries} if baseline else {}
    options = GateOptions("compare" if run.mode == "update" else "accept")
    taken, refused = [], []
    for result in run.results:
        if only and not strict.matches(result.key, only):
            continue
        old = entries.get(result.key) or entries.get(result.former_key)
        recorded_on = baseline.hardware_of(old) if baseline and old else run.hardware
        if result.entry is None:
            cause = result.reason.partition("\n")[0] or "its timing is not to be trusted"
            refused.append(f"  not recorded: {result.key}: {cause}")
        elif (
            not improvements or saved.judge(result, old, recorded_on, options).verdict == "improved"
        ):
            taken.append(result)
    if baseline:
        replaced = merge(baseline, run, taken)[1].replaced
        _refuse_if_older(run, [entries[key] for key in replaced if key in entries], path)
    return update(path, run, taken).describe(path) + refused


def _refuse_if_older(run: Run, replaced: Sequence[Entry], path: Path) -> None:
    """A job that was run again later may still be of an earlier commit."""

    @cache
    def came_after(commit: str | None) -> bool:
        if not commit or not run.commit or commit == run.commit:
            return False
        return git.is_ancestor(run.commit, commit, path.parent)

    for entry in replaced:
        then = entry.recording or Recording()
        is_later = then.time and run.time and then.time.timestamp() > run.time.timestamp()
        if is_later or came_after(then.commit):
            raise GpuperfError(
                f"the run is older than the entry of {entry.key} in {path}, which it would "
                "replace. Nothing was changed. Accept a newer run, or name other tests with --only."
            )
