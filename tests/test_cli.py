"""gpuperf devices, compare, merge and accept."""

import csv
import json
from itertools import repeat
from pathlib import Path

import pytest
from msgspec.structs import replace

from pytest_gpuperf.cli import main
from pytest_gpuperf.formats import store
from pytest_gpuperf.model import Hardware
from pytest_gpuperf.reports import outputs

from .engine import gated, result
from .records import baseline, entry, run

A, B, C = (f"test_it.py::test_{name}" for name in "abc")
ABACUS = Hardware(cpu="Abacus")


@pytest.fixture
def gpuperf(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    monkeypatch.delenv("CI", raising=False)
    Path("baselines").mkdir()
    entries = [entry(0.001, 0.001, 0.001, id=id) for id in (A, B)]
    Path("baselines/local.json").write_text(store.render(baseline(*entries)))

    def call(command):
        status = main(command.split())
        return status, " ".join("".join(capsys.readouterr()).split())

    return call


def save(name, *results, **changes):
    outputs.write(run(*results, **changes), {"json": Path(f"{name}.json")})


def recorded():
    return {entry.id: entry.typical for entry in store.read(Path("baselines/local.json")).entries}


def test_compare_fails_by_the_rule_of_the_plugin(gpuperf):
    save("same", result(0.00104), result(0.001, id=B))
    save("slow", result(0.002), result(0.001, id=B))
    status, output = gpuperf("compare local same.json slow.json")
    assert status == 0
    assert "test_a min 1.00 ms 1.04 ms +4.0% 2.00 ms +100.0% (+100.0 to +100.0) regressed" in output
    assert gpuperf("compare local same.json --strict")[0] == 0
    assert gpuperf("compare local same.json --fail --tolerance=3%")[0] == 1
    assert gpuperf("compare local slow.json --fail")[0] == 1
    status, output = gpuperf("compare local slow.json --fail --allow=test_a")
    assert (status, "+100.0) regressed (allowed)" in output) == (0, True)
    assert "improved" in gpuperf("compare local slow.json --baseline=slow.json")[1]


def test_compare_marks_other_hardware_inputs_and_software(gpuperf):
    save("here", result(0.001), environment={"numpy": "2.0"})
    there = result(0.009, inputs="other", hardware=ABACUS)
    save("there", there, hardware=ABACUS, environment={"numpy": "2.4", "jax": "1"})
    status, output = gpuperf("compare here.json there.json --fail")
    assert status == 0
    for mark in ("there: Abacus", "numpy 2.0 -> 2.4", "the inputs changed", "+800.0%"):
        assert mark in output
    assert "jax absent -> 1" in output
    assert gpuperf("compare here.json there.json --strict")[0] == 1


def test_compare_advises_its_own_options(gpuperf):
    save("before", result(0.001))
    save("after", result(0.001, inputs="other"))
    _, output = gpuperf("compare before.json after.json --html page.html")
    assert "the inputs changed. If that is intended, pass --allow=PATTERN" in output
    assert "--gpuperf-update" not in Path("page.html").read_text()


def test_compare_folds_many_rows_that_have_no_delta(gpuperf):
    save("more", result(0.001), *(result(0.001, id=f"t.py::test_new[{n}]") for n in range(30)))
    _, output = gpuperf("compare local more.json")
    assert "and 31 more with nothing to compare with" in output
    assert "test_new[29]" not in output
    assert "test_new[29]" in gpuperf("compare local more.json -v")[1]


def test_compare_reads_pytest_benchmark(project):
    project.use_real_clock()
    for name, seconds in (("before", 0.001), ("after", 0.05)):
        project.write(
            "test_it.py", f"import time\ndef test_a(benchmark): benchmark(time.sleep, {seconds})"
        )
        peer = ["-p", "pytest_benchmark.plugin", "--benchmark-max-time=0.1"]
        project.pytest(*peer, f"--benchmark-json={name}.json")
    outcome = project.gpuperf("compare", "before.json", "after.json", "--fail")
    assert outcome.status == 1
    assert "1 regressed" in outcome
    project.write("ours.json", store.render(baseline(entry(0.001))))
    assert "timed by another tool" in project.gpuperf("compare", "before.json", "ours.json")


@pytest.mark.parametrize("mode", ["gate", "against"])
def test_merge_leaves_a_removed_test_to_the_shard_that_missed_it(gpuperf, mode):
    a, b = result(0.001, 0.001), result(0.001, 0.001, id=B)
    shard = {"mode": mode, "strict": True, "expected": [A, B], "missing": [b.key]}
    save("allowed", a, **shard)
    save("refused", a, problems=["it did not run"], **shard)
    status, output = gpuperf("merge allowed.json")
    assert (status, "1 of 2 latencies checked" in output) == (0, True)
    status, output = gpuperf("merge refused.json")
    assert (status, output.count("did not run")) == (1, 1)
    assert "is for a shard's pytest" in output


def test_merge_gives_one_verdict(gpuperf):
    a, b = result(0.001, 0.001), result(0.001, 0.001, id=B)
    save("one", a, unvisited=[b.key], strict=True)
    save("two", b, unvisited=[a.key], strict=True)
    save("slow", result(0.002, 0.001, id=B), unvisited=[a.key])
    save("elsewhere", b, hardware=ABACUS)
    save("again", a, b)
    status, output = gpuperf("merge one.json two.json --json=all.json")
    assert (status, output.endswith("2 of 2 latencies checked: 2 pass")) == (0, True)
    assert len(json.loads(Path("all.json").read_text())["results"]) == 2
    for shards, expected, told in [
        ("one.json slow.json", 1, "1 regressed"),
        ("one.json", 1, f"did not run: {B}"),
        ("one.json", 1, "pass --allow=PATTERN"),
        ("one.json --allow=test_b", 0, "1 not run"),
        ("one.json again.json", 1, f"more than one shard ran {A}"),
        ("one.json elsewhere.json", 2, "differ in their hardware"),
        ("one.json baselines/local.json", 2, "is not a run"),
        ("one.json absent.json", 2, "cannot read absent.json"),
    ]:
        status, output = gpuperf(f"merge {shards}")
        assert (status, told in output) == (expected, True), output


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", {A: 0.002, B: 0.0005, C: 0.001}),
        ("--only=test_a", {A: 0.002, B: 0.001}),
        ("--improvements", {A: 0.001, B: 0.0005}),
    ],
)
def test_accept_takes_all_some_or_only_improvements(gpuperf, options, expected):
    save("run", result(0.002, 0.001), result(0.0005, 0.001, id=B), result(0.001, id=C))
    assert gpuperf(f"accept run.json {options}")[0] == 0
    assert recorded() == expected


def test_creeping_slowdowns_do_not_ratchet_and_accepting_keeps_the_limit(gpuperf):
    save("run", result(0.00104), result(0.0005, 0.001, id=B))
    gpuperf("accept run.json")
    assert recorded() == {A: 0.001, B: 0.0005}
    save("run", result(0.00108), result(0.00054, id=B))
    assert "2 regressed" in gpuperf("compare local run.json")[1]


def test_accept_keeps_the_rules_of_an_update(gpuperf):
    save("wrong", replace(result(0.0001), verdict="failed", reason="it is wrong", entry=None))
    save("elsewhere", result(0.002, hardware=ABACUS), hardware=ABACUS)
    save("paired", result(0.002), mode="against")
    assert f"not recorded: {A}: it is wrong" in gpuperf("accept wrong.json")[1]
    assert "never mixes hardware" in gpuperf("accept elsewhere.json --baseline=local")[1]
    assert "compared with a ref" in gpuperf("accept paired.json")[1]
    assert "matches 'typo'" in gpuperf("accept wrong.json --only=typo")[1]
    assert recorded() == {A: 0.001, B: 0.001}


def test_compare_fails_a_run_that_was_interrupted(tmp_path):
    for name, complete in (("whole", True), ("part", False)):
        outputs.write(run(result(1.0), complete=complete), {"json": tmp_path / f"{name}.json"})
    files = [str(tmp_path / f"{name}.json") for name in ("whole", "part")]
    assert main(["compare", "--fail", *files]) == 1
    assert main(["compare", "--fail", *reversed(files)]) == 0


def test_compare_lets_an_expected_failure_be(gpuperf):
    save("run", replace(result(0.001), verdict="failed", entry=None, allowed=True))
    assert gpuperf("compare local run.json --fail")[0] == 0


def test_csv_has_a_row_per_result_and_source_whose_names_are_no_formulas(gpuperf):
    save("run", result(0.002), result(0.001, id="=1+1.py::test"))
    gpuperf("compare local run.json --csv table.csv")
    rows = list(csv.DictReader(Path("table.csv").read_text().splitlines()))
    found = {(row["source"], row["id"]): row["ratio"] for row in rows}
    assert found == {
        ("local", A): "",
        ("local", B): "",
        ("run", A): "2.0",
        ("run", "'=1+1.py::test"): "",
    }


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ({"commit_hash": "", "results": {}}, "a file of asv"),
        ([], "JSON of another kind"),
    ],
)
def test_another_tools_file_is_named(gpuperf, content, told):
    Path("other.json").write_text(json.dumps(content))
    status, said = gpuperf("compare local other.json")
    assert status == 2
    assert told in said


def test_old_and_odd_files_of_pytest_benchmark_are_read(gpuperf):
    for name, seconds in (("old", 1), ("new", 2)):
        timing = {"name": "a", "stats": {"min": seconds, "median": seconds, "ops": float("inf")}}
        saved = {"machine_info": {"cpu": {"brand": "Abacus"}}, "benchmarks": [timing]}
        Path(f"{name}.json").write_text(json.dumps(saved))
    status, said = gpuperf("compare old.json new.json")
    assert status == 0
    assert "+100.0%" in said


def test_a_closed_pipe_and_an_ascii_terminal_give_no_traceback(project):
    results = (result(0.001, id=f"t.py::é{n}") for n in range(3000))
    outputs.write(run(*results), {"json": project.path / "run.json"})
    command = "set -o pipefail; gpuperf merge run.json -v | head -n 2"
    outcome = project.call("bash", "-c", command, PYTHONIOENCODING="ascii")
    assert outcome.status == 0
    assert len(outcome.output.splitlines()) == 2


@pytest.mark.parametrize(("old", "status"), [(0.0013, 0), (0.001, 1)])
def test_compare_and_accept_keep_what_the_pairs_decided(gpuperf, old, status):
    recorded_entry = store.read(Path("baselines/local.json")).entries[0]
    judged = gated(repeat(0.0013), recorded_entry, pairs=repeat((old, 0.0013)))
    save("run", judged, result(0.001, 0.001, id=B))
    assert gpuperf("compare local run.json --fail")[0] == status
    gpuperf("accept run.json")
    assert recorded()[A] == (0.0013 if status else 0.001)


def test_compare_is_red_with_a_delta_where_the_gate_was_red_on_a_busy_machine(gpuperf):
    save("before", result(0.001))
    save("after", result(0.003, 0.001, load=0.9))
    status, said = gpuperf("compare before.json after.json --fail")
    assert (status, "3.00 ms +200.0%" in said) == (1, True)


def test_compare_reads_a_baseline_whose_commas_a_merge_has_lost(gpuperf):
    file = Path("baselines/local.json")
    file.write_text(file.read_text().replace("\n    ,\n", "\n"))
    save("run", result(0.001), result(0.001, id=B))
    status, said = gpuperf("compare local run.json --strict")
    assert (status, said.endswith("2 of 2 latencies checked: 2 pass")) == (0, True)
