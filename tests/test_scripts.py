"""Benchmark scripts, run unedited against doubles of the libraries whose timers they call."""

import os
import sys
import textwrap
from dataclasses import replace
from importlib import import_module
from types import SimpleNamespace

import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.checkout.digest import Digests
from pytest_gpuperf.scripts.fixture import Scripts

from .project import DOUBLES

LIBRARIES = DOUBLES / "benchmarking"
REPORT = """
    from triton.testing import Benchmark, perf_report

    @perf_report(Benchmark(["n"], SIZES, "provider", ["ours", "torch"], "add", {"mode": "fwd"}))
    def bench(n, provider, mode, eps=1):
        return do_bench(lambda: spend(n / 1000))

    bench.run()
"""


@pytest.fixture
def scripts(timer, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(LIBRARIES)
    doubled = ("triton", "flashinfer", "utils")
    for name in [name for name in sys.modules if name.partition(".")[0] in doubled]:
        monkeypatch.delitem(sys.modules, name)
    timer.settings = replace(timer.settings, min_time_s=0.01, max_time_s=0.02, slow_calls_s=0)
    yield Scripts(timer, tmp_path)
    for name in [name for name in sys.modules if name.partition(".")[0] in doubled]:
        del sys.modules[name]


@pytest.fixture
def run(scripts, tmp_path, spend, monkeypatch):
    """Gives the script's `seen`, a list."""

    def run(source, *arguments, sizes=(2, 4)):
        shared = SimpleNamespace(spend=spend, seen=[], SIZES=list(sizes))
        monkeypatch.setitem(sys.modules, "shared", shared)
        start = "from shared import *\nfrom triton.testing import do_bench\nf = lambda: spend(1)\n"
        (tmp_path / "bench.py").write_text(start + textwrap.dedent(source))
        scripts("bench.py", *arguments)
        return shared.seen

    return run


def test_a_report_names_its_calls_and_compares_its_providers(run, timer, scripts, capsys):
    run(REPORT)
    assert capsys.readouterr().out == "2 ours 2.0\n2 torch 2.0\n4 ours 4.0\n4 torch 4.0\n"
    assert timer.measurements["add fwd n=4 ours"].host_median_s == pytest.approx(0.004)
    variant = scripts.names.variants("test")["add fwd n=4 ours"]
    assert (variant.group, variant.case, variant.name) == ("test add fwd", "n=4", "ours")
    assert (variant.reference, variant.required_speedup) == ("torch", None)


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("for n in SIZES: do_bench(f, return_mode='min')", ["n=4"]),
        ("for i, n in enumerate(SIZES): do_bench(f)", ["n=4"]),
        ("for i in range(len(SIZES)): n = SIZES[i]; do_bench(f)", ["n=4"]),
        ("n = max(SIZES)\n[do_bench(f) for n in SIZES]", ["n=4"]),
        ("n, top = 2, max(SIZES)\nwhile n <= top: do_bench(f); n *= 2", ["n=4"]),
        ("for c in [{'m': n, 'on': 'x'} for n in SIZES]: do_bench(f)", ["m=4 x"]),
        ("def go(sizes):\n for n in sizes: do_bench(f)\ngo(tuple(SIZES))", ["n=4"]),
        ("def go(m, ms, out, rep=9): do_bench(f)\nfor m in SIZES: go(m, m / 3, __file__)", ["m=4"]),
        ("for n in SIZES: a = do_bench(f); b = do_bench(f)", ["n=4 a", "n=4 b"]),
        ("for n in SIZES: do_bench(f); do_bench(f)", ["n=4", "n=4 #2"]),
    ],
)
def test_names_survive_new_sizes(run, scripts, timer, source, names):
    for sizes in ([2, 4], [1, 2, 3, 4, 8]):
        scripts.names.given.clear(), timer.measurements.clear()
        run(source, sizes=sizes)
        assert [name for name in timer.measurements if "=4" in name] == [
            f"bench {name}" for name in names
        ]


def test_directions_are_never_variants_of_each_other(run, scripts):
    run("""
        for mode in ("forward", "backward"):
            for impl in ("a", "b"): do_bench(f)
            do_bench(f)
    """)
    found = {name: (v.group, v.name) for name, v in scripts.names.variants("t").items()}
    assert found == {
        f"bench {mode} {impl}": (f"t bench {mode}", impl)
        for mode in ("forward", "backward")
        for impl in "ab"
    }


def test_the_script_gets_what_the_library_would_give(run):
    *summaries, every, samples = run("""
        from triton.testing import do_bench_cudagraph
        from flashinfer.testing.utils import bench_gpu_time
        seen += [do_bench(f), do_bench(f, 1, 1, None, [0.5]), do_bench(f, quantiles=(0.5, 0.2))]
        seen += [do_bench_cudagraph(f, return_mode="min"), do_bench(f, return_mode="all")]
        seen += [bench_gpu_time(spend, input_args=(2,))]
    """)
    assert summaries == [1000, 1000, [1000, 1000], 1000]
    assert (every, samples) == ([1000] * 5, [2000] * 5)


def test_gradients_are_cleared_before_each_call(run):
    seen = run("""
        def backward():
            seen.append(backward.grad)
            backward.grad = f() or 1
        do_bench(backward, grad_to_none=[backward])
    """)
    assert len(seen) > 5 and set(seen) == {None}


def test_a_timer_of_pytorchs_gives_a_measurement(run, timer):
    pytest.importorskip("torch")
    (found,) = run("""
        from torch.utils.benchmark import Timer
        timer = Timer("spend(s)", "s = 3", globals={"spend": spend}, description="ours")
        seen.append(timer.blocked_autorange())
    """)
    assert (found.median, found.description, *timer.measurements) == (3, "ours", "bench ours")


def test_an_earlier_import_is_diverted_for_as_long_as_the_script_runs(run, timer, monkeypatch):
    do_bench = import_module("triton.testing").do_bench
    monkeypatch.setitem(sys.modules, "early", SimpleNamespace(time=lambda fn: do_bench(fn)))
    assert run("import early\nseen.append(early.time(f))") == [1000]
    assert do_bench(list) == "Triton's own"


def test_the_autotuners_calls_are_no_results(run, timer):
    seen = run("""
        from triton.runtime.autotuner import tune
        seen.append(tune(f))
        do_bench(lambda: seen.append(tune(f)))
    """)
    assert (set(seen), list(timer.measurements)) == ({"Triton's own"}, ["bench"])


@pytest.mark.parametrize(
    ("mode", "timed"),
    [({"wanted": lambda: ["bench n=4"]}, ["bench n=4"]), ({"measuring": False}, [])],
)
def test_what_is_not_timed_is_called_once(run, timer, mode, timed):
    timer.mode = replace(timer.mode, **mode)
    seen = run("for n in SIZES: assert do_bench(lambda: (seen.append(n), f())) == 1000")
    assert [name for name, found in timer.measurements.items() if found] == timed
    assert (seen.count(2), seen.count(4) > 1) == (1, bool(timed))


def test_a_script_may_pass_over_a_call_that_fails(run, timer):
    run("""
        for n in SIZES:
            try: do_bench(lambda: spend(1 / (n - 2)))
            except ZeroDivisionError: pass
    """)
    assert list(timer.measurements) == ["bench n=4"]
    assert timer.notes == ["bench n=2 raised ZeroDivisionError, and was not timed"]


def test_it_runs_as_under_python_and_leaves_the_process_as_it_was(run, tmp_path, monkeypatch):
    (tmp_path / "utils.py").write_text("OWNER = 'script'")
    monkeypatch.setitem(sys.modules, "utils", other := SimpleNamespace(__file__="/lib/utils.py"))
    before = [*sys.argv], [*sys.path], os.getcwd(), dict(os.environ)
    source = """
        import os, sys, utils
        seen += [__name__, sys.argv[1:], sys.path[0], utils.OWNER]
        do_bench(f), os.chdir(".."), os.environ.update(A="1"), sys.path.append("x"), sys.exit(0)
    """
    assert run(source, "--n", 4) == ["__main__", ["--n", "4"], str(tmp_path), "script"]
    assert (sys.argv, sys.path, os.getcwd(), os.environ) == before
    assert sys.modules["utils"] is other


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("f()", "bench.py timed nothing"),
        ("from triton.runtime.autotuner import tune; tune(f)", "bench.py timed nothing"),
        ("do_bench(f); raise SystemExit(3)", "bench.py exited with 3"),
        ("do_bench(f, return_mode='best')", "return_mode is one of"),
    ],
)
def test_a_script_that_goes_wrong_fails(run, source, message):
    with pytest.raises(GpuperfError, match=message):
        run(source)


def test_a_missing_script_is_named(scripts):
    with pytest.raises(GpuperfError, match="there is no script 'gone'"):
        scripts("gone")


@pytest.mark.parametrize(
    "path", ["'../bench/add.py'", "ROOT / 'bench' / 'add.py'", "f'{op}.py'", "ROOT.glob('a*.py')"]
)
def test_the_digest_holds_a_script_and_what_it_imports(tmp_path, path):
    files = {
        "tests/test_a.py": f"gpu_script({path})",
        "bench/add.py": "import utils",
        "bench/utils.py": "from acme import ops",
        "src/acme/ops.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert Digests(tmp_path, files).used_by(tmp_path, "tests/test_a.py::a").keys() == files.keys()


def test_against_a_ref_each_side_runs_its_own_script(project):
    project.env["PYTHONPATH"] += f"{os.pathsep}{LIBRARIES}"
    source = """
        from scripted import spend
        from triton.testing import do_bench
        for n in {}:
            do_bench(lambda: spend({}))
    """
    project.tests("def test_it(gpu_script):\n    gpu_script('bench/add.py')")
    project.write("bench/add.py", source.format([2, 4], "n"))
    project.commit()
    project.write("bench/add.py", source.format([2, 3, 4], "6 if n == 4 else n"))
    outcome = project.gate("--gpuperf-against=HEAD")
    expected = {"it add n=2": "pass", "it add n=3": "new", "it add n=4": "regressed"}
    assert outcome.verdicts == expected, outcome
    assert "what differs: bench/add.py" in outcome


def test_a_script_is_timed_on_the_clock_of_the_gpu_that_it_uses(project):
    project.use_gpus()
    project.env["PYTHONPATH"] += f"{os.pathsep}{LIBRARIES}"
    source = """
        import cupy
        from cupyx.profiler._time import benchmark
        found = benchmark(cupy._enqueue, (2,), name="copy", devices=(0,))
        assert abs(found.gpu_times.mean() - 0.002) < 1e-4
    """
    project.write("bench.py", source)
    project.tests("def test_it(gpu_script):\n    gpu_script('bench.py')")
    outcome = project.gate()
    assert outcome.status == 0, outcome
    assert outcome.results["it bench copy"]["backend"] == "cuda"
    assert outcome.results["it bench copy"]["clock"] == "device", outcome.output
