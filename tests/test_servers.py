"""`gpu_server`, and the sampling of its functions."""

import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import psutil
import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.causes import slowdown
from pytest_gpuperf.devices.family import own_family
from pytest_gpuperf.errors import without_log
from pytest_gpuperf.inputs import built
from pytest_gpuperf.model import Part, Profile
from pytest_gpuperf.plugin.worker import _collision
from pytest_gpuperf.processes.server import Server
from pytest_gpuperf.profiling import sampling

SERVER = """
import http.server, os, subprocess, sys
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
print(os.getpid(), child.pid, file=open("pids", "a"), flush=True)

class Handler(http.server.BaseHTTPRequestHandler):
    statuses = [200, 503]

    def do_GET(self):
        if self.path == "/die":
            print("out of blocks", flush=True)
            os._exit(3)
        if self.path == "/oom":
            print("CUDA out of memory", flush=True)
            return self.send_error(500)
        self.send_response(self.statuses.pop() if self.statuses else 204)
        self.end_headers()

http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def is_alive(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie"


def test_a_server_lasts_as_long_as_its_owner_and_takes_its_children_along(project):
    project.write("server.py", SERVER)
    project.tests("""
        import http.client, psutil

        def start(gpu_server):
            return gpu_server([sys.executable, "server.py"], ready="/up", env={"PORT": "{port}"})

        def status(server, path="/"):
            connection = http.client.HTTPConnection("127.0.0.1", server.port)
            connection.request("GET", path)
            return connection.getresponse().status

        @pytest.fixture(scope="session")
        def shared(gpu_server): return start(gpu_server)

        def test_own(gpu_server, shared):
            assert status(start(gpu_server)) == 204

        def test_after(shared):
            assert status(shared) == 204
            assert not psutil.pid_exists(int(open("pids").read().split()[2]))

        def test_error(shared): assert status(shared, "/oom") == 204

        def test_death(shared): status(shared, "/die")
    """)
    outcome = project.pytest()
    assert "2 failed, 2 passed" in outcome, outcome
    assert "| CUDA out of memory" in outcome
    assert "died with status 3" in outcome
    assert "| out of blocks" in outcome
    pids = list(map(int, (project.path / "pids").read_text().split()))
    assert list(map(is_alive, pids)) == [False] * 4


@pytest.mark.parametrize(
    ("rest", "timeout_s", "said"),
    [("exit 4", 60, "ended with status 4 before its port"), ("sleep 600", 0.5, "within 500 ms")],
)
def test_a_server_that_never_answers_shows_its_log(rest, timeout_s, said):
    server = Server("echo weights are missing {port}; " + rest, {})
    try:
        with pytest.raises(GpuperfError, match=said) as raised:
            server.wait_until_ready(None, timeout_s)
    finally:
        server.close()
    assert f"missing {server.port}" in str(raised.value)
    assert "missing" not in without_log(str(raised.value))


DAEMON = """
import os, socket, sys, time
if os.fork(): sys.exit()
os.setsid()
time.sleep(0.2)
print(os.getpid(), flush=True)
with socket.create_server(("127.0.0.1", int(sys.argv[1]))): time.sleep(600)
"""


@contextmanager
def daemon():
    with closing(Server([sys.executable, "-c", DAEMON, "{port}"], {})) as server:
        server.wait_until_ready(None, 60)
        yield server, int(server.log().split()[-1])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux adopts orphans")
def test_a_daemon_stays_in_the_family_that_is_paused_and_is_ended():
    with daemon() as (server, pid):
        assert psutil.Process(pid) in own_family()
        assert server.status() is None
    assert not is_alive(pid)


def test_a_server_ends_when_its_owner_is_killed():
    program = """
import os, time
from pytest_gpuperf.processes.server import Server
server = Server("sleep 600 & echo {port} $!; wait", {})
while not server.log(): time.sleep(0.01)
print(server.log().split()[-1], flush=True)
os.kill(os.getpid(), 9)
"""
    pid = int(subprocess.run([sys.executable, "-c", program], capture_output=True).stdout)
    deadline = time.monotonic() + 30
    while is_alive(pid) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not is_alive(pid)


def test_inputs_that_a_shared_server_has_seen_in_an_earlier_load_are_noticed(timer):
    with daemon():
        for name in ("first", "second"):
            timer.load(str, inputs=lambda n: (n,), requests=100, name=name)
    assert [name for name, found in timer.measurements.items() if found.notes] == ["second.p50"]


def test_an_absent_program_is_named_and_one_of_the_projects_is_noted(tmp_path, monkeypatch):
    monkeypatch.setattr(built, "_trees", {str(tmp_path)})
    monkeypatch.setattr(built, "_named", set())
    server = Server([tmp_path / "serve", "{port}"], {})
    with closing(server), pytest.raises(GpuperfError, match=r"cannot run its command.*serve"):
        server.wait_until_ready(None, 60)
    assert built._named == {str(tmp_path / "serve")}


@pytest.mark.parametrize(
    "line", ["| CUDA out of memory", "AssertionError: the request was answered: out of memory"]
)
def test_a_server_that_outlives_running_out_of_memory_is_tried_alone(line):
    assert _collision("AssertionError", "call", f"E       {line}") == "memory"
    assert _collision("AssertionError", "call", "    # never out of memory") is None


@pytest.mark.parametrize(
    ("command", "said"),
    [("serve --port 80", "write {port}"), ([], "a command"), (3, "a command")],
)
def test_mistakes_are_explained(command, said):
    with pytest.raises(GpuperfError, match=said):
        Server(command, {})


def test_samples_are_charged_to_the_projects_functions_and_waits_kept_apart(tmp_path):
    (library := tmp_path / "libown.so").touch()
    libc, torch = "(/usr/lib/libc.so.6)", "(/env/site-packages/torch/nn.py:9)"
    recorded = f"""\
thread (1);step (/app/engine.py:3);forward {torch} 20
thread (1);step (/app/engine.py:4);entry ({library});crunch ({library});0x7f {libc} 60
thread (1);poll (/app/engine.py:9);nanosleep {libc} 20
thread (3);test_a (/app/test_a.py:2);serve ({sampling.__file__}:1) 100
thread (2);handle (/app/server.py:5);wait (/usr/lib/python3/threading.py:1) 100"""
    samples = sampling.Samples()
    samples.add(recorded, 2.0, at_rest={sampling.Frame("poll", "/app/engine.py", 9)})
    found = {name: part.seconds for name, part in samples.profile(requests=10).parts.items()}
    expected = {"function step (engine.py)": 0.04, "function crunch (libown.so)": 0.12}
    expected["wait in function handle (server.py)"] = 0.2
    assert found == pytest.approx(expected)


def test_the_function_that_gained_in_share_comes_before_those_that_queue_behind_it():
    def profile(**seconds):
        return Profile({f"function {name}": Part(0, s) for name, s in seconds.items()})

    lines = slowdown._of_a_load(profile(queue=7, work=1), profile(queue=14, work=1, audit=1.2))
    assert [line.split()[3] for line in lines] == ["audit", "queue"]
    assert "the extra `sampling`" in slowdown._of_a_load(Profile(), Profile())[0]


def test_a_longer_wait_is_named_after_the_functions_and_a_new_one_among_them():
    old = Profile({"wait a": Part(0, 1), "function b": Part(0, 1)})
    new = Profile({"wait a": Part(0, 9), "function b": Part(0, 3), "wait c": Part(0, 4)})
    assert [line.split()[3] for line in slowdown._of_a_load(old, new)] == ["c", "b", "a"]


@pytest.mark.skipif(sys.platform != "linux", reason="attaching needs root elsewhere")
def test_the_real_sampler_finds_a_function():
    def dawdle():
        time.sleep(0.5)

    with sampling.of([os.getpid()]) as samples:
        if not samples.is_attached:
            pytest.skip("py-spy is absent, or may not attach")
        dawdle()
    assert any("dawdle (test_servers.py)" in name for name in samples.profile(1).parts)
