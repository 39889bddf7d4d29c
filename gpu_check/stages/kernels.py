"""The registers, memory and occupancy that we read from the compiler must be the driver's."""

import json
from importlib.util import find_spec

from ..luggage import ROOT
from ..stage import Stage

MINUTES, NEEDS_QUIET = 1, False


def run(stage: Stage) -> None:
    if not (find_spec("cuda") and find_spec("cuda.bindings")):
        stage.not_run("NVRTC", "cuda-bindings is not installed")
        return
    stage.on_each([stage.machine.for_kernels], _try)


def _try(stage: Stage, spec: str) -> None:
    script = ROOT / "gpu_check" / "suites" / "resources.py"
    found = json.loads(
        stage.python(script, spec.partition(":")[0]).required().output.splitlines()[-1]
    )
    stage.check("a kernel that spills has local memory", found["spills: spills"][0][2] > 0)
    if stage.machine.rehearsal:
        stage.not_run("the driver's figures", "they need a GPU")
        return
    for name, (ours, theirs) in found.items():
        stage.check(f"{name} is as the driver says", ours == theirs, f"{ours} and {theirs}")
