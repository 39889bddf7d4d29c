"""How long each kind of run keeps its user waiting, as a multiple of the plain tests."""

import time
from pathlib import Path

from .. import workloads
from ..stage import Stage

MINUTES, NEEDS_QUIET = 1.5, True


def run(stage: Stage) -> None:
    for spec in stage.torch():
        _try(stage, spec)


def _try(stage: Stage, spec: str) -> None:
    names, is_cpu = workloads.available(stage)[:1], stage.machine.rehearsal
    project = stage.project("workloads", spec, tolerance="25%" if is_cpu else "5%")
    workloads.plan(stage, project, names, [4, 4, 4])
    stage.pytest(cwd=project).required()  # it fills the compilers' caches
    plain_s, _ = _timed(stage, project)

    def check(what: str, most: float, status: int, option: str) -> None:
        took_s, found = _timed(stage, project, option)
        detail = f"{took_s:.1f} s, {took_s / plain_s:.1f} times the plain tests' {plain_s:.1f} s"
        if found != status:
            stage.check(what, False, f"it ended with status {found}")
        elif is_cpu:  # its few cores start the processes of a wave one after the other
            stage.check(f"{what} ends as it should", True, detail)
        else:
            stage.check(
                f"{what} takes at most {most} times as long", took_s <= most * plain_s, detail
            )

    check("a recording", 3, 0, "--gpuperf-update")
    stage.commit(project)
    with (project / "test_it.py").open("a") as file:
        file.write("HARMLESS = True\n")
    check("a clean run", 1.3, 0, "--gpuperf")
    check("a run against a ref", 2.5, 0, "--gpuperf-against=HEAD")
    workloads.plan(stage, project, names, [4, 8, 4])
    check("a red run", 3.5, 1, "--gpuperf")


def _timed(stage: Stage, project: Path, *options: str) -> tuple[float, int]:
    began = time.monotonic()
    done = stage.pytest(*options, cwd=project)
    return time.monotonic() - began, done.status
