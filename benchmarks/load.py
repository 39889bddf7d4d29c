"""What the load generator costs, and how well the gate sees a longer tail.

    python benchmarks/load.py generator
    python benchmarks/load.py gate [RUNS]

`gate` records ten tests that each load a real HTTP server in another process. It gates them
unchanged, ten verdicts on the p99 to a run, and then with a stall that doubles the p99 alone.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from gate import commit
from tabulate import tabulate

from pytest_gpuperf.devices import registry
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing.timer import Mode, Timer

# One request in 25 stalls, so the p99 is the length of a stall.
SERVER = """
import itertools, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    protocol_version, wbufsize, requests = "HTTP/1.1", -1, itertools.count()

    def do_GET(self):
        time.sleep(0.001 if next(self.requests) % 25 else {stall_s})
        self.send_response_only(204)
        self.end_headers()

ThreadingHTTPServer.request_queue_size = 128
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""
SUITE = """
import http.client, pathlib, subprocess, sys, threading, pytest

@pytest.fixture(scope="session")
def port():
    command = [sys.executable, pathlib.Path(__file__).with_name("server.py")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        yield int(server.stdout.readline())
        server.kill()

@pytest.mark.parametrize("number", range(10))
def test_server(gpu_timer, port, number):
    own = threading.local()

    def get():
        if not hasattr(own, "connection"):
            own.connection = http.client.HTTPConnection("127.0.0.1", port)
        own.connection.request("GET", "/")
        (response := own.connection.getresponse()).read()
        return response

    gpu_timer.load(get, requests=300, rate=600)
"""


async def nothing() -> None:
    await asyncio.sleep(0)


def generator() -> None:
    """The requests do nothing, so all their time is the generator's."""
    rows = []
    for kind, request in (("function", int), ("coroutine", nothing)):
        for load in ({"concurrency": 1}, {"rate": 2000}):
            timer = Timer(registry.host(), Settings(), Mode())
            timer.load(request, requests=4000, **load)
            p50, p99, per_s = (found.value for found in timer.measurements.values())
            rows.append([kind, load, f"{1e6 * p50:.1f} us", f"{1e6 * p99:.0f} us", f"{per_s:.0f}"])
    print(tabulate(rows, ["Request", "Load", "p50", "p99", "A second"], tablefmt="github"))


def results(folder: Path, *options: str) -> list[dict]:
    saved = folder.parent / "run.json"
    command = [sys.executable, "-m", "pytest", "--gpuperf", f"--gpuperf-json={saved}", *options]
    subprocess.run(command, cwd=folder, capture_output=True)
    return json.loads(saved.read_bytes())["results"]


def gate(runs: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "project")).mkdir()
        (folder / ".gitignore").write_text("__pycache__\n")
        (folder / "test_it.py").write_text(SUITE)
        (folder / "server.py").write_text(SERVER.format(stall_s=0.01))
        results(folder, "--gpuperf-update")
        commit(folder)
        for name, stall_s, times in (("unchanged", 0.01, runs), ("doubled", 0.021, 1)):
            (folder / "server.py").write_text(SERVER.format(stall_s=stall_s))
            began = time.monotonic()
            found = [result for _ in range(times) for result in results(folder)]
            for part in ("load.p50", "load.p99", "load.throughput"):
                of_part = [result for result in found if result["timer"] == part]
                verdicts = dict(Counter(result["verdict"] for result in of_part))
                ratio = median(result["ratio"] for result in of_part)
                print(f"{name}, {part}: {verdicts}, read as {ratio:.2f}x", flush=True)
            print(f"{(time.monotonic() - began) / times:.0f} s a run")


if __name__ == "__main__":
    if sys.argv[1:2] == ["gate"]:
        gate(int(sys.argv[2]) if sys.argv[2:] else 10)
    else:
        generator()
