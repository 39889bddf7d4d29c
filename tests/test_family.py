import os
import socket
import subprocess
import sys

import psutil

from pytest_gpuperf.devices.family import listening_ports, own_family
from pytest_gpuperf.formats.locks import lock_devices


def test_ports_are_looked_up_only_when_the_sockets_change(monkeypatch):
    own, looks, look = [psutil.Process()], [], psutil.Process.net_connections
    monkeypatch.setattr(psutil.Process, "net_connections", lambda *a: looks.append(1) or look(*a))
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert all(port in listening_ports(own) for _ in range(20))
        assert len(looks) < 10  # another plugin's thread may open a socket meanwhile
    assert port not in listening_ports(own)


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
