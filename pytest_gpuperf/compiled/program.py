"""Running a benchmark program, and reading what it reports."""

import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import GpuperfError, as_log
from ..formats.files import tail
from ..other_tools import files, google_benchmark, nvbench
from ..other_tools.report import Benchmark
from ..processes import process
from ..processes.cleanup import Cleanup
from ..reports.text import printable_lines

FORMATS: dict[str, type[google_benchmark.CommandLine | nvbench.CommandLine]] = {
    "google-benchmark": google_benchmark.CommandLine,
    "nvbench": nvbench.CommandLine,
}
# A longer filter could pass the limits of a regular expression.
_NAMES_AT_ONCE = 50


class Program:
    def __init__(
        self,
        path: Path,
        given: Sequence[str],
        format: str,
        timeout_s: float,
        meanwhile: Callable[[], None],
    ) -> None:
        """`timeout_s` is for each benchmark. `meanwhile` is called now and then as it runs."""
        self._path, self._timeout_s, self._meanwhile = path, timeout_s, meanwhile
        self.command_line = FORMATS[format](given, self._output)
        # It ends the program even if this process is killed.
        self._cleanup = Cleanup()
        self._log = self._cleanup.folder / "log"
        self._out = self._cleanup.folder / f"{path.name}.json"

    def close(self) -> None:
        self._cleanup.close()

    def has(self, name: str) -> bool:
        try:
            return self.command_line.has(name)
        except (LookupError, ValueError):
            tool = self.command_line.tool
            raise self._failure(f"did not list its benchmarks as {tool} does") from None

    def run(self, names: Sequence[str], time_s: float, repetitions: int) -> list[Benchmark]:
        """`time_s` is for each benchmark, over its repetitions."""
        parts = (names[at : at + _NAMES_AT_ONCE] for at in range(0, len(names), _NAMES_AT_ONCE))
        ran = {b.name: b for part in parts for b in self.run_all(time_s, repetitions, part)}
        return [ran.get(name) or Benchmark(name, skipped="it did not run") for name in names]

    def run_all(self, time_s: float, repetitions: int, only: Sequence[str] = ()) -> list[Benchmark]:
        self._to_its_end(self.command_line.arguments(only, time_s, repetitions, self._out))
        found = []
        with suppress(GpuperfError):
            found = [each for report in files.read(self._out) or [] for each in report.benchmarks]
        # It may well exit with 0 after an error, or after its filter matched nothing.
        failed = [f"{each.name}: {each.error}" for each in found if each.error]
        if found and not failed:
            return found
        what = f"an error in {'; '.join(failed[:5])}"
        what = what if failed else f"no benchmark, as {self.command_line.tool} would"
        raise self._failure(f"reported {what}{as_log(tail(self._log).decode(errors='replace'))}")

    def _output(self, arguments: Sequence[str]) -> str:
        self._to_its_end(arguments)
        return self._log.read_text(encoding="utf-8", errors="replace")

    def _to_its_end(self, arguments: Sequence[str]) -> None:
        self._out.unlink(missing_ok=True)
        reached = 0

        def has_advanced(_: int) -> bool:
            nonlocal reached
            self._meanwhile()
            before = reached
            reached = max(reached, self.command_line.progress(self._out, self._log))
            return reached > before

        command, environ = [self._path, *arguments], self.command_line.environ | os.environ
        try:
            failure = process.run(
                command, self._cleanup, self._log, self._timeout_s, has_advanced, env=environ
            )
        except OSError as error:
            raise GpuperfError(f"cannot start {self._path}: {error.strerror}") from None
        if failure:
            raise self._failure(failure)

    def _failure(self, what: str) -> GpuperfError:
        command = shlex.join([self._path.name, *self.command_line.given])
        return GpuperfError(printable_lines(f"{command} {what}"))
