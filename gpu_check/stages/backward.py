"""Checked forward and backward passes of a Triton kernel, and memory that is easy to miss."""

from ..stage import Stage
from .answers import check_twins

MINUTES, NEEDS_QUIET = 1, False
# The least and the most bytes, or None where the figure must be unknown.
_MEMORY = {
    "a first matrix product": (1e5, 5e6),
    "a kept workspace": (80e6, 85e6),
    "a graph": None,
    "another allocator": None,
}


def run(stage: Stage) -> None:
    for spec in stage.triton():
        project, saved = stage.project("backward", spec, max_time="50ms"), stage.scratch / "all.xml"
        results = stage.gate(project, "--gpuperf-no-strict", f"--junitxml={saved}")["results"]
        check_twins(stage, spec, saved)
        by_test = {r["id"].partition("::")[2].partition("[")[0]: r for r in results}
        for name, bounds in _MEMORY.items():
            what = f"the memory of {name} is {'right' if bounds else 'unknown'}"
            result = by_test.get(f"test_memory_of_{name.replace(' ', '_')}")
            if result:
                peak = result["measurement"]["peak_memory_bytes"]
                is_right = bounds[0] <= (peak or 0) <= bounds[1] if bounds else peak is None
                stage.check(what, is_right, f"{peak} bytes")
            elif stage.machine.rehearsal and not bounds:
                stage.not_run(what, "it needs a GPU")
            else:
                stage.check(what, False, "it was not measured")
