"""gpuperf history: its steps on recorded noise, and its reading of runs."""

import json
import math
import random
from datetime import UTC, datetime, timedelta

import pytest

from pytest_gpuperf.cli import main
from pytest_gpuperf.commands.history import runs, steps, trends
from pytest_gpuperf.records import Hardware
from pytest_gpuperf.reports import outputs

from . import records
from .test_replayed_noise import host

START = datetime(2026, 1, 1, tzinfo=UTC)
NOISE = [[math.log(process["min"] * 1e-9) for process in work] for work in host("calm")[0].values()]


def stretches(runs=100, each=20):
    """Consecutive recorded processes, and a place well inside them."""
    chance = random.Random(0)
    for series in NOISE * each:
        start = chance.randrange(len(series) - runs)
        yield series[start : start + runs], chance.randrange(runs // 4, 3 * runs // 4)


def test_steps_on_recorded_noise():
    total = found = false = spikes = 0
    for series, at in stretches():
        stepped = series[:at] + [value + math.log(1.1) for value in series[at:]]
        spiked = [value + math.log(2) * (index == at) for index, value in enumerate(series)]
        total += 1
        found += any(abs(step - at) <= 1 for step in steps.in_levels(stepped)[0])
        false += bool(steps.in_levels(series)[0])
        spikes += any(abs(step - at) <= 1 for step in steps.in_levels(spiked)[0])
    print(f"of {total} series: {found} steps found within one run, {false} false, {spikes} spikes")
    assert found >= 0.8 * total
    assert false < 0.02 * total
    assert spikes == 0


@pytest.mark.parametrize("at", [0, 1, 10, 18, 19])
@pytest.mark.parametrize("spike", [0.5, -0.5])
def test_a_lone_spike_is_no_step_even_at_an_end(at, spike):
    assert steps.in_levels([spike * (index == at) for index in range(20)]) == ({}, None)


def test_a_slope_is_creep_and_no_step():
    found, creep = steps.in_levels([value + 0.002 * at for at, value in enumerate(NOISE[0][:100])])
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
        save(
            number, records.result(0.0012 if late else 0.001), environment={"torch": str(2 + late)}
        )
    assert main(["history", "runs"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert f"step +20.0% at {commit(12)[:12]} (after {commit(11)[:12]}; software changed" in said
    assert "torch 2 -> 3" in said


def test_other_inputs_or_hardware_are_marked_and_are_no_step(save, tmp_path):
    for number in range(30):
        result = records.result(0.001 * (1 + number // 10), inputs="a" if number < 10 else "b")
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
        result = records.settled([pair] * 20, mode="against")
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
        save(number, records.result(0.001), commit=name)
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
