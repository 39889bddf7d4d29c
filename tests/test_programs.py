"""`gpu_program`, on a real Google Benchmark program and a stand-in for nvbench."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from msgspec import structs

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.compiled.programs import Programs
from pytest_gpuperf.devices import nvml
from pytest_gpuperf.inputs import built
from pytest_gpuperf.model import Telemetry

from .engine import result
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


def test_a_first_iteration_that_loads_something_is_not_timed(measured, monkeypatch):
    monkeypatch.setenv("BENCH_LOADS", "1")
    found = measured(1, "--benchmark_repetitions=1", "--benchmark_min_time=0.01")
    assert found[SLOWED].samples_s == [pytest.approx(0.001)]


def test_benchmarks_of_one_name_stay_apart(measured, monkeypatch):
    monkeypatch.setenv("BENCH_TWIN", "1")
    found = measured(0, "--benchmark_enable_random_interleaving=true")
    assert [round(found[name].typical, 6) for name in (STEADY, f"{STEADY} #2")] == [0.007, 0.009]
    # Earlier baselines have one entry for them all, so only the first fails a strict run as new.
    results = (structs.replace(result(1), timer=name, measurement=m) for name, m in found.items())
    assert [each.comes_with_an_upgrade for each in results] == [False, True]
    again = measured(0, "--benchmark_format=json", mode={"wanted": lambda: [f"{STEADY} #2"]})
    assert {name: round(m.typical, 6) for name, m in again.items()} == {f"{STEADY} #2": 0.009}


def test_a_program_behind_a_launcher_counts_as_built(measured, bench, monkeypatch):
    monkeypatch.setattr(built, "_named", set())
    measured(0, bench, program="/usr/bin/env")
    assert str(bench.resolve()) in built.files()


def test_the_timeout_is_for_each_benchmark(measured, tmp_path):
    rows = json.dumps({"benchmarks": [{"name": "a", "real_time": 1}]})
    (tmp_path / "slow.sh").write_text(f"""
        for word; do case $word in --benchmark_out=*) out=${{word#*=}};; esac; done
        for step in 1 2 3 4 5 6 7 8 9 10 11 12; do echo >> $out; sleep 0.1; done
        echo '{rows}' >> $out
    """)
    assert list(measured(0, "slow.sh", program="/bin/sh", mode={"timeout_s": 1})) == ["a"]


@pytest.fixture
def nvbench(measured):
    def nvbench(*arguments, only=None):
        given = ("-S", DOUBLES / "nvbench.py", *arguments)
        mode = {"wanted": lambda: only}
        return measured(0, *given, program=sys.executable, format="nvbench", mode=mode)

    return nvbench


@pytest.mark.parametrize("version", ["NVBENCH_OLD", "NVBENCH_NEW"])
def test_nvbench_states_have_their_cold_times(nvbench, timer, monkeypatch, version):
    monkeypatch.setenv(version, "1")
    assert {name: (m.typical, m.clock, m.hardware.gpu) for name, m in nvbench().items()} == {
        f"{name} N={n}": (float(f"{n}e-6"), "device", "H100")
        for name in ("'copy all'", "2d")
        for n in (4, 8)
    }
    assert timer.notes == ["'copy all' N=0 and 1 more were skipped: nothing to copy"]


def test_a_state_that_lost_its_samples_is_not_gated_by_its_batch_time(nvbench):
    with pytest.raises(GpuperfError, match="dropped all its samples"):
        nvbench("--throttle-threshold", "75")


def test_a_state_runs_again_with_the_options_of_its_own_benchmark(nvbench):
    given = ("-b", "1", "-b", "copy all", "--min-samples", "3", "-a", "N=[4,8]")
    again = nvbench(*given, only=["2d N=8", "'copy all' N=4"])
    rates = {name: found.figures["item/s"] for name, found in again.items()}
    assert rates == {"2d N=8": 10, "'copy all' N=4": 3}


@pytest.mark.parametrize(
    ("visible", "gpu"),
    [(None, "T4"), ("1,0", "L4"), ("GPU-bb", "L4"), ("MIG-c", "A100 MIG 1g.5gb"), ("", None)],
)
def test_the_card_that_a_program_sees_is_named_and_watched(measured, monkeypatch, visible, gpu):
    names = {"aaaa": "T4", "bbbb": "L4", "MIG-c": "A100 MIG 1g.5gb"}
    answers = {
        "DeviceGetCount": lambda: 2,
        "DeviceGetHandleByIndex": [*names].__getitem__,
        "DeviceGetHandleByUUID": str,
        "DeviceGetName": names.get,
        "DeviceGetPciInfo": lambda _: None,
        "DeviceGetUUID": "GPU-{}".format,
    }
    card = SimpleNamespace(
        read=lambda at_s: Telemetry(at_s, throttling="power brake"), tenant_load=lambda: 90
    )
    monkeypatch.setattr(nvml, "_ask", lambda query, *given: answers[query](*given))
    monkeypatch.setattr(nvml, "card_of", lambda info: card if info.is_gpu else None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    found = measured(0)[STEADY]
    doubts = {doubt.kind for doubt in found.doubts} - {"tracer"}
    assert (found.hardware.gpu, doubts) == (gpu, {"throttling", "tenant"} if gpu else set())


@pytest.mark.parametrize("start", ["", "setsid"])
def test_a_program_ends_with_a_run_that_is_killed(tmp_path, start):
    run = f"""if True:
        import os
        from pathlib import Path
        from pytest_gpuperf.compiled.program import Program
        given = ["-c", "{start} sh -c 'echo $$ > draft; mv draft pid; exec sleep 60' & wait"]
        die = lambda: Path("pid").exists() and os.kill(os.getpid(), 9)
        Program(Path("/bin/sh"), given, "google-benchmark", 60, die).run_all(1, 1)
    """
    assert subprocess.run([sys.executable, "-c", run], cwd=tmp_path).returncode == -9
    deadline = time.monotonic() + 30
    with suppress(psutil.NoSuchProcess):
        program = psutil.Process(int((tmp_path / "pid").read_text()))
        while program.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.02)


def test_pruning_keeps_a_skipped_benchmark_and_drops_one_that_is_gone(project):
    def reports(*rows):
        project.write("rows.json", json.dumps({"context": {}, "benchmarks": rows}))

    project.write("bench.sh", "for w; do case $w in *_out=*) cp rows.json ${w#*=};; esac; done")
    project.ini(gpuperf_processes="1")
    a, b, c = ({"name": name, "real_time": 1000} for name in "abc")
    reports(a, b, c)
    project.record("def test_a(gpu_program): gpu_program('/bin/sh', 'bench.sh')")
    reports(a, {"name": "b", "skipped": True, "skip_message": "needs two cards"})
    project.update("--gpuperf-prune")
    assert [e["timer"] for e in json.loads(project.baseline.read_text())["entries"]] == ["a", "b"]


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
