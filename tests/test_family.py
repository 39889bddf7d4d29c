import os
import subprocess
import sys

import psutil

from pytest_gpuperf.devices.family import listening_ports, own_family
from pytest_gpuperf.formats.locks import lock_devices

# In a child, since other plugins and tests have sockets in this process.
SERVER = """
import socket
server = socket.socket()
server.bind(("127.0.0.1", 0))
input(f"{server.getsockname()[1]}\\n")
server.listen()
input("listening\\n")
server.close()
input("closed\\n")
"""


def test_a_port_is_listed_while_it_listens_and_is_looked_up_once(monkeypatch):
    looks, look = [], psutil.Process.net_connections
    monkeypatch.setattr(psutil.Process, "net_connections", lambda *a: looks.append(1) or look(*a))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, "-Sc", SERVER], **pipes) as child:

        def go_on():
            print(file=child.stdin, flush=True)
            return child.stdout.readline().strip()

        port = int(child.stdout.readline())
        assert listening_ports([child]) == set()
        assert go_on() == "listening"
        assert all(listening_ports([child]) == {port} for _ in range(20))
        assert go_on() == "closed"
        assert listening_ports([child]) == set()
        go_on()
    assert len(looks) == 2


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
