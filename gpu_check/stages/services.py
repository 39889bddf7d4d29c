"""A longer tail, a worse figure and a slow rank must each be caught."""

from ..stage import Stage

MINUTES, NEEDS_QUIET = 0.5, True
_PLANTED = {"load.p99": "a longer tail", "error": "a worse figure", "main": "a slow rank"}


def run(stage: Stage) -> None:
    for spec in stage.torch():
        _try(stage, spec)


def _try(stage: Stage, spec: str) -> None:
    # With no index, each rank gets a card of its own.
    project = stage.project("services", "torch", processes=1)
    (project / "planted.json").write_text("false")
    stage.pytest("--gpuperf-update", cwd=project).required()
    stage.commit(project)
    (project / "planted.json").write_text("true")
    verdicts = {result["timer"]: result for result in stage.gate(project)["results"]}
    for timer, what in _PLANTED.items():
        if result := verdicts.get(timer):
            said = "; ".join([result["reason"], *result["causes"][:1]])
            stage.check(f"{spec}: {what} is caught", result["verdict"] == "regressed", said)
        elif timer == "main" and not stage.machine.rehearsal:
            stage.not_run(f"{spec}: {what} is caught", "two ranks need two cards")
        else:
            stage.check(f"{spec}: {what} is caught", False, "it was not measured")
