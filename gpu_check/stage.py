"""What a stage works with: commands that end by its deadline, and scratch projects."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .luggage import ROOT
from .machine import Machine
from .results import Results

_TAIL_LINES = 40


class OutOfTime(Exception):
    pass


class Broken(Exception):
    """A command that the rest of a part depends on failed."""


@dataclass(frozen=True)
class Done:
    status: int
    output: str

    @property
    def tail(self) -> str:
        return "\n".join(self.output.splitlines()[-_TAIL_LINES:])

    def required(self) -> "Done":
        if self.status:
            raise Broken(self.tail)
        return self


class Stage:
    def __init__(
        self, name: str, machine: Machine, results: Results, scratch: Path, seconds: float
    ) -> None:
        self.name, self.machine, self.results, self.scratch = name, machine, results, scratch
        self._deadline = time.monotonic() + seconds
        # Stages that run side by side must not wait for each other's lock on the device.
        self._environ = os.environ | {"GPUPERF_LOCK_DIR": str(scratch)}

    def check(self, what: str, passed: bool, detail: str = "") -> None:
        self.results.add(self.name, what, "passed" if passed else "failed", detail)

    def not_run(self, what: str, why: str) -> None:
        self.results.add(self.name, what, "not run", why)

    def devices(self, backends: Sequence[str]) -> list[str]:
        """The specs of those that are here. The others are listed as not run."""
        machine = self.machine
        wanted = [machine.for_kernels] if machine.quick else backends
        for backend in (backend for backend in wanted if backend in machine.absent):
            self.not_run(backend, machine.absent[backend])
        return [machine.devices[backend] for backend in wanted if backend in machine.devices]

    def torch(self) -> list[str]:
        """For a stage that needs PyTorch even in a quick rehearsal."""
        if why := self.machine.absent.get("torch"):
            self.not_run("torch", why)
        return [] if why else [self.machine.devices["torch"]]

    def triton(self) -> list[str]:
        """PyTorch's device, if Triton is here. A rehearsal interprets its kernels."""
        if not find_spec("triton"):
            self.not_run("triton", "Triton is not installed")
            return []
        self._environ["TRITON_INTERPRET"] = str(int(self.machine.rehearsal))
        return self.torch()

    @contextmanager
    def part(self, what: str, later_parts: int = 0) -> Iterator[None]:
        """If it breaks or hangs, the parts after it still run, and still have some time."""
        deadline, now = self._deadline, time.monotonic()
        self._deadline = now + (deadline - now) / (1 + later_parts / 2)
        try:
            yield
        except Broken as broken:
            self.check(what, False, str(broken))
        except OutOfTime:
            self.not_run("the rest", f"{what} used up its share of the time")
        finally:
            self._deadline = deadline

    def on_each(self, backends: Sequence[str], attempt: Callable[["Stage", str], None]) -> None:
        """A part for each of these that is here, which is given its spec."""
        specs = self.devices(backends)
        for number, spec in enumerate(specs, 1):
            with self.part(spec, len(specs) - number):
                attempt(self, spec)

    def call(self, *command: object, cwd: Path = ROOT) -> Done:
        words = list(map(str, command))
        if (left_s := self._deadline - time.monotonic()) <= 0:
            raise OutOfTime
        with self.results.log(self.name).open("a+", encoding="utf-8", errors="replace") as log:
            print(f"\n$ {shlex.join(words)}", file=log, flush=True)
            start = log.tell()
            process = subprocess.Popen(
                words, cwd=cwd, env=self._environ, stdout=log, stderr=log, start_new_session=True
            )
            try:
                status = process.wait(left_s)
            except subprocess.TimeoutExpired:
                raise OutOfTime from None
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            log.seek(start)
            return Done(status, log.read())

    def python(self, *args: object, cwd: Path = ROOT) -> Done:
        return self.call(sys.executable, *args, cwd=cwd)

    def pytest(self, *args: object, cwd: Path = ROOT) -> Done:
        return self.python("-m", "pytest", "-q", "-p", "no:cacheprovider", *args, cwd=cwd)

    def gate(self, project: Path, *args: object) -> dict[str, Any]:
        """A measured run's file. Red verdicts are for the caller to judge."""
        saved = self.scratch / "run.json"
        saved.unlink(missing_ok=True)
        done = self.pytest("--gpuperf", f"--gpuperf-json={saved}", "--tb=short", *args, cwd=project)
        if done.status > 1 or not saved.exists():
            raise Broken(done.tail)
        return dict(json.loads(saved.read_bytes()))

    def project(self, suite: str, spec: str, **ini_keys: object) -> Path:
        """A folder with one of `suites/` as its tests."""
        folder = self.scratch / spec.replace(":", "-")
        folder.mkdir()
        shutil.copy(Path(__file__).with_name("suites") / f"{suite}.py", folder / "test_it.py")
        keys = (
            f"gpuperf_{name} = {value}\n" for name, value in {"device": spec, **ini_keys}.items()
        )
        (folder / "pytest.ini").write_text("[pytest]\n" + "".join(keys))
        (folder / ".gitignore").write_text("__pycache__\n")
        return folder

    def commit(self, project: Path) -> None:
        if not shutil.which("git"):
            raise Broken("git is not installed")
        git = ["git", "-c", "user.name=gpu-check", "-c", "user.email=gpu-check@invalid"]
        for args in (
            ["init", "-q"],
            ["add", "-A"],
            ["commit", "-q", "--allow-empty", "-m", "State"],
        ):
            self.call(*git, *args, cwd=project).required()
