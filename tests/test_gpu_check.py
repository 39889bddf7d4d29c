"""The stages' harness. `.ci/run` rehearses the stages themselves."""

import json
import re
import threading
import time
from types import SimpleNamespace

import pytest

from gpu_check import __main__ as command
from gpu_check.machine import Machine
from gpu_check.results import Results, outcome_of
from gpu_check.stages import STAGES

from .project import ROOT

CARD = {"card": "Card", "driver": "1", "commit": "c0ffee"}
MACHINE = Machine(False, False, {"cuda": "cuda:0"}, {"jax": "No module named jax"}, CARD)


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "build", tmp_path / "out", CARD, ["one", "two"])


@pytest.fixture
def run(results, monkeypatch, tmp_path):
    def run(name, body, seconds=60):
        monkeypatch.setitem(STAGES, name, SimpleNamespace(run=body))
        command.run(name, MACHINE, results, seconds)
        return json.loads((tmp_path / "out" / "results.json").read_bytes())["stages"][name]

    return run


def test_a_stage_that_hangs_is_stopped_and_keeps_what_it_had(run, results):
    def body(stage):
        stage.check("first", True)
        stage.call("sleep", 600)

    assert [outcome for _, outcome, _ in run("one", body, seconds=0.2)] == ["passed", "not run"]
    assert not results.holds(["one"])


def test_a_stage_that_is_killed_has_saved_that_it_did_not_end(results, tmp_path):
    results.begin("one")
    results.add("one", "first", "passed", "")
    later = Results(tmp_path / "build", None, CARD, ["one", "two"])
    assert "## one: passed in part" in later.summary()
    assert not later.holds(["one"])
    assert (
        "first" not in Results(tmp_path / "build", None, CARD | {"commit": "2"}, ["one"]).summary()
    )


def test_a_fault_hides_nothing_after_it(run):
    def body(stage):
        with stage.part("broken"):
            stage.call("false").required()
        stage.check("later", True)
        raise KeyError("oops")

    checks = run("one", body)
    assert [outcome for _, outcome, _ in checks] == ["failed", "passed", "failed"]
    assert "oops" in checks[-1][2]


def test_an_absent_library_never_counts_as_passed(run, results):
    assert run("one", lambda stage: stage.devices(["jax"])) == [
        ["jax", "not run", "No module named jax"]
    ]
    assert not results.holds(["one"])
    assert "## one: not run" in results.summary()


def test_the_manual_agrees_with_the_stages_and_their_last_run_on_a_gpu():
    saved = ROOT / "gpu_check" / "results.json"
    checks = json.loads(saved.read_bytes())["stages"] if saved.exists() else {}
    page = (ROOT / "docs" / "gpu-check.md").read_text()
    assert re.findall(r"^\| `(\w+)` \| ([\d.]+) \|.*\| ([a-z ]+) \|$", page, re.MULTILINE) == [
        (name, str(stage.MINUTES), outcome_of(checks.get(name, [])))
        for name, stage in STAGES.items()
    ]
    batches = command.batches(list(STAGES))
    assert batches[:3] == [
        ["gate"],
        ["waits"],
        ["causes", "answers", "backward", "tuning", "kernels", "scripts"],
    ]
    assert sum(max(STAGES[name].MINUTES for name in batch) for batch in batches) == 8


def test_stages_run_side_by_side_and_pass_on_the_time_that_they_save(results, monkeypatch):
    meeting, given = threading.Barrier(2, timeout=60), {}

    def run(name, machine, results, seconds):
        given[name] = seconds
        if name != "last":
            meeting.wait()

    monkeypatch.setattr(command, "run", run)
    for name in ("one", "two", "last"):
        monkeypatch.setitem(STAGES, name, SimpleNamespace(MINUTES=1, NEEDS_QUIET=name == "last"))
    command.run_all(["one", "two", "last"], MACHINE, results, time.monotonic() + 1000)
    assert given == pytest.approx({"one": 500, "two": 500, "last": 1000}, rel=0.1)
