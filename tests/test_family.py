import os
import socket
import subprocess
import sys

import psutil
import pytest

from pytest_gpuperf.devices import ports
from pytest_gpuperf.devices.family import own_family
from pytest_gpuperf.formats.locks import lock_devices


@pytest.mark.parametrize("has_netlink", [True, False])
def test_the_machine_lists_a_port_while_it_listens(monkeypatch, has_netlink):
    def is_listed():
        return port in dict(ports.listeners())

    if not has_netlink:
        monkeypatch.setattr(ports, "_NETLINK_SOCK_DIAG", -1)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        assert not is_listed()
        server.listen()
        monkeypatch.setattr(socket, "socket", None)  # as in a suite that forbids the network
        assert is_listed() and port in ports.ports_of([psutil.Process()])
    assert not is_listed()


def test_looking_for_children_leaves_them_their_status():
    child = subprocess.Popen([sys.executable, "-Sc", "raise SystemExit(3)"])
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    assert own_family()[0].pid == os.getpid()
    assert child.wait() == 3


def test_a_child_does_not_keep_the_lock_on_a_device(tmp_path, monkeypatch):
    def refuse_to_wait(announcement):
        raise AssertionError(announcement)

    monkeypatch.setenv("GPUPERF_LOCK_DIR", str(tmp_path / "new"))
    with lock_devices(["card"], refuse_to_wait):
        (lock,) = (tmp_path / "new").iterdir()
        held = [file.fd for file in psutil.Process().open_files() if file.path == str(lock)]
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=held)
    with child, lock_devices(["card"], refuse_to_wait):
        assert held and lock.stat().st_mode & 0o777 == 0o666
