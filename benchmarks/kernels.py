"""What `gpu_kernel` catches, and how long a library takes. It needs no GPU.

python benchmarks/kernels.py edits        # ten faults and ten harmless edits
python benchmarks/kernels.py cub          # CuPy's CUB module
python benchmarks/kernels.py scaling [N]  # N kernels, 400 by default, and ten times as many
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from tabulate import tabulate

from pytest_gpuperf.compiled import toolkit

HERE = Path(__file__).parent
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "pytest_gpuperf.plugin", "--baseline=k"]
DOT = "tl.dot(left, right, total)"
# Each is the test that it concerns, some text of the kernels, and what replaces that.
FAULTS = {
    "Triton: a product in IEEE float32": (
        "matmul",
        DOT,
        'tl.dot(left.to(tl.float32), right.to(tl.float32), total, input_precision="ieee")',
    ),
    "Triton: a product written as a sum": (
        "matmul",
        DOT,
        "total + tl.sum((left[:, :, None] * right[None, :, :]).to(tl.float32), 1)",
    ),
    "Triton: too large a tile": ("matmul", '64, "DEPTH": 32, "num', '1024, "DEPTH": 32, "num'),
    "Triton: six stages": ("matmul", '"num_stages": 2', '"num_stages": 6'),
    "Triton: a cast to float64": ("softmax", " * 0.125", ".to(tl.float64) * 0.125"),
    "Triton: lost alignment": (
        "softmax",
        "jit\ndef softmax",
        'jit(do_not_specialize=["width"])\ndef softmax',
    ),
    "CUDA: a constant without its f": ("gelu", "0.044715f", "0.044715"),
    "CUDA: a guard that misses a card": ("hgemm", "__ >= 700", "__ == 800"),
    "CUDA: bounds that force spills": ("sgemm", "bounds__(256)", "bounds__(256, 4)"),
    "CUDA: eight times the shared memory": ("histogram", "BINS = 1024", "BINS = 8192"),
}
HARMLESS = {
    "Triton: a comment": ("matmul", "    total = tl.zeros", "    # Sums.\n    total = tl.zeros"),
    "Triton: a renamed variable": ("softmax", "powers", "weights"),
    "Triton: another constant": ("softmax", "0.125", "0.0883"),
    "Triton: another size of matrix": ("matmul", '"k": 1024', '"k": 512'),
    "Triton: the sum outside the product": ("matmul", DOT, "total + tl.dot(left, right)"),
    "CUDA: a comment": ("sgemm", "float sum[8][8] = {};", "float sum[8][8] = {};  // a tile"),
    "CUDA: a renamed variable": ("histogram", "bins", "counts"),
    "CUDA: another constant": ("gelu", "0.79788f", "0.7978845608f"),
    "CUDA: a further argument": ("gelu", "float *out, int n", "float *out, int n, int unused"),
    "CUDA: less unrolling": ("hgemm", "unroll 2", "unroll 1"),
}


def pytest(folder, *arguments):
    """Its exit status, and its seconds. The caches start empty, and last as long as the folder."""
    caches = {"XDG_CACHE_HOME": f"{folder}/.cache", "TRITON_CACHE_DIR": f"{folder}/.cache/triton"}
    env = os.environ | caches | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    began = time.perf_counter()
    done = subprocess.run([*PYTEST, *arguments], cwd=folder, env=env, capture_output=True)
    return done.returncode, time.perf_counter() - began


def timed(folder, *arguments, status=0):
    ended, seconds = pytest(folder, *arguments)
    assert ended == status, (arguments, ended)
    return seconds


def _title(metric):
    return metric["unit"] if metric["name"] == "value" else metric["title"]


def edits(folder):
    files = {
        folder / "test_it.py": (HERE / "kernels_suite.py").read_text(),
        folder / "matmul.py": (HERE.parent / "example_suite" / "matmul.py").read_text(),
    }

    def write(old="", new=""):
        assert any(old in text for text in files.values()), old
        for path, text in files.items():
            path.write_text(text.replace(old, new))

    write()
    timed(folder, "--gpuperf-update")
    for title, each in (("faults", FAULTS), ("harmless edits", HARMLESS)):
        rows = []
        for name, (test, old, new) in each.items():
            write(old, new)
            gate = ["--gpuperf", "--gpuperf-strict", "--gpuperf-json=run.json"]
            status, _ = pytest(folder, *gate, f"test_it.py::test_{test}")
            run = json.loads((folder / "run.json").read_text())
            assert len(run["results"]) == 2 and not run["failed_tests"], f"{name} does not compile"
            why = [
                f"{result['timer']}: {_title(found['metric'])} {found['old']:g} -> {found['new']:g}"
                for result in run["results"]
                for found in result["comparisons"]
                if found.get("outcome") == "regressed"
            ]
            rows.append([name, "red" if status else "green", "; ".join(why)])
        print(f"\n{sum(row[1] == 'red' for row in rows)} of {len(rows)} {title} are red\n")
        print(tabulate(rows, ["edit", "verdict", "why"], tablefmt="github"))


def library(folder, path):
    """Seconds to record it with an empty cache, and the least of three to gate it."""
    (folder / "test_it.py").write_text(f"def test_it(gpu_kernel): gpu_kernel({str(path)!r})")
    recording_s = timed(folder, "--gpuperf-update")
    entries = json.loads((folder / "baselines" / "k.json").read_text())["entries"]
    gate_s = min(timed(folder, "--gpuperf", "--gpuperf-strict") for _ in range(3))
    return len(entries), recording_s, gate_s


def cub(folder):
    (path,) = Path(find_spec("cupy").origin).parent.glob("cuda/cub.*.so")
    headings = ["kernels", "first run, s", "gate, s"]
    print(tabulate([library(folder, path)], headings, tablefmt="github", floatfmt=".1f"))


def build(folder, count, namespace):
    kernels = (f"__global__ void k{n}(float *x) {{ x[threadIdx.x] += {n}; }}" for n in range(count))
    (folder / "all.cu").write_text("\n".join([f"namespace {namespace} {{", *kernels, "}"]))
    command = [toolkit.program("nvcc"), "-cubin", "-arch=sm_90", "all.cu"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "all.cubin"


def scaling(top, fewest=400):
    rows = []
    for count in (int(fewest), 10 * int(fewest)):
        (folder := top / str(count)).mkdir()
        (folder / "pytest.ini").write_text("[pytest]\n")
        row = library(folder, build(folder, count, "before"))
        build(folder, count, "after")
        renamed = (timed(folder, "--gpuperf", "--gpuperf-strict", status=1) for _ in range(3))
        rows.append([*row, min(renamed)])
    rows.append([many / few for few, many in zip(*rows, strict=True)])
    headings = ["", "kernels", "first run, s", "gate, s", "all renamed, s"]
    named = [[name, *row] for name, row in zip(("few", "many", "ratio"), rows, strict=True)]
    print(tabulate(named, headings, tablefmt="github", floatfmt=".1f"))


if __name__ == "__main__":
    part, *more = sys.argv[1:] or ["edits"]
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "pytest.ini").write_text("[pytest]\n")
        {"edits": edits, "cub": cub, "scaling": scaling}[part](Path(scratch), *more)
