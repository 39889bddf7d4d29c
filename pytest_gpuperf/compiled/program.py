"""Running a benchmark program, and reading what it reports."""

import shlex
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from ..errors import GpuperfError
from ..other_tools import files, google_benchmark, nvbench
from ..other_tools.report import Benchmark
from ..reports.text import printable_lines
from ..units import seconds

FORMATS: dict[str, Any] = {"google-benchmark": google_benchmark, "nvbench": nvbench}
_OUTPUT_LINES = 30
# A longer filter could pass the limits of a regular expression.
_NAMES_AT_ONCE = 50


@dataclass(frozen=True)
class Program:
    path: Path
    given: Sequence[str]
    # The module of its format.
    tool: Any
    # How long it may stay silent.
    timeout_s: float

    def listed(self) -> Callable[[str], bool]:
        try:
            has: Callable[[str], bool] = self.tool.listed(self._output, self.given)
        except (LookupError, ValueError):
            raise self._failure(f"did not list its benchmarks as {self.tool.NAME} does") from None
        return has

    def run_all(self, time_s: float, repetitions: int) -> list[Benchmark]:
        """`time_s` is for each benchmark, over its repetitions."""
        return self._run([], time_s, repetitions)

    def run(self, names: Sequence[str], time_s: float, repetitions: int) -> list[Benchmark]:
        parts = (names[at : at + _NAMES_AT_ONCE] for at in range(0, len(names), _NAMES_AT_ONCE))
        ran = {each.name: each for part in parts for each in self._run(part, time_s, repetitions)}
        return [ran.get(name) or Benchmark(name, skipped="it did not run") for name in names]

    def _run(self, names: Sequence[str], time_s: float, repetitions: int) -> list[Benchmark]:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, f"{self.path.name}.json")
            output = self._output(self.tool.arguments(self.given, names, time_s, repetitions, out))
            try:
                reports = files.read(out)
            except GpuperfError:
                reports = None
        # It may well exit with 0 after an error, or after its filter matched nothing.
        if not reports or not reports[0].benchmarks:
            raise self._failure(f"reported no benchmark, as {self.tool.NAME} would", output)
        if failed := [f"{b.name}: {b.error}" for b in reports[0].benchmarks if b.error]:
            raise self._failure(f"reported an error in {'; '.join(failed[:5])}", output)
        return reports[0].benchmarks

    def _output(self, arguments: Sequence[str]) -> str:
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
            try:
                process = subprocess.Popen(
                    [self.path, *arguments], stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
            except OSError as error:
                raise GpuperfError(f"cannot start {self.path}: {error.strerror}") from None
            status = self._ending(process, log.tell)
            log.seek(0)
            output = log.read()
        if status is None:
            what = f"hung for {seconds(self.timeout_s)} (the ini key gpuperf_timeout sets this)"
            raise self._failure(what, output)
        if status:
            how = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            raise self._failure(how, output)
        return output

    def _ending(self, process: subprocess.Popen[bytes], written: Callable[[], int]) -> int | None:
        """Its exit status. None if it stayed silent for too long."""
        before = -1
        try:
            while before < (before := written()):
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(self.timeout_s)
            return None
        finally:
            if process.poll() is None:
                with suppress(psutil.Error):  # it may be a script that started the real one
                    for child in psutil.Process(process.pid).children(recursive=True):
                        child.kill()
                process.kill()
                process.wait()

    def _failure(self, what: str, output: str = "") -> GpuperfError:
        command = shlex.join([self.path.name, *self.given])
        tail = output.strip().splitlines()[-_OUTPUT_LINES:]
        return GpuperfError(printable_lines("\n".join([f"{command} {what}", *tail])))
