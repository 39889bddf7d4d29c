"""A server on a fixed port must never answer for the other side."""

import os
import socket
import sys
from contextlib import ExitStack
from subprocess import PIPE, Popen

import pytest

from pytest_gpuperf.processes.leftovers import Leftovers

SERVER = """
import socket, sys, lib
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print(flush=True)
while True:
    with server.accept()[0] as client:
        client.sendall(bytes([lib.MS]))
"""
LISTENS = """
import socket
server = socket.create_server(('127.0.0.1', 0))
print(server.getsockname()[1])
input()
"""
TEST = """
import atexit, contextlib, signal, socket, subprocess, sys

@pytest.fixture(scope="session")
def server():
    # The shell ends at once, so the server is no child of this process.
    command = f"setsid {{sys.executable}} server.py {port} & echo $! >&2"
    shell = subprocess.Popen(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    pid = int(shell.stderr.readline())
    shell.stdout.readline()

    def stop():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    yield
    {ending}

def test_a(gpu_timer, server):
    with socket.create_connection(("127.0.0.1", {port})) as connection:
        (ms,) = connection.recv(1)
    gpu_timer(lambda: spend(ms))
"""


@pytest.fixture
def serving(project):
    def with_ending(ending):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        project.write("server.py", SERVER)
        project.write("lib.py", "MS = 1")
        project.tests(TEST.format(port=port, ending=ending))

    return with_ending


def slow_down(project):
    project.commit()
    project.write("lib.py", "MS = 2  # slower")


def test_the_sides_do_not_share_a_daemon(project, serving):
    serving("stop()")
    slow_down(project)
    outcome = project.gate("--gpuperf-against=HEAD")
    assert outcome.verdicts == {"a": "regressed"}
    assert "(it listens on a fixed port)" in outcome


def test_a_server_that_outlives_its_fixture_is_not_taken_for_the_old_code(project, serving):
    serving("atexit.register(stop)")
    slow_down(project)
    outcome = project.gate("--gpuperf-against=HEAD")
    assert outcome.status != 0
    assert "stop it when its fixture ends" in outcome


def test_only_a_call_to_a_server_of_this_run_counts(monkeypatch):
    monkeypatch.setenv("GPUPERF_RUN", f"test {os.getpid()}")
    # Each shell ends at once, and its daemon when the input does.
    daemon = f'exec 3<&0; {sys.executable} -uc "{LISTENS}" <&3 2>/dev/null &'
    with ExitStack() as stack:
        ports = []
        for environ in (None, os.environ | {"GPUPERF_RUN": "another"}):
            shell = Popen(daemon, shell=True, stdin=PIPE, stdout=PIPE, env=environ)
            stack.enter_context(shell).wait()
            ports.append(int(shell.stdout.readline()))
        stack.enter_context(socket.create_connection(("127.0.0.1", ports[0])))
        leftovers = Leftovers()
        assert leftovers.called() == set()
        for port in ports:
            socket.create_connection(("127.0.0.1", port)).close()
        assert leftovers.called() == {ports[0]}


@pytest.mark.slow
def test_beside_such_a_server_the_entry_decides(project, serving):
    serving("atexit.register(stop)")
    project.update()
    slow_down(project)
    assert project.gate().verdicts == {"a": "regressed"}
