"""A user's project in a scratch folder, run by real pytest processes on a scripted clock."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from pytest_gpuperf.devices.cpu import cpu_name
from pytest_gpuperf.formats import store
from pytest_gpuperf.model import Hardware

from . import records

ROOT = Path(__file__).parents[1]
DOUBLES = ROOT / "tests" / "doubles"
IMPORTS = """import os, sys, time, pytest, numpy as np
from pytest_gpuperf import assert_close
from scripted import PROCESS, spend
"""


@dataclass
class Outcome:
    status: int
    output: str
    run: dict | None = None
    processes: int = 0

    def __contains__(self, text):
        """Wherever the report wrapped its lines."""
        return text in " ".join(self.output.split())

    def __repr__(self):
        return f"status {self.status}\n{self.output}"

    @property
    def results(self):
        def name(result):
            test = result["id"].rpartition("::")[2].removeprefix("test_")
            return test if result["timer"] == "main" else f"{test} {result['timer']}"

        return {name(result): result for result in self.run["results"]}

    @property
    def verdicts(self):
        return {name: result["verdict"] for name, result in self.results.items()}


class Project:
    def __init__(self, scratch):
        self.scratch, self.path = scratch, scratch / "project"
        ambient = ("CI", "GITHUB_", "PYTEST_", "COV_", "COVERAGE_", "GIT_")
        self.env = {name: v for name, v in os.environ.items() if not name.startswith(ambient)}
        self.env |= {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(DOUBLES),
            "PYTHONDONTWRITEBYTECODE": "1",  # files change faster than their timestamps
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_PLUGINS": "scripted,pytest_gpuperf.plugin,unloaded",
            "PYTEST_ADDOPTS": "--assert=plain",  # with no bytecode, rewriting slows every start
            "STARTS_LOG": str(scratch / "starts"),
            "GPUPERF_LOCK_DIR": str(scratch),
            "TMPDIR": str(scratch / "tmp"),
            "COLUMNS": "80",
            "OPENBLAS_NUM_THREADS": "1",  # its idle threads spin, and slow every start
        }
        (scratch / "tmp").mkdir()
        self.ini()

    def use_real_clock(self):
        self.env["PYTEST_PLUGINS"] = "pytest_gpuperf.plugin,unloaded"

    def use_gpus(self, count=1):
        self.env |= {"FAKE_GPUS": str(count), "PYTHONPATH": f"{DOUBLES}{os.pathsep}{DOUBLES}/gpu"}

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def ini(self, **keys):
        keys = {"gpuperf_processes": 1, "gpuperf_min_time": "30ms"} | keys
        self.write("pytest.ini", "[pytest]\n" + "".join(f"{k} = {v}\n" for k, v in keys.items()))

    def tests(self, source="", file="test_it.py", **milliseconds):
        """Each keyword adds a test that takes so long, or that evaluates such an expression."""
        simple = (
            f"\ndef test_{name}(gpu_timer):\n    assert gpu_timer(lambda: spend({taken}))\n"
            for name, taken in milliseconds.items()
        )
        self.write(file, IMPORTS + textwrap.dedent(source) + "".join(simple))

    def start(self, *command, cwd=".", **env):
        return subprocess.Popen(
            list(map(str, command)),
            cwd=self.path / cwd,
            env=self.env | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    def call(self, *command, **options):
        (self.scratch / "starts").write_text("")
        with self.start(*command, **options) as process:
            output, _ = process.communicate(timeout=240)
        return Outcome(process.returncode, output, processes=len(self.pids()))

    def pids(self):
        return [int(line) for line in (self.scratch / "starts").read_text().split()]

    def pytest(self, *args, **options):
        return self.call("pytest", *args, **options)

    def gate(self, *args, save="run.json", **options):
        saved = self.scratch / save
        saved.unlink(missing_ok=True)
        outcome = self.pytest("--gpuperf", f"--gpuperf-json={saved}", *args, **options)
        outcome.run = json.loads(saved.read_bytes()) if saved.exists() else None
        return outcome

    def update(self, *args, **options):
        return self.gate("--gpuperf-update", "--gpuperf-baseline=local", *args, **options)

    def record(self, source="", **milliseconds):
        self.tests(source, **milliseconds)
        outcome = self.update()
        assert outcome.status == 0, outcome
        return outcome

    def recorded(self, **milliseconds):
        """Such tests, with the baseline that an update would give them, and no process started."""
        self.tests(**milliseconds)
        entries = [
            records.entry(*[ms / 1000] * 3, id=f"test_it.py::test_{name}")
            for name, ms in milliseconds.items()
        ]
        baseline = records.baseline(*entries, hardware=Hardware(cpu=cpu_name()))
        self.write("baselines/local.json", store.render(baseline))

    def gpuperf(self, *args, **options):
        return self.call("gpuperf", *args, **options)

    def git(self, *args):
        outcome = self.call("git", "-c", "user.name=test", "-c", "user.email=test@invalid", *args)
        assert outcome.status == 0, outcome
        return outcome.output

    def commit(self):
        self.git("init", "--initial-branch=main")
        self.git("add", "--all")
        self.git("commit", "--message=state")

    @property
    def baseline(self):
        return self.path / "baselines" / "local.json"

    def recorded_ms(self):
        medians = {}
        for entry in json.loads(self.baseline.read_bytes())["entries"]:
            seconds = entry["seconds"][entry["clock"]]["median"][0]
            medians[entry["id"].rpartition("::test_")[2]] = round(1000 * seconds, 2)
        return medians
