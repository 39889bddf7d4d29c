"""gpuperf history: its steps on recorded noise, and its reading of runs."""

import json
import random
import re
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from pytest_gpuperf.cli import main
from pytest_gpuperf.commands.history import runs, steps, trends
from pytest_gpuperf.model import Hardware
from pytest_gpuperf.reports import outputs

from . import engine, records
from .engine import gated
from .trends import CALM, MACHINES, score

START = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("machine", list(MACHINES)[:7])
def test_steps_on_pools_and_on_recorded_noise(machine):
    false, creeping, placed = score(MACHINES[machine], steps.in_levels, random.Random(0), 40)
    assert (false, creeping) == (0, 0)
    assert placed >= 36


@pytest.mark.parametrize(("runs", "at"), [(6, 3), (20, 17), (20, 3)])
def test_three_runs_show_a_step_in_a_quiet_series(runs, at):
    assert list(steps.in_levels([0.1 * (index >= at) for index in range(runs)])[0]) == [at]


@pytest.mark.parametrize("at", [0, 1, 10, 18, 19])
@pytest.mark.parametrize("spike", [0.5, -0.5])
def test_a_lone_spike_is_no_step_even_at_an_end(at, spike):
    assert steps.in_levels([spike * (index == at) for index in range(20)]) == ({}, None)


def test_a_slope_is_creep_and_no_step():
    found, creep = steps.in_levels([value + 0.002 * at for at, value in enumerate(CALM[0][:100])])
    assert not found
    assert creep == pytest.approx(0.2, abs=0.02)


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(number, result, **changes):
        usual = {"commit": commit(number), "time": START + timedelta(hours=number)}
        file = tmp_path / "runs" / f"{random.Random(number).random()}.json"
        outputs.write(records.run(result, **usual | changes), {"json": file})

    return save


def commit(number):
    return f"{number:08x}" * 5


def found_in(folder):
    return trends.trends(runs.read_all([folder / "runs"])[0])


def test_a_step_names_its_commit_and_what_else_changed(save, capsys):
    for number in range(20):
        late = number >= 12
        save(number, engine.result(0.0012 if late else 0.001), environment={"torch": str(2 + late)})
    assert main(["history", "runs"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert f"step +20.0% at {commit(12)[:12]} (after {commit(11)[:12]}; software changed" in said
    assert "torch 2 -> 3" in said


def test_other_inputs_or_hardware_are_marked_and_are_no_step(save, tmp_path):
    for number in range(30):
        result = engine.result(0.001 * (1 + number // 10), inputs="a" if number < 10 else "b")
        save(number, result, hardware=Hardware(cpu="new" if number >= 20 else "old"))
    new, old = found_in(tmp_path)
    assert (old.marks, old.steps, old.change) == ({10: ["inputs changed"]}, [], 1)
    assert (new.marks, new.steps) == ({0: ["hardware changed: old -> new"]}, [])


def test_ratios_chain_across_a_mixed_pool(save, tmp_path):
    for number in range(1, 41):
        machine_s = 0.001 * (1 + number % 3)
        ratio = {20: 1.3, 30: 1.2, 31: 1 / 1.2}.get(number, 1.004)
        pair = [
            records.measurement(s, turns_s={"host": [s] * 9})
            for s in (machine_s, machine_s * ratio)
        ]
        result = gated([pair] * 20, mode="against")
        ref, hardware = f"HEAD^ ({commit(number - 1)[:8]})", Hardware(cpu=str(number % 3))
        save(number, result, mode="against", baseline=ref, hardware=hardware)
    (trend,) = found_in(tmp_path)
    assert [(trend.points[at].name, round(ratio, 2)) for at, ratio in trend.steps] == [
        (commit(20), 1.3)
    ]
    assert trend.creep == pytest.approx(1.004**36, rel=0.01)
    assert trend.change == pytest.approx(1.3 * trend.creep)


def test_git_orders_the_runs_whenever_they_were_made(project, save, tmp_path, monkeypatch):
    project.commit()
    for number in range(2):
        project.git("commit", "--allow-empty", f"--message=change {number}")
    for number, name in enumerate(project.git("rev-list", "HEAD").split()):
        save(number, engine.result(0.001), commit=name)
    monkeypatch.chdir(project.path)
    (trend,) = found_in(tmp_path)
    assert [point.subject for point in trend.points] == ["state", "change 0", "change 1"]


def test_it_reads_pytest_benchmark_and_format_1_and_passes_over_the_rest(tmp_path, capsys):
    for number in range(12):
        stats = dict.fromkeys(["min", "median"], 2.0 if number >= 6 else 1.0)
        saved = {"benchmarks": [{"fullname": "t.py::test_b", "stats": stats}]}
        saved |= {"commit_info": {"id": commit(number)}, "datetime": f"2026-01-{number + 1:02}"}
        (tmp_path / f"{number}.json").write_text(json.dumps(saved))
    (tmp_path / "other.json").write_text("[]")
    assert main(["history", str(tmp_path), str(records.DATA / "run-1.json")]) == 0
    said = capsys.readouterr().out
    assert f"step +100.0% at {commit(6)[:12]}" in said
    assert "over 13 runs" in said
    assert "passed over" in said
    assert main(["history", str(tmp_path / "other.json")]) == 2


def test_a_merged_branch_that_forked_before_a_step_is_no_step_back(
    project, save, monkeypatch, capsys
):
    def work(numbers, ms, *command):
        for number in numbers:
            project.git(*command or ("commit", "--allow-empty"), f"--message=change {number}")
            save(number, engine.result(ms / 1000), commit=project.git("rev-parse", "HEAD").strip())

    project.commit()
    work(range(5), 1)
    project.git("branch", "topic")
    work(range(5, 10), 2)
    project.git("switch", "topic")
    work(range(10, 18), 1)
    project.git("switch", "main")
    work([18], 2, "merge", "topic")
    monkeypatch.chdir(project.path)
    main(["history", "../runs"])
    said = capsys.readouterr().out
    assert "1 step, 0 creeping" in said
    assert "8 runs of branches" in said
    assert re.search(r": gpuperf bisect \w{12} \w{12} -- test_it.py::test_a\n", said)


def test_a_matrix_has_a_trend_for_each_leg_and_what_is_left_out_is_named(save, tmp_path):
    for number in range(12):
        result = engine.result(
            0.001 * (1 + number % 2), id="t.py::gone" if number < 2 else "t.py::a"
        )
        python = {"python": f"3.{11 + number % 2}.{number // 6}"}
        save(number, replace(result, entry=None) if number == 5 else result, environment=python)
    legs = [
        trend.hardware.partition(", ")[2]
        for trend in found_in(tmp_path)
        if "gone" not in trend.key.id
    ]
    assert legs == ["python 3.11", "python 3.12"]
    said = trends.left_out(runs.read_all([tmp_path / "runs"])[0])
    assert [line.partition(": ")[2] for line in said] == ["a (1)", "gone"]
