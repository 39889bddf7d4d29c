"""A test's server: started on a free port, awaited, and ended with all its children."""

import http.client
import os
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress

import psutil

from ..devices.family import family
from ..errors import GpuperfError, as_log
from ..units import seconds
from .cleanup import Cleanup, signal_group
from .process import start

_HOST, _PORT = "127.0.0.1", "{port}"
_POLL_S, _ANSWER_S, _PARTING_S = 0.02, 5, 5
_FIRST_HTTP_ERROR = 400


def free_port() -> int:
    with socket.create_server((_HOST, 0)) as free:
        return int(free.getsockname()[1])


class Server:
    def __init__(self, command: str | Sequence[object], env: Mapping[str, object]) -> None:
        """A `command` that is one string is for the shell."""
        if not isinstance(command, str | list | tuple) or not isinstance(env, Mapping):
            raise GpuperfError("gpu_server takes a command, as text or a list, and env= as a dict")
        if _PORT not in f"{command} {[*env.values()]}":
            raise GpuperfError(
                f"gpu_server chooses a free port, so write {_PORT} in its command or in env="
            )
        self.port = free_port()
        self.url = f"http://{_HOST}:{self.port}"
        # It ends the server even if this process is killed.
        self._cleanup = Cleanup()
        self._log = self._cleanup.folder / "log"
        self._groups, self._children = set[int](), set[psutil.Process]()
        is_text = isinstance(command, str)
        words = self._filled(command) if is_text else list(map(self._filled, command))
        environ = os.environ | {name: self._filled(value) for name, value in env.items()}
        try:
            with self._log.open("wb") as log:
                streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                self._process = start(words, self._cleanup, shell=is_text, env=environ, **streams)
        except (OSError, IndexError) as error:
            self._cleanup.close()
            raise GpuperfError(f"gpu_server cannot run its command: {error}") from None

    def _filled(self, word: object) -> str:
        return str(word).replace(_PORT, str(self.port))

    def wait_until_ready(self, path: str | None, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        awaited = "its port" if path is None else f"{path} on its port"
        while not self._answers(path):
            self.find_children()
            if (status := self._process.poll()) is not None:
                raise self._error(f"ended with status {status} before {awaited} answered")
            if time.monotonic() > deadline:
                why = f"did not answer at {awaited} within {seconds(timeout_s)}"
                raise self._error(f"{why} (the ini key gpuperf_timeout sets this)")
            time.sleep(_POLL_S)
        self.find_children()

    def _answers(self, path: str | None) -> bool:
        connection = http.client.HTTPConnection(_HOST, self.port, timeout=_ANSWER_S)
        with suppress(OSError, http.client.HTTPException), closing(connection):
            connection.connect()
            if path is None:
                return True
            connection.request("GET", "/" + path.removeprefix("/"))
            return connection.getresponse().status < _FIRST_HTTP_ERROR
        return False

    def death(self, wait_s: float = 0.0) -> GpuperfError | None:
        """What to raise if it has failed, or does within that time."""
        with suppress(subprocess.TimeoutExpired):
            if status := self._process.wait(wait_s):
                return self._error(f"on its port died with status {status}")
        return None

    def _error(self, what: str) -> GpuperfError:
        return GpuperfError(f"the server {what}{as_log(self._log.read_text(errors='replace'))}")

    def find_children(self) -> None:
        """While it lives: after that, nothing ties to it those that have left its group."""
        if self._process.poll() is None:
            self._children.update(family(self._process.pid))
        groups = {self._process.pid}
        for process in filter(_is_alive, self._children):
            with suppress(OSError):
                groups.add(os.getpgid(process.pid))
        for group in groups - self._groups:
            self._cleanup.watch(group)
        for group in self._groups - groups:
            self._cleanup.forget(group)
        self._groups = groups

    def close(self) -> None:
        self.find_children()
        try:
            for group in self._groups:
                signal_group(group, signal.SIGTERM, signal.SIGCONT)
            self._await_the_end()
        finally:
            for group in self._groups:
                self._cleanup.kill(group)
            self._process.wait()
            self._await_the_end()  # only then is the device's memory free
            self._cleanup.close()

    def _await_the_end(self) -> None:
        deadline = time.monotonic() + _PARTING_S
        while any(map(_is_alive, self._children)) and time.monotonic() < deadline:
            time.sleep(_POLL_S)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
