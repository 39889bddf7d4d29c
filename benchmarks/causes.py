"""How often a regression's first cause is the planted one, and whether counts ever differ.

    python benchmarks/causes.py baseline ref counts [-k EXPRESSION] [--processes N] [--runs N]

ONNX's faults change the model, which only a ref can judge.
"""

import argparse
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


class Project:
    def __init__(self, folder, selection, processes):
        self.folder, self._selection = folder, selection
        folder.mkdir()
        shutil.copy(Path(__file__).with_name("causes_suite.py"), folder / "test_suite.py")
        (folder / "pytest.ini").write_text(f"[pytest]\ngpuperf_processes = {processes}\n")
        self.plant(False)

    def plant(self, slow):
        (self.folder / "planted.json").write_text(json.dumps(slow))

    def run(self, *options):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "pytest_gpuperf.plugin"]
        environ = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "ORT_DISABLE_TELEMETRY": "1"}
        subprocess.run(
            [*command, "-k", self._selection, "--gpuperf-json=run.json", *options],
            cwd=self.folder,
            env=os.environ | environ,
            stdout=sys.stderr,
        )
        results = json.loads((self.folder / "run.json").read_bytes())["results"]
        return [result for result in results if result["timer"] in ("main", "inference")]


def score(title, results, expected):
    print(f"\n{title}")
    regressed = right = 0
    for result in results:
        name, first = result["id"].partition("::")[2], next(iter(result["causes"]), "")
        is_right = bool(re.search(expected[name.partition("[")[0]], first))
        regressed, right = regressed + (result["verdict"] == "regressed"), right + is_right
        mark = "right" if is_right else "WRONG" if first else result["verdict"]
        print(f"{mark:12} {name:42} {' '.join(first.split())}")
    print(f"{len(results)} planted, {regressed} regressed, first cause right in {right}")


def count_differences(project, runs):
    """In clean runs, each with a profiling process of its own, against the recorded counts."""
    project.plant(False)
    compared, differing = 0, []
    for _ in range(runs):
        for result in project.run("--gpuperf-profile", "-o", "gpuperf_confirm_time=0"):
            old, new = ((result[side] or {}).get("totals") for side in ("old_profile", "profile"))
            compared += bool(old)
            if old and old != new:
                differing.append(f"{result['id']}: {old} -> {new}")
    print(
        f"\nCounts differed in {len(differing)} of {compared} clean verdicts", *differing, sep="\n"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["baseline", "ref", "counts"])
    parser.add_argument("-k", default="test")
    parser.add_argument("--processes", default=5)
    parser.add_argument("--runs", type=int, default=12)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        old, new = (Project(Path(scratch, name), args.k, args.processes) for name in ("old", "new"))
        expected = runpy.run_path(str(new.folder / "test_suite.py"))["CAUSES"]
        if {"baseline", "counts"} & set(args.parts):
            new.run("--gpuperf-update")
        new.plant(True)
        if "baseline" in args.parts:
            comparable = [r for r in new.run("--gpuperf") if r["verdict"] != "incomparable"]
            score("Against a baseline", comparable, expected)
        if "ref" in args.parts:
            score("Against a ref", new.run(f"--gpuperf-against={old.folder}"), expected)
        if "counts" in args.parts:
            count_differences(new, args.runs)


if __name__ == "__main__":
    main()
