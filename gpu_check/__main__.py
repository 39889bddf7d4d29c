"""Run the stages: all of them, or those that are named. docs/gpu-check.md explains them."""

import argparse
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from . import luggage
from .machine import Machine
from .results import Results
from .stage import Broken, OutOfTime, Stage
from .stages import STAGES

MINUTES, _SLOWER_ON_A_CPU = 8, 4


def batches(names: Sequence[str]) -> list[list[str]]:
    """Neighbours that need no quiet run side by side."""
    found: list[list[str]] = []
    for name in names:
        if found and not (STAGES[name].NEEDS_QUIET or STAGES[found[-1][0]].NEEDS_QUIET):
            found[-1].append(name)
        else:
            found.append([name])
    return found


def run_all(names: Sequence[str], machine: Machine, results: Results, deadline: float) -> None:
    """The time that is left is shared out anew each time, so later stages get what one saves."""
    pending = batches(names)
    while pending:
        minutes = [max(STAGES[name].MINUTES for name in batch) for batch in pending]
        seconds = (deadline - time.monotonic()) * minutes[0] / sum(minutes)
        attempt = partial(run, machine=machine, results=results, seconds=seconds)
        with ThreadPoolExecutor() as pool:
            list(pool.map(attempt, pending.pop(0)))


def run(name: str, machine: Machine, results: Results, seconds: float) -> None:
    results.begin(name)
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
        stage = Stage(name, machine, results, Path(scratch), seconds)
        try:
            STAGES[name].run(stage)
        except OutOfTime:
            stage.not_run("the rest", f"the stage's {seconds:.0f} s ran out")
        except Broken as broken:
            stage.check("a command", False, str(broken))
        except Exception:  # one stage's fault must not cost the later ones their time
            stage.check("the stage itself", False, traceback.format_exc())
    results.end(name)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m gpu_check", description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=", ".join(STAGES))
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with wide margins")
    parser.add_argument("--quick", action="store_true", help="rehearse the least of each stage")
    parser.add_argument("--seconds", type=float, help="another deadline for the whole command")
    parser.add_argument("--out", type=Path, default=os.environ.get("OUT"), help="a copy of results")
    args = parser.parse_args()
    if unknown := set(args.stages) - set(STAGES):
        parser.error(f"there is no stage {unknown.pop()!r}. Known: {', '.join(STAGES)}")

    began = time.monotonic()
    os.environ |= luggage.unpack()
    machine = Machine.found(rehearsal=args.rehearse or args.quick, quick=args.quick)
    results = Results(
        luggage.ROOT / "build" / "gpu-check", args.out, machine.description, list(STAGES)
    )
    chosen = [name for name in STAGES if name in args.stages or not args.stages]
    whole_s = args.seconds or 60 * MINUTES * (_SLOWER_ON_A_CPU if machine.rehearsal else 1)
    run_all(chosen, machine, results, began + whole_s)
    print(f"\n{results.summary()}")
    return 0 if results.holds(chosen) else 1


if __name__ == "__main__":
    sys.exit(main())
