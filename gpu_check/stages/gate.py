"""False alarms and planted slowdowns on real kernels, against a baseline and against a ref."""

import json
import shutil
from pathlib import Path
from statistics import median
from typing import Any

from ..stage import Stage

MINUTES = 8
_DURATIONS_US, _SLOWDOWNS, _TOLERANCE = (10, 100, 1000, 10_000), (0, 0, 0, 2, 5, 10), 1
# A CPU is far noisier, and its launches alone take longer than the shortest kernel.
_COARSER, _CPU_DURATIONS_US = 20, (500, 5000)


def run(stage: Stage) -> None:
    stage.on_each([stage.machine.for_kernels, "torch"], _try)


def _try(stage: Stage, spec: str) -> None:
    machine = stage.machine
    factor = _COARSER if machine.rehearsal else 1
    durations: tuple[int, ...] = _CPU_DURATIONS_US if machine.rehearsal else _DURATIONS_US
    slowdowns = [factor * percent for percent in _SLOWDOWNS]
    keys: dict[str, object] = {"tolerance": f"{factor * _TOLERANCE}%", "processes": 3}
    if machine.quick:
        durations, slowdowns = durations[:1], [0, slowdowns[-1]]
        keys |= {"processes": 1, "max_time": "20ms"}
    project = stage.project("kernels", spec, **keys)
    _plan(project, durations, [0] * len(slowdowns))
    stage.python("test_it.py", spec, cwd=project).required()
    stage.pytest("--gpuperf-update", cwd=project).required()
    stage.commit(project)
    old = shutil.copytree(project, f"{project}-old", ignore=shutil.ignore_patterns(".git"))
    _plan(project, durations, slowdowns)
    for name, args in (("a baseline", []), ("a ref", [f"--gpuperf-against={old}"])):
        results = stage.gate(project, *args)["results"]
        for percent in sorted(set(slowdowns)):
            planted = [r for r in results if slowdowns[r["params"]["copy"]] == percent]
            _score(stage, f"{spec} against {name}", percent, planted)


def _plan(project: Path, durations_us: tuple[int, ...], slowdowns: list[int]) -> None:
    plan = {"durations_us": durations_us, "slowdowns": slowdowns}
    (project / "plan.json").write_text(json.dumps(plan))


def _score(stage: Stage, gate: str, percent: int, results: list[dict[str, Any]]) -> None:
    right = ("regressed",) if percent else ("pass",)
    wrong = [f"{r['params']['us']} us {r['verdict']}" for r in results if r["verdict"] not in right]
    read = median([result["ratio"] - 1 for result in results if result["ratio"]] or [0])
    detail = f"{len(results) - len(wrong)} of {len(results)}, read as {read:+.1%}"
    what = f"+{percent}% is caught" if percent else "unchanged code passes"
    stage.check(f"{gate}: {what}", bool(results) and not wrong, "; ".join([detail, *wrong]))
