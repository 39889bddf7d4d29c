"""Run the stages: all of them, or those that are named. docs/gpu-check.md explains them."""

import argparse
import os
import sys
import tempfile
import traceback
from pathlib import Path

from . import luggage
from .machine import Machine
from .results import Results
from .stage import OutOfTime, Stage
from .stages import STAGES


def run(name: str, machine: Machine, results: Results, seconds: float) -> None:
    results.begin(name)
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
        stage = Stage(name, machine, results, Path(scratch), seconds)
        try:
            STAGES[name].run(stage)
        except OutOfTime:
            stage.not_run("the rest", f"the stage's {seconds:.0f} s ran out")
        except Exception:  # one stage's fault must not cost the later ones their time
            stage.check("the stage itself", False, traceback.format_exc())
    results.end(name)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m gpu_check", description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=", ".join(STAGES))
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with wide margins")
    parser.add_argument("--quick", action="store_true", help="rehearse the least of each stage")
    parser.add_argument("--seconds", type=float, help="a shorter deadline for each stage")
    parser.add_argument("--out", type=Path, default=os.environ.get("OUT"), help="a copy of results")
    args = parser.parse_args()
    if unknown := set(args.stages) - set(STAGES):
        parser.error(f"there is no stage {unknown.pop()!r}. Known: {', '.join(STAGES)}")

    os.environ |= luggage.unpack()
    machine = Machine.found(rehearsal=args.rehearse or args.quick, quick=args.quick)
    results = Results(
        luggage.ROOT / "build" / "gpu-check", args.out, machine.description, list(STAGES)
    )
    chosen = [name for name in STAGES if name in args.stages or not args.stages]
    for name in chosen:
        most_s = 60 * STAGES[name].MINUTES
        run(name, machine, results, min(args.seconds or most_s, most_s))
    print(f"\n{results.summary()}")
    return 0 if results.holds(chosen) else 1


if __name__ == "__main__":
    sys.exit(main())
