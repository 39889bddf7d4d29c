"""How often the gate cries wolf, how much it catches, and how long it takes.

    python benchmarks/gate.py measure FOLDER [--rounds 3] [--machine quiet|busy|neighbour]
    python benchmarks/gate.py report FOLDER
    python benchmarks/gate.py waits FOLDER [--rounds 3] [--tests 100]

Every verdict comes from a real, strict pytest run of gate_suite.py. The peer, pytest-benchmark,
is timed and scored at its defaults. Each run is saved in FOLDER as it ends, and a measurement
that was interrupted goes on from there.
"""

import argparse
import compileall
import json
import math
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from tabulate import tabulate

SUITE = Path(__file__).with_name("gate_suite.py")
DEAR_SUITE = SUITE.with_name("dear_suite.py")
KINDS = ["matmul", "stream", "sort", "python", "sha256", "exp", "opencl", "onnx"]
UNITS, SLOWED_PER_LEVEL = 20, 24
OURS = ["-k", "ours", "--gpuperf-strict"]
AGAINST = [*OURS, "--gpuperf-against=../old"]
BASELINE = [*OURS, "--gpuperf", "--gpuperf-baseline=recorded"]
GATES = {
    "baseline": BASELINE,
    "no history": [*BASELINE, "-o", "gpuperf_pairing=false"],
    "ref": AGAINST,
    "ref at 2.5%": [*AGAINST, "--gpuperf-tolerance=2.5%"],
    "peer": ["-k", "peer"],
}
PEER_RULES = {"median:5%": ("median", 0.05), "min:10%": ("min", 0.10)}
# machine -> gate -> the slowdowns that it is tried on, in percent
PLANS = {
    "quiet": {"baseline": (10, 25), "no history": (25,), "ref at 2.5%": (5,), "peer": (5, 10, 25)},
    "busy": {"baseline": (50,), "ref": (50,)},
    "neighbour": {"baseline": (10, 25), "ref": (10,)},
}
LOADS = {
    "quiet": [],
    "busy": ["while True: pass"] * 2 * os.cpu_count(),
    # Streams through memory on one core for 0.2 to 2 s, then rests as long.
    "neighbour": [
        """
import random, time, numpy as np
memory, chance = np.ones(2**24, "float32"), random.Random(0)
while True:
    until = time.monotonic() + chance.uniform(0.2, 2)
    while time.monotonic() < until:
        np.sqrt(memory, out=memory)
    time.sleep(chance.uniform(0.2, 2))
"""
    ],
}


@contextmanager
def other_jobs(machine: str) -> Iterator[None]:
    # Linux shares the CPU between sessions first, so each job needs its own.
    jobs = [
        subprocess.Popen([sys.executable, "-c", source], start_new_session=True)
        for source in LOADS[machine]
    ]
    try:
        yield
    finally:
        for job in jobs:
            job.kill()
            job.wait()


def write_project(folder: Path, slowdowns: list[int], suite: Path = SUITE, edit: int = 0) -> None:
    """Each `edit` is another harmless one, so that no run can skip code for being unchanged."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "test_suite.py").write_text(f"{suite.read_text()}EDIT = {edit}\n")
    (folder / "pytest.ini").write_text("[pytest]\ngpuperf_device = opencl\n")
    (folder / ".gitignore").write_text("__pycache__\n")
    (folder / "units.json").write_text(json.dumps([UNITS * (100 + s) // 100 for s in slowdowns]))


def commit(folder: Path) -> None:
    """As a team commits a baseline, with the code that it recorded."""
    git = ["git", "-C", str(folder), "-c", "user.name=gate", "-c", "user.email=gate@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--allow-empty", "--message=Record"]):
        subprocess.run([*git, *command], check=True, capture_output=True)


def slowed(levels: tuple[int, ...], round_number: int) -> list[int]:
    """Every level meets every kind of work equally often, at sizes that change by round."""
    tests = range(SLOWED_PER_LEVEL * len(levels))
    return [levels[(test // len(KINDS) + round_number) % len(levels)] for test in tests]


def run(folder: Path, name: str, slowdowns: list[int], args: list[str]) -> None:
    saved, output = folder / f"{name}.json", folder / "output.json"
    if saved.exists():
        return
    write_project(folder / "new", slowdowns, edit="--gpuperf-update" not in args)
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


def measure(folder: Path, rounds: int, machine: str, tests: int, gates: list[str]) -> None:
    clean = [0] * tests
    plan = {gate: levels for gate, levels in PLANS[machine].items() if gate in gates}
    # Recorded with no other job, as a team would.
    run(folder, "time_recording", clean, [*BASELINE, "--gpuperf-update"])
    if not (folder / "new" / ".git").exists():
        commit(folder / "new")
    if "peer" in plan:
        run(folder, "time_peer", clean, GATES["peer"])
    with other_jobs(machine):
        for number in range(rounds):
            for gate, levels in plan.items():
                if gate != "peer" or number == 0:  # it is slow, and far from any target
                    name = f"{machine}_{gate}_{number}"
                    run(folder, f"{name}_clean", clean, GATES[gate])
                    run(folder, f"{name}_slowed", slowed(levels, number)[:tests], GATES[gate])


def timed(project: Path, args: list[str], status: int = 0) -> float:
    began = time.monotonic()
    command = [sys.executable, "-m", "pytest", "-q", *args]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    took_s = time.monotonic() - began
    wrong = "" if done.returncode == status else " (not the outcome that was expected)"
    print(f"{' '.join(args)}: {took_s:.1f} s, {done.stdout.splitlines()[-1]}{wrong}", flush=True)
    return took_s


def waits_of(project: Path, suite: Path, red: list[int], peer: list[str]) -> dict[str, float]:
    """Each kind of run's time over the peer's, which is timed before and after them."""
    clean = [0] * len(red)
    write_project(project, clean, suite)
    peers_s = [timed(project, peer)]
    took = {"recording": timed(project, [*BASELINE, "--gpuperf-update"])}
    commit(project)
    write_project(project, clean, suite, edit=1)
    took["clean"] = timed(project, BASELINE)
    took["against a ref"] = timed(project, [*OURS, "--gpuperf-against=HEAD"])
    peers_s.append(timed(project, peer))
    write_project(project, red, suite, edit=1)
    took["red"] = timed(project, BASELINE, status=1)
    return {name: took_s / median(peers_s) for name, took_s in took.items()}


def many_commits_over_one(folder: Path) -> float:
    """A red run of ten tests whose entries are from ten commits, over that of one commit's."""
    took_s = []
    for name, selections in (("one", [""]), ("ten", [f"-{n}]" for n in range(10)])):
        project, slowdowns = folder / name, [0] * 10 * len(KINDS)
        for edit, selection in enumerate(selections):
            write_project(project, slowdowns, edit=edit)
            chosen = " and ".join(filter(None, ["ours and sha256", selection]))
            timed(project, [*BASELINE, "--gpuperf-update", "-k", chosen])
            commit(project)
        write_project(project, [100] * len(slowdowns))
        took_s.append(timed(project, [*BASELINE, "-k", "ours and sha256"], status=1))
    return took_s[1] / took_s[0]


def waits(folder: Path, rounds: int, tests: int) -> None:
    suites = {
        "dear to start, over its plain run": (DEAR_SUITE, [0, 100, 0], []),
        "ordinary, over pytest-benchmark": (SUITE, [100] * tests, GATES["peer"]),
    }
    rows = []
    for number, (name, how) in enumerate(suites.items()):
        times = rounds if number else 3 * rounds  # the first is short, and so more at noise's mercy
        each = [waits_of(folder / f"{number}-{round_}", *how) for round_ in range(times)]
        ratios = {kind: [found[kind] for found in each] for kind in each[0]}
        cells = {k: f"{median(r):.2f} ({min(r):.2f}-{max(r):.2f})" for k, r in ratios.items()}
        rows.append({"Suite": name} | cells)
    slower = many_commits_over_one(folder)
    print(tabulate(rows, "keys", tablefmt="github"))
    print(f"\nEntries from ten commits take {slower:.1f} times as long as one commit's.")


def kind_and_slowdown(test: str, slowdowns: list[int]) -> tuple[str, int]:
    kind, scale = test.partition("[")[2].removesuffix("]").split("-")
    return kind, slowdowns[int(scale) * len(KINDS) + KINDS.index(kind)]


def verdicts(folder: Path, gate: str, data: dict) -> dict[str, dict[str, str]]:
    """By rule: each test's verdict."""
    if gate != "peer":
        return {gate: {result["id"]: result["verdict"] for result in data["results"]}}
    recorded = json.loads((folder / "time_peer.json").read_bytes())["data"]["benchmarks"]
    before = {benchmark["name"]: benchmark["stats"] for benchmark in recorded}
    return {
        f"pytest-benchmark {rule}": {
            b["name"]: "regressed" if b["stats"][f] > before[b["name"]][f] * (1 + limit) else "pass"
            for b in data["benchmarks"]
        }
        for rule, (f, limit) in PEER_RULES.items()
    }


def share(outcomes: list[bool]) -> str:
    """With Wilson's 95% interval."""
    n, p, z = len(outcomes), sum(outcomes) / len(outcomes), 1.96
    reach = z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
    low, high = (100 * abs(p + z * z / (2 * n) + s * reach) / (1 + z * z / n) for s in (-1, 1))
    return f"{sum(outcomes)}/{n}: {100 * p:.1f}% ({low:.1f}-{high:.1f})"


def report(folder: Path) -> None:
    tallies, durations = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for path in sorted(folder.glob("*_*.json")):
        saved, (machine, gate, *rest) = json.loads(path.read_bytes()), path.stem.split("_")
        if machine == "time":
            durations[gate].append(saved["seconds"])
            continue
        if rest[-1] == "clean":
            durations["peer" if gate == "peer" else f"{machine}, {gate}"].append(saved["seconds"])
        for rule, tests in verdicts(folder, gate, saved["data"]).items():
            tally = tallies[machine, rule]
            for test, verdict in tests.items():
                kind, slowdown = kind_and_slowdown(test, saved["slowdowns"])
                if slowdown:
                    tally[f"+{slowdown}% caught"].append(verdict == "regressed")
                    tally[f"+{slowdown}% passed"].append(verdict in ("pass", "improved"))
                    continue
                tally["clean: regressed"].append(verdict == "regressed")
                tally["clean: inconclusive"].append(verdict == "inconclusive")
                if machine != "quiet" and kind != "stream":
                    threads = "several threads" if kind in ("opencl", "onnx") else "one thread"
                    tally[f"compute-bound, {threads}: passed"].append(
                        verdict in ("pass", "improved")
                    )
    rows = [
        [*gate, figure, share(outcomes)]
        for gate, tally in tallies.items()
        for figure, outcomes in tally.items()
    ]
    print(tabulate(rows, ["Machine", "Gate", "Figure", "Share"], tablefmt="github"), end="\n\n")
    peer_s = median(durations.get("peer", [math.nan]))
    rows = [
        [name, f"{median(s):.0f} s", f"{median(s) / peer_s:.2f}"] for name, s in durations.items()
    ]
    print(tabulate(rows, ["Run", "Time", "Share of the peer's"], tablefmt="github"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["measure", "report", "waits"])
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--machine", choices=PLANS, default="quiet", help="what else runs")
    parser.add_argument("--tests", type=int, default=100, help="how many tests a clean run has")
    parser.add_argument("--gates", nargs="+", choices=GATES, default=GATES, help="only these")
    options = parser.parse_args()
    # An installed package has its bytecode, as the peer does. A checkout may not.
    compileall.compile_dir(SUITE.parents[1] / "pytest_gpuperf", quiet=1)
    if options.action == "measure":
        measure(options.folder, options.rounds, options.machine, options.tests, options.gates)
    if options.action == "waits":
        waits(options.folder, options.rounds, options.tests)
    else:
        report(options.folder)
