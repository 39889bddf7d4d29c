"""How often `gpuperf bisect` finds a planted commit, and what `gpuperf history` costs.

python benchmarks/hunting.py bisect [--trials 20]
python benchmarks/hunting.py history
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ENVIRON = os.environ | {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_PLUGINS": "pytest_gpuperf.plugin",
}
# Each does `units` of real work.
WORK = {
    "sort": "ROWS = np.random.default_rng(0).random(({units}, 3000))\nwork = lambda: np.sort(ROWS)",
    "python": "work = lambda: sum(n * n % 7 for n in range({units} * 600))",
    "sha256": "DATA = bytes({units} * 40_000)\nwork = lambda: hashlib.sha256(DATA).digest()",
    "exp": "X = np.ones({units} * 5000)\nwork = lambda: np.exp(X, out=X.copy())",
}
COMMITS, RUNS, RESULTS = 32, 500, 200


def call(folder, *command):
    return subprocess.run(command, cwd=folder, env=ENVIRON, capture_output=True, text=True)


def git(folder, *args):
    return call(folder, "git", "-c", "user.name=b", "-c", "user.email=b@invalid", *args).stdout


def bisect_once(folder, kind, culprit):
    (folder / "test_it.py").write_text("import lib\ndef test_it(gpu_timer): gpu_timer(lib.work)\n")
    git(folder, "init")
    for number in range(COMMITS + 1):
        work = WORK[kind].format(units=23 if number >= culprit else 20)
        (folder / "lib.py").write_text(f"# {number}\nimport hashlib, numpy as np\n{work}\n")
        git(folder, "add", "--all")
        git(folder, "commit", f"--message=change {number}")
    said = call(folder, sys.executable, "-m", "pytest_gpuperf", "bisect", f"HEAD~{COMMITS}")
    print(said.stdout, said.stderr, file=sys.stderr, flush=True)
    return said.returncode == 0 and said.stdout.endswith(f" change {culprit}\n")


def bisect(trials):
    chance, right, began = random.Random(0), 0, time.monotonic()
    for trial in range(trials):
        with tempfile.TemporaryDirectory() as folder:
            right += bisect_once(
                Path(folder), [*WORK][trial % len(WORK)], chance.randint(1, COMMITS)
            )
    print(f"+15% among {COMMITS} commits: right in {right} of {trials} trials")
    print(f"{(time.monotonic() - began) / trials:.0f} s a trial")


def history():
    """The runs are copies of a real one, each with noise of its own on its figures."""
    with tempfile.TemporaryDirectory() as name:
        folder, chance = Path(name), random.Random(0)
        test = (
            "@pytest.mark.parametrize('n', range({}))\ndef test_it(gpu_timer, n): gpu_timer(list)"
        )
        (folder / "test_it.py").write_text("import pytest\n" + test.format(RESULTS))
        call(folder, sys.executable, "-m", "pytest", "--gpuperf", "--gpuperf-json=run.json")
        run = json.loads((folder / "run.json").read_bytes())
        (folder / "runs").mkdir()
        for number in range(RUNS):
            for result in run["results"]:
                result["entry"]["seconds"]["host"]["min"] = [1e-3 * chance.lognormvariate(0, 0.02)]
            text = json.dumps(run | {"commit": f"{number:040x}"}, separators=(",", ":"))
            (folder / "runs" / f"{number:03}.json").write_text(text)
        files, began = list((folder / "runs").iterdir()), time.monotonic()
        for file in files:
            json.loads(file.read_bytes())
        peer_s, began = time.monotonic() - began, time.monotonic()
        command = "pytest_gpuperf", "history", "runs", "--html=history.html"
        print(call(folder, sys.executable, "-m", *command).stdout.splitlines()[-1])
        took_s, peak_kb = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)[2]
        megabytes = sum(file.stat().st_size for file in files) / 1e6
    print(f"{megabytes:.0f} MB of runs: {took_s:.1f} s and at most {peak_kb / 1000:.0f} MB")
    print(f"{took_s / peer_s:.2f} times as long as json.loads takes over them")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["bisect", "history"])
    parser.add_argument("--trials", type=int, default=20)
    args = parser.parse_args()
    if args.what == "bisect":
        bisect(args.trials)
    else:
        history()
