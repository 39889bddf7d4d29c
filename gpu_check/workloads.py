"""The project of real Triton and PyTorch kernels that the first two stages gate."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from .stage import Stage

_TRITON, _TORCH = ("triton_softmax", "triton_rms_norm"), ("torch_mlp", "torch_attention")


def available(stage: Stage) -> list[str]:
    if stage.machine.rehearsal or not find_spec("triton"):
        stage.not_run("Triton", "it needs a GPU, and the package triton")
        return list(_TORCH)
    return [*_TRITON, *_TORCH]


def plan(stage: Stage, project: Path, workloads: Sequence[str], launches: Sequence[int]) -> None:
    """Each workload gets a test for each number of launches."""
    rows = 64 if stage.machine.rehearsal else 8192
    content = {"workloads": workloads, "launches": launches, "rows": rows}
    (project / "plan.json").write_text(json.dumps(content))
