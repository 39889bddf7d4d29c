"""An autotuner's other choice and a lost compilation must be named. Tuning has the card alone."""

import json

from ..stage import Stage

MINUTES, NEEDS_QUIET = 1, False


def run(stage: Stage) -> None:
    for spec in stage.triton():
        _try(stage, spec)


def _try(stage: Stage, spec: str) -> None:
    project = stage.project("tuned", spec, max_time="20ms", tolerance="10000%")
    log = stage.scratch / "calls"

    def plan(*, is_planted: bool) -> None:
        (project / "plan.json").write_text(
            json.dumps({"is_planted": is_planted, "calls": str(log)})
        )

    plan(is_planted=False)
    stage.commit(project)
    plan(is_planted=True)
    results = stage.gate(project, "--gpuperf-against=HEAD")["results"]
    choices = [tuned for result in results if (tuned := result["measurement"]["tuned"])]
    stage.check("the autotuner's choice is recorded", len(choices) == 1, str(choices))
    red = (result for result in results if result["verdict"] == "regressed")
    said = [line for result in red for line in (*result["reason"].splitlines(), *result["causes"])]
    for what, words in {
        "another choice is named as a cause": "the autotuner chose differently for double: passes=",
        "code that is no longer compiled is red": "nothing is compiled any more",
    }.items():
        found = [line for line in said if words in line]
        stage.check(what, bool(found), "; ".join(found or said))
    calls = [tuple(map(float, line.split())) for line in log.read_text().splitlines()]
    firsts = {pid: (began, ended) for pid, began, ended in reversed(calls)}
    overlaps = sum(
        pid != other and began < other_ended and other_began < ended
        for pid, (began, ended) in firsts.items()
        for other, other_began, other_ended in calls
    )
    detail = f"{overlaps} calls overlapped the first of {len(firsts)} processes"
    stage.check("the call that tunes runs alone", len(firsts) > 1 and not overlaps, detail)
