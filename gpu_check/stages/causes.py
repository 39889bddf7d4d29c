"""A planted kernel, copy and wait must each be counted and named, under each profiler."""

import re
from importlib.util import find_spec

from ..luggage import ROOT
from ..stage import Stage

MINUTES, NEEDS_QUIET = 1, False
# What the failure must say. On the CPU, PyTorch's copies and waits are counted but have no name.
_NAMED = {
    "kernel": r"launches \d+ -> \d+ \(.*sort",
    "copy": r"copies \d+ -> \d+ \(.*copy to the",
    "sync": r"syncs \d+ -> \d+ \(.*sync ",
}
_ON_TORCH_CPU = {"copy": r"copies 0 -> 1", "sync": r"syncs 0 -> 1"}


def run(stage: Stage) -> None:
    specs = stage.devices([stage.machine.for_kernels, "torch", "jax"])
    has_cupti = find_spec("cupti") or (ROOT / "build" / "gpu-site" / "cupti").exists()
    for number, spec in enumerate(specs, 1):
        if spec.startswith("cuda") and not has_cupti:
            stage.not_run(spec, "cupti-python is not installed. `make wheelhouse` brings it")
            continue
        with stage.part(spec, len(specs) - number):
            _try(stage, spec)


def _try(stage: Stage, spec: str) -> None:
    project = stage.project("planted", spec, processes=1, max_time="20ms", tolerance="100%")
    (project / "planted.json").write_text("false")
    stage.pytest("--gpuperf-update", cwd=project).required()
    stage.commit(project)
    (project / "planted.json").write_text("true")
    results = {result["params"]["extra"]: result for result in stage.gate(project)["results"]}
    for extra, pattern in (_NAMED | (_ON_TORCH_CPU if spec == "torch:cpu" else {})).items():
        what = f"{spec}: an extra {extra} is counted and named"
        if spec.startswith("jax") and extra == "sync":
            stage.not_run(what, "JAX's profiler does not report waits")
            continue
        result = results.get(extra, {"verdict": "failed", "reason": "it was not measured"})
        found = re.search(f".*{pattern}.*", result["reason"], re.IGNORECASE)
        is_right = result["verdict"] == "regressed" and bool(found)
        stage.check(what, is_right, found[0] if found else result["reason"])
    cause = " ".join(next(iter(results.get("kernel", {}).get("causes", [])), "none").split())
    stage.check(f"{spec}: that kernel is the first cause", "sort" in cause.lower(), cause)
