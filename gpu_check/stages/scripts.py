"""An unedited Triton script is gated, its providers take turns, and work on the host is seen."""

import shutil
from pathlib import Path

from ..stage import Stage

MINUTES, NEEDS_QUIET = 1, False


def run(stage: Stage) -> None:
    for spec in stage.triton():
        project = stage.project("scripts", spec, tolerance="25%")
        shutil.copy(Path(__file__).parents[1] / "suites/script_rows.py", project)
        (project / "planted.json").write_text("false")
        stage.commit(project)
        (project / "planted.json").write_text("true")
        results = stage.gate(project, "--gpuperf-against=HEAD")["results"]
        own = [result for result in results if result["id"].endswith("test_script")]
        stage.check("each of a script's calls is a result", len(own) == 8, f"{len(own)} results")
        red = {result["timer"] for result in own if result["verdict"] == "regressed"}
        name = f"script_rows rows={4 if stage.machine.rehearsal else 8192} triton"
        planted = {name, f"{name} warm"}
        stage.check("only its planted slowdowns are red", red == planted, ", ".join(sorted(red)))
        timed = [r["variant"]["speed_up"] for r in own if r["variant"] and r["variant"]["speed_up"]]
        intervals = str([each["interval"] for each in timed])
        stage.check("its providers take turns", len(timed) == 4, intervals)
        (host,) = (result for result in results if result not in own)
        is_seen = (host["verdict"], host["clock"]) == ("regressed", "host")
        stage.check("more work on the host is red", is_seen, host["reason"])
