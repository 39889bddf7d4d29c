"""`gpu_program`, on a real Google Benchmark program and a stand-in for nvbench."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.compiled.programs import Programs

from .project import DOUBLES

SLOWED, STEADY = "BM_slowed<int, (a|b)[2]+>/manual_time", "BM_steady/manual_time"


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    built = tmp_path_factory.mktemp("built") / "bench"
    if not Path("/usr/include/benchmark").exists():
        pytest.skip("install libbenchmark-dev to test programs")
    subprocess.run(["c++", DOUBLES / "bench.cc", "-lbenchmark", "-o", built], check=True)
    return built


@pytest.fixture
def measured(timer, bench, tmp_path, monkeypatch):
    def measured(ms, *arguments, program=bench, mode=(), **options):
        (tmp_path / "bench.txt").write_text(str(ms))
        timer.measurements.clear()
        timer.mode = replace(timer.mode, **dict(mode))
        Programs(timer, tmp_path)(program, *arguments, **options)
        return timer.measurements

    monkeypatch.chdir(tmp_path)
    return measured


@pytest.mark.parametrize("arguments", [[], ["--benchmark_report_aggregates_only=true"]])
def test_each_benchmark_is_a_result_in_seconds(measured, arguments):
    found = measured(2, *arguments, counters={"hits": "higher"})
    assert {name: round(m.typical, 6) for name, m in found.items()} == {
        SLOWED: 0.002,
        f"{SLOWED}.hits": 50,
        STEADY: 0.007,
        f"{STEADY}.hits": 14.285714,
    }
    assert found[SLOWED].figures == {"hits": 50}


def test_only_suspects_run_again(measured):
    only = {"wanted": lambda: [f"a.{SLOWED}.hits", "b.other"]}
    found = measured(2, mode=only, name="a", counters={"hits": "higher"})
    assert list(found) == [f"a.{SLOWED}", f"a.{SLOWED}.hits"]


@pytest.mark.parametrize(
    ("ms", "arguments", "options", "said"),
    [
        (-1, [], {}, "reported an error in BM_slowed.*: no device"),
        (-2, [], {}, "(?s)was killed by signal 6.*last words"),
        (-3, [], {"mode": {"timeout_s": 0.5}}, "(?s)hung for 500 ms.*last words"),
        (1, ["--benchmark_filter=absent"], {}, "reported no benchmark"),
        (1, [], {"program": "/bin/true"}, "reported no benchmark"),
        (1, [], {"program": "absent"}, "there is no file"),
        (1, [], {"program": "bench.txt"}, "cannot start"),
        (1, [], {"format": "catch"}, "format is 'google-benchmark' or 'nvbench'"),
        (1, [], {"counters": {"misses": "lower"}}, "no benchmark has a counter 'misses'"),
    ],
)
def test_what_went_wrong_is_never_a_pass(measured, ms, arguments, options, said):
    with pytest.raises(GpuperfError, match=said):
        measured(ms, *arguments, **options)


def test_nvbench_states(measured, timer, tmp_path):
    (script := tmp_path / "nv").write_text(
        f"#!{sys.executable}\n{(DOUBLES / 'nvbench.py').read_text()}"
    )
    script.chmod(0o755)
    found = measured(0, program=script, format="nvbench")
    assert {name: (m.typical, m.clock, m.hardware.gpu) for name, m in found.items()} == {
        "'copy all' N=4": (4e-6, "device", "H100"),
        "'copy all' N=8": (8e-6, "device", "H100"),
    }
    assert timer.notes == ["'copy all' N=0 was skipped: nothing to copy"]
    only = {"wanted": lambda: ["'copy all' N=8"]}
    again = measured(0, "-b", "copy all", "-a", "N=4", program=script, format="nvbench", mode=only)
    assert list(again) == only["wanted"]()


def test_a_slower_benchmark_takes_turns_alone_and_one_that_is_gone_is_missed(project, bench):
    project.ini(gpuperf_build='cp "$GPUPERF_TREE/bench" .')
    project.write(".gitignore", "bench")
    project.write("bench.txt", "2")
    shutil.copy(bench, project.path)
    project.record("def test_a(gpu_program): gpu_program('bench')")
    project.commit()
    project.write("bench.txt", "3")
    outcome = project.gate(BENCH_LOG=str(log := project.scratch / "log"))
    slowed = outcome.results[f"a {SLOWED}"]
    assert (slowed["verdict"], slowed["judged_by"]) == ("regressed", "pairs"), outcome
    assert slowed["ratio"] == pytest.approx(1.5)
    assert outcome.results[f"a {STEADY}"]["processes"] == 1
    assert "7" not in log.read_text().split()[-40:]
    project.write("bench.txt", "0")
    gone = project.gate("--gpuperf-against=HEAD", "--gpuperf-strict")
    assert (gone.status, gone.run["missing"]) == (1, [["test_it.py::test_a", SLOWED, "host"]])
