"""How often the gate cries wolf, and how much it catches, beside pytest-benchmark.

    python benchmarks/gate.py measure FOLDER [--rounds 6] [--neighbour]
    python benchmarks/gate.py report FOLDER

Every verdict comes from a real, strict pytest run of gate_suite.py. Each run is saved in FOLDER
as it ends, and a measurement that was interrupted goes on from there.
"""

import argparse
import json
import math
import multiprocessing
import random
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np
from tabulate import tabulate

SUITE = Path(__file__).with_name("gate_suite.py")
TESTS, UNITS, KINDS = 100, 20, 8
OURS = ["-k", "ours", "--gpuperf-strict"]
# About the time that the gate spends on a test, so that both see the same noise.
PEER = ["-k", "peer", "--benchmark-max-time=0.25"]
SLOWDOWNS = {"baseline": (25, 50), "ref": (10, 25), "peer": (10, 25, 50)}
PEER_RULES = {"median:5%": ("median", 0.05), "min:10%": ("min", 0.10)}
ROUNDS_PER_RECORDING, SLOWED_PER_LEVEL = 3, 24


def neighbour() -> None:
    """Streams through memory on one core for 0.2 to 2 s, then rests as long."""
    memory, chance = np.ones(2**24, "float32"), random.Random(0)
    while True:
        until = time.monotonic() + chance.uniform(0.2, 2)
        while time.monotonic() < until:
            np.sqrt(memory, out=memory)
        time.sleep(chance.uniform(0.2, 2))


def write_project(folder: Path, slowdowns: list[int]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(SUITE, folder / "test_suite.py")
    (folder / "pytest.ini").write_text("[pytest]\ngpuperf_device = opencl\n")
    (folder / "units.json").write_text(json.dumps([UNITS * (100 + s) // 100 for s in slowdowns]))


def slowed(levels: tuple[int, ...], round_number: int) -> list[int]:
    """Every level meets every kind of work equally often, at sizes that change by round."""
    tests = range(SLOWED_PER_LEVEL * len(levels))
    return [levels[(test // KINDS + round_number) % len(levels)] for test in tests]


def run(folder: Path, name: str, slowdowns: list[int], args: list[str]) -> None:
    saved, output = folder / f"{name}.json", folder / "output.json"
    if saved.exists():
        return
    write_project(folder / "new", slowdowns)
    write_project(folder / "old", [0] * len(slowdowns))
    output.unlink(missing_ok=True)
    option = "--benchmark-json" if "peer" in args else "--gpuperf-json"
    command = [sys.executable, "-m", "pytest", "-q", *args, f"{option}={output}"]
    began = time.monotonic()
    done = subprocess.run(command, cwd=folder / "new", capture_output=True, text=True)
    took_s = time.monotonic() - began
    if done.returncode > 1:
        sys.exit(done.stdout + done.stderr)
    data = json.loads(output.read_bytes())
    saved.write_text(json.dumps({"slowdowns": slowdowns, "seconds": took_s, "data": data}))
    print(f"{name}: {took_s:.0f} s, {done.stdout.splitlines()[-1]}", flush=True)


def measure(folder: Path, rounds: int, noisy: bool) -> None:
    clean = [0] * TESTS
    for number in range(rounds):
        recording = number // ROUNDS_PER_RECORDING
        baseline = f"--gpuperf-baseline=recording{recording}"
        # Baselines are recorded with no neighbour, as a team would.
        run(folder, f"record-baseline-{recording}", clean, [*OURS, "--gpuperf-update", baseline])
        run(folder, f"record-peer-{recording}", clean, PEER)
        modes = {
            "baseline": [*OURS, "--gpuperf", baseline],
            "ref": [*OURS, "--gpuperf-against=../old"],
            "peer": PEER,
        }
        noise = multiprocessing.Process(target=neighbour, daemon=True)
        if noisy:
            noise.start()
        for mode, args in modes.items():
            name = f"{'neighbour' if noisy else 'quiet'}-{mode}-{number}"
            run(folder, f"{name}-clean", clean, args)
            if number % (3 if noisy else 2) == 0:
                run(folder, f"{name}-slowed", slowed(SLOWDOWNS[mode], number // 2), args)
        if noisy:
            noise.kill()
    run(folder, "defaults-peer", clean, ["-k", "peer"])


def slowdown_of(test: str, slowdowns: list[int]) -> int:
    kind, scale = test.partition("[")[2].removesuffix("]").split("-")
    kinds = ["matmul", "stream", "sort", "python", "sha256", "exp", "opencl", "onnx"]
    return slowdowns[int(scale) * KINDS + kinds.index(kind)]


def red_tests(folder: Path, mode: str, number: int, data: dict) -> dict[str, dict[str, bool]]:
    """By rule: whether each test failed."""
    if mode != "peer":
        return {mode: {result["id"]: result["fails"] for result in data["results"]}}
    recording = folder / f"record-peer-{number // ROUNDS_PER_RECORDING}.json"
    before = {
        b["name"]: b["stats"] for b in json.loads(recording.read_bytes())["data"]["benchmarks"]
    }
    return {
        f"pytest-benchmark {rule}": {
            b["name"]: b["stats"][field] > before[b["name"]][field] * (1 + limit)
            for b in data["benchmarks"]
        }
        for rule, (field, limit) in PEER_RULES.items()
    }


def share(outcomes: list[bool]) -> str:
    """With Wilson's 95% interval."""
    if not outcomes:
        return "-"
    n, p, z = len(outcomes), sum(outcomes) / len(outcomes), 1.96
    reach = z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
    low, high = (100 * abs(p + z * z / (2 * n) + s * reach) / (1 + z * z / n) for s in (-1, 1))
    return f"{sum(outcomes)}/{n}: {100 * p:.1f}% ({low:.1f}-{high:.1f})"


def report(folder: Path) -> None:
    for machine in ("quiet", "neighbour"):
        red = defaultdict(lambda: defaultdict(list))
        durations = defaultdict(list)
        for path in sorted(folder.glob(f"{machine}-*.json")):
            _, mode, number, kind = path.stem.split("-")
            saved = json.loads(path.read_bytes())
            for rule, tests in red_tests(folder, mode, int(number), saved["data"]).items():
                for test, failed in tests.items():
                    red[rule][slowdown_of(test, saved["slowdowns"])].append(failed)
                if kind == "clean":
                    red[rule]["runs"].append(any(tests.values()))
                    durations[rule].append(saved["seconds"])
        columns = (0, "runs", 10, 25, 50)
        headings = ["False alarms", "Clean runs red", "+10% caught", "+25% caught", "+50% caught"]
        rows = [
            [rule, *(share(found[key]) for key in columns), f"{median(durations[rule]):.0f} s"]
            for rule, found in sorted(red.items())
        ]
        print(tabulate(rows, [machine, *headings, "Clean run"], tablefmt="github"), end="\n\n")
    for path in sorted([*folder.glob("record-baseline-*.json"), *folder.glob("defaults-*.json")]):
        print(f"{path.stem}: {json.loads(path.read_bytes())['seconds']:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["measure", "report"])
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--neighbour", action="store_true", help="add a bursty CPU neighbour")
    options = parser.parse_args()
    if options.action == "measure":
        measure(options.folder, options.rounds, options.neighbour)
    report(options.folder)
