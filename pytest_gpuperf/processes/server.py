"""A test's server: started on a free port, awaited, and ended with all its children."""

import http.client
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

import psutil

from ..errors import GpuperfError, as_log
from ..inputs.built import note_program
from ..units import timeout
from . import keeper
from .process import status_within

_HOST, _PORT = "127.0.0.1", "{port}"
_POLL_S, _LOG_BYTES = 0.02, 2**14
_FIRST_HTTP_ERROR = 400


def free_port() -> int:
    with socket.create_server((_HOST, 0)) as free:
        return int(free.getsockname()[1])


class Server:
    def __init__(self, command: str | Sequence[object], env: Mapping[str, object]) -> None:
        """A `command` that is one string is for the shell."""
        if not (isinstance(command, str | list | tuple) and command and isinstance(env, Mapping)):
            raise GpuperfError("gpu_server takes a command, as text or a list, and env= as a dict")
        if _PORT not in f"{command} {[*env.values()]}":
            raise GpuperfError(
                f"gpu_server chooses a free port, so write {_PORT} in its command or in env="
            )
        self.port = free_port()
        self.url = f"http://{_HOST}:{self.port}"
        is_text = isinstance(command, str)
        words = self._filled(command) if is_text else list(map(self._filled, command))
        environ = os.environ | {name: self._filled(value) for name, value in env.items()}
        note_program(words, {"shell": is_text, "env": environ})
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        packages = Path(psutil.__file__).parents[1]
        kept = [sys.executable, "-I", "-S", keeper.__file__, str(os.getpid()), str(packages)]
        kept += ["/bin/sh", "-c", str(words)] if is_text else words
        self._keeper = subprocess.Popen(
            kept,
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )

    def _filled(self, word: object) -> str:
        return str(word).replace(_PORT, str(self.port))

    def wait_until_ready(self, path: str | None, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        awaited = "its port" if path is None else f"{path} on its port"
        while not self._answers(path, max(deadline - time.monotonic(), _POLL_S)):
            if (status := self._keeper.poll()) is not None:
                raise self._error(f"ended with status {status} before {awaited} answered")
            if time.monotonic() > deadline:
                raise self._error(f"did not answer at {awaited} within {timeout(timeout_s)}")
            time.sleep(_POLL_S)

    def _answers(self, path: str | None, within_s: float) -> bool:
        connection = http.client.HTTPConnection(_HOST, self.port, timeout=within_s)
        with suppress(OSError, http.client.HTTPException), closing(connection):
            connection.connect()
            if path is None:
                return True
            connection.request("GET", "/" + path.removeprefix("/"))
            return connection.getresponse().status < _FIRST_HTTP_ERROR
        return False

    def status(self, wait_s: float = 0.0) -> int | None:
        """None unless it has ended, or does within that time."""
        return status_within(self._keeper, wait_s)

    def death(self) -> GpuperfError:
        return self._error(f"on its port died with status {self.status()}")

    def _error(self, what: str) -> GpuperfError:
        return GpuperfError(f"the server {what}{self.log()}")

    def log(self) -> str:
        """Its end, to follow a message."""
        file = self._log.fileno()
        end = os.pread(file, _LOG_BYTES, max(os.fstat(file).st_size - _LOG_BYTES, 0))
        return as_log(end.decode(errors="replace"))

    def close(self) -> None:
        with self._log:
            self._keeper.terminate()
            self._keeper.send_signal(signal.SIGCONT)
            self._keeper.wait()
