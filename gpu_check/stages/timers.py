"""The timer beside its peers, on kernels of known duration."""

import re

from ..stage import Stage

MINUTES, NEEDS_QUIET = 0.5, True
_GOAL = 2


def run(stage: Stage) -> None:
    for spec in stage.devices([stage.machine.for_kernels]):
        runs = 1 if stage.machine.quick else 5
        done = stage.python("benchmarks/timers.py", spec, runs)
        stage.check(f"the timers run on {spec}", done.status == 0, done.tail)
        error = re.search(r"^\| 10.0 us +\| ([-+][\d.]+)%", done.output, re.MULTILINE)
        if error and not stage.machine.rehearsal:
            what = f"a kernel of 10 us reads within {_GOAL}%"
            stage.check(what, abs(float(error[1])) <= _GOAL, f"{error[1]}%")
