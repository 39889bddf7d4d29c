"""False alarms and planted slowdowns on Triton and PyTorch, against a baseline and a ref."""

from statistics import median
from typing import Any

from .. import workloads
from ..stage import Stage

MINUTES, NEEDS_QUIET = 3, True
# Each test's launches per call, before and after: three stay as they are, and two grow.
_BEFORE, _AFTER, _TOLERANCE = (1, 4, 20, 20, 20), (1, 4, 20, 21, 22), "2.5%"
# A CPU is far noisier.
_CPU_BEFORE, _CPU_AFTER, _CPU_TOLERANCE = (1, 1), (1, 2), "25%"


def run(stage: Stage) -> None:
    for spec in stage.torch():
        _try(stage, spec)


def _try(stage: Stage, spec: str) -> None:
    is_cpu, names = stage.machine.rehearsal, workloads.available(stage)
    before, after = (_CPU_BEFORE, _CPU_AFTER) if is_cpu else (_BEFORE, _AFTER)
    tolerance = _CPU_TOLERANCE if is_cpu else _TOLERANCE
    project = stage.project("workloads", spec, tolerance=tolerance, processes=3)
    workloads.plan(stage, project, names, before)
    stage.pytest("--gpuperf-update", cwd=project).required()
    stage.commit(project)
    workloads.plan(stage, project, names, after)
    slowdowns = [round(100 * (now / then - 1)) for then, now in zip(before, after, strict=True)]
    for name, args in (("a baseline", []), ("a ref", ["--gpuperf-against=HEAD"])):
        results = stage.gate(project, *args)["results"]
        for percent in sorted(set(slowdowns)):
            planted = [r for r in results if slowdowns[r["params"]["copy"]] == percent]
            _score(stage, f"against {name}", percent, planted)


def _score(stage: Stage, gate: str, percent: int, results: list[dict[str, Any]]) -> None:
    right = "regressed" if percent else "pass"
    wrong = [f"{r['params']['workload']} {r['verdict']}" for r in results if r["verdict"] != right]
    read = median([result["ratio"] - 1 for result in results if result["ratio"]] or [0])
    detail = f"{len(results) - len(wrong)} of {len(results)}, read as {read:+.1%}"
    what = f"+{percent}% is caught" if percent else "unchanged code passes"
    stage.check(f"{gate}: {what}", bool(results) and not wrong, "; ".join([detail, *wrong]))
