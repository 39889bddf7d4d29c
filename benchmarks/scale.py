"""What the plugin itself costs: per test, when unused, on a large corpus, on an empty function.

python benchmarks/scale.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tabulate import tabulate

PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
OURS = [*PYTEST, "-p", "pytest_gpuperf.plugin"]
ENV = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": ""}
# Next to no measuring, so that what remains is overhead; and a floor, so that all pass.
INI = """[pytest]
gpuperf_max_warmup = 0
gpuperf_max_time = 0
gpuperf_min_samples = 1
gpuperf_processes = 1
gpuperf_floor = 1s
"""
MANY = """import pytest
@pytest.mark.parametrize("n", range({count}))
def test_it({fixture}, n): {body}
"""


def cost(folder, *command):
    """Seconds, and peak megabytes."""
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=ENV, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - began, usage.ru_maxrss / 1000


def per_test(folder):
    (folder / "pytest.ini").write_text(INI)
    rows = []
    for count in (1000, 10_000):
        plain = MANY.format(count=count, fixture="pytestconfig", body="int()")
        (folder / "test_plain.py").write_text(plain)
        timed = MANY.format(count=count, fixture="gpu_timer", body="gpu_timer(int, setup=int)")
        (folder / "test_timed.py").write_text(timed)
        cost(folder, *OURS, "test_timed.py", "--gpuperf-update", f"--baseline=of{count}")
        gated = [*OURS, "test_timed.py", "--gpuperf", f"--baseline=of{count}"]
        pairs = [(cost(folder, *PYTEST, "test_plain.py"), cost(folder, *gated)) for _ in range(3)]
        (plain_s, plain_mb), (gated_s, gated_mb) = map(min, zip(*pairs, strict=True))
        added = 1000 * (gated_s - plain_s) / count, 1000 * (gated_mb - plain_mb) / count
        rows.append([count, plain_s, gated_s, gated_s / plain_s, *added])
    headings = ["tests", "pytest, s", "gated, s", "ratio", "added ms/test", "added kB/test"]
    print(tabulate(rows, headings, tablefmt="github", floatfmt=".2f"))


def unused(folder):
    (folder / "test_plain.py").write_text("def test_it(): pass")
    pairs = [(cost(folder, *PYTEST)[0], cost(folder, *OURS)[0]) for _ in range(60)]
    added_ms = 1000 * median(ours - plain for plain, ours in pairs)
    print(f"unused: {added_ms:+.1f} ms on {1000 * median(plain for plain, _ in pairs):.0f} ms")


def large_corpus(folder):
    (folder / "corpus").mkdir()
    with (folder / "corpus" / "large.bin").open("wb") as file:
        file.truncate(2 * 10**9)
    peer_s, _ = cost(folder, "sh", "-c", "sha256sum corpus/large.bin > corpus.txt")
    body = "gpu_corpus.files('corpus.txt')"
    (folder / "test_it.py").write_text(MANY.format(count=20, fixture="gpu_corpus", body=body))
    took_s, megabytes = cost(folder, *OURS)
    print(
        f"20 tests of a 2 GB corpus: {took_s:.1f} s, {megabytes:.0f} MB; sha256sum: {peer_s:.1f} s"
    )


def empty_function(folder):
    (folder / "test_it.py").write_text(
        "def empty(): pass\n"
        "def test_ours(gpu_timer): gpu_timer(empty)\n"
        "def test_peer(benchmark): benchmark(empty)\n"
    )
    options = ["--gpuperf", "--gpuperf-no-strict", "--gpuperf-json=ours"]
    options += ["--benchmark-json=peer", "--benchmark-quiet"]
    ours, peer = [], []
    for _ in range(9):
        cost(folder, *OURS, "-p", "pytest_benchmark.plugin", *options)
        ours.append(json.loads((folder / "ours").read_bytes())["results"][0]["median_s"])
        peer.append(json.loads((folder / "peer").read_bytes())["benchmarks"][0]["stats"]["median"])
    ours_ns, peer_ns = 1e9 * median(ours), 1e9 * median(peer)
    print(f"empty function: {ours_ns:.0f} ns; pytest-benchmark: {peer_ns:.0f} ns")


if __name__ == "__main__":
    for benchmark in (per_test, unused, large_corpus, empty_function):
        with tempfile.TemporaryDirectory() as scratch:
            benchmark(Path(scratch))
