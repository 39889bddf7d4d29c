"""The example suite, recorded and then gated. The card's committed baseline comes from here."""

import shutil
from collections import Counter
from pathlib import Path
from typing import Any

from ..luggage import BUNDLE, ROOT
from ..stage import Stage

MINUTES, NEEDS_QUIET = 1, True


def run(stage: Stage) -> None:
    for spec in stage.devices([stage.machine.for_kernels]):
        with stage.part(spec):
            _try(stage, spec, _checkout(stage))


def _checkout(stage: Stage) -> Path:
    """The suite as it is here, on top of the project's history, so that entries name a commit."""
    project, history = stage.scratch / "project", ROOT if (ROOT / ".git").exists() else BUNDLE
    if history.exists() and shutil.which("git"):
        stage.call("git", "clone", "--quiet", history, project).required()
    else:
        stage.not_run("the project's history", "it needs git, and `make wheelhouse`")
    ignored = shutil.ignore_patterns("__pycache__")
    for name in ("example_suite", "pytest_gpuperf"):
        shutil.rmtree(project / name, ignore_errors=True)
        shutil.copytree(ROOT / name, project / name, ignore=ignored)
    shutil.copy(ROOT / "pyproject.toml", project)
    shutil.rmtree(project / "baselines", ignore_errors=True)
    return project


def _try(stage: Stage, spec: str, project: Path) -> None:
    options = [f"--gpuperf-device={spec}"]
    if stage.machine.quick:
        options += ["example_suite/test_conv.py", "-k", "29k3s1 and tconv"]
        options += ["-o", "gpuperf_processes=1", "--gpuperf-tolerance=300%"]
    elif stage.machine.rehearsal:  # a CPU would take too long over all of it, and is noisier
        options += ["-k", "not (conv or sgd) or 29k3s1 or 768x768-bfloat16"]
        options += ["-o", "gpuperf_processes=3", "--gpuperf-tolerance=20%"]
    recorded = stage.gate(project, "--gpuperf-update", *options)
    for baseline in (project / "baselines").glob("*.json"):
        stage.results.keep(baseline)
    _check(stage, "recorded", recorded)
    for file, tests in Counter(id.partition("::")[0] for id in recorded["unmeasured"]).items():
        stage.not_run(file, f"{tests} of its tests were skipped. `pytest -rs` says why")
    models = [
        r for r in recorded["results"] if r["timer"] == "inference" and r["backend"] == "cuda"
    ]
    if models:
        stage.check("ONNX Runtime on CUDA", all(result["entry"] for result in models))
    elif not stage.machine.rehearsal:
        stage.not_run(
            "ONNX Runtime on CUDA", "it needs the extra onnx-gpu, which is too large to travel"
        )
    page = stage.scratch / "suite.html"
    gated = stage.gate(project, "--gpuperf-strict", f"--gpuperf-html={page}", *options)
    stage.results.keep(page)
    _check(stage, "gated", gated)


def _check(stage: Stage, what: str, run: dict[str, Any]) -> None:
    faults = [f"{result['id']}: {result['reason']}" for result in run["results"] if result["fails"]]
    faults += [*run["problems"], *run["failed_tests"]]
    detail = "\n".join(faults) or f"results: {len(run['results'])}"
    stage.check(f"the example suite is {what}", bool(run["results"]) and not faults, detail)
