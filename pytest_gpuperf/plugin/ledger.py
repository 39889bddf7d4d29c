"""Keeps the run's baseline and results, and at the end writes the update and the reports."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import pytest

from ..baselines import choose, store
from ..baselines.update import require_same_hardware, update
from ..errors import GpuperfError
from ..gate import policy, verdicts
from ..records import Baseline, Hardware, Key, Recording, Result, Run, Trial
from ..reports import failures, github, outputs, terminal
from ..reruns import checkout
from . import keys, options
from .runner import Runner
from .scope import Scope


class Ledger:
    def __init__(self, config: pytest.Config, runner: Runner) -> None:
        option = config.option
        self._config, self._folder = config, options.baseline_dir(config)
        self._cwd = config.invocation_params.dir
        self.mode: Literal["gate", "update", "against"] = (
            "update" if option.gpuperf_update else "against" if option.gpuperf_against else "gate"
        )
        self.strict = options.is_strict(config) and self.mode != "update"
        self.allow: list[str] = option.gpuperf_allow
        self.is_dry = any(getattr(option, name, False) for name in ("collectonly", "setuponly"))
        self.scope = Scope(config, runner)
        self.name: str | None = None
        self.baseline: Baseline | None = None
        self.results: list[Result] = []
        self.failed_tests: dict[str, None] = {}
        self.problems: list[str] = []
        self.complete = False
        self.removed: list[Key] = []
        self.old_environment: dict[str, str] = {}
        self._path: Path | None = None
        self._candidates: dict[Path, Baseline] = {}
        self._machine: Hardware | None = None
        self._environment: dict[str, str] = {}
        self._notes: list[str] = []
        self._commit = checkout.head_commit(config.rootpath)
        self._run: Run | None = None
        self._files = {
            kind: self._cwd / name
            for kind in outputs.RENDERERS
            if (name := getattr(option, f"gpuperf_{kind}"))
        }
        outputs.check_targets(self._files)
        if junit := getattr(option, "xmlpath", None):
            outputs.check_targets({"JUnit": self._cwd / junit})
        if option.gpuperf_prune and (cause := self.scope.why_partial()):
            raise GpuperfError(
                f"--gpuperf-prune needs a full run, and {cause} makes this one partial"
            )
        if self.mode != "against":
            self._read_baselines()

    def _read_baselines(self) -> None:
        """Now, so that a damaged file stops the run before any test."""
        if name := options.value(self._config, "baseline"):
            self.name = name
            self._path = choose.named(name, self._folder, self._cwd, must_exist=self.mode == "gate")
            self.baseline = store.read(self._path) if self._path.exists() else None
            return
        self._candidates = choose.read_all(self._folder)
        typed = any(
            str(a).split("=")[0] == "--baseline" for a in self._config.invocation_params.args
        )
        if typed and not self._config.stash.get(options.HAS_ALIAS, True):
            self._notes.append("--baseline is this project's own option: use --gpuperf-baseline")

    def meet(self, trial: Trial) -> bool:
        """Learn the hardware from a trial. True the first time, when the baseline is chosen."""
        is_first = self._machine is None
        self._environment |= trial.environment
        if self._machine is None or not self._machine.gpu:
            self._machine = trial.machine
        if is_first and self._path is None and self.mode != "against":
            self._path = choose.recorded_on(trial.machine, self._candidates)
            if self._path is None and self.mode == "update":
                self._path = choose.fresh_path(trial.machine, self._folder)
            if self._path:
                self.name, self.baseline = self._path.stem, self._candidates.get(self._path)
        if self.mode == "update" and self._path and self.baseline:  # before minutes are spent
            for measurement in trial.measurements:
                result = verdicts.unjudged(trial, [measurement])
                require_same_hardware(self._path, self.baseline, result)
        return is_first

    @property
    def context(self) -> failures.Context:
        return failures.Context(self.mode, self.name)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self.is_dry:
            return
        # Not `self.complete`: an update that -x stopped keeps what it had recorded.
        stopped = exitstatus not in (0, 1, 5) and not session.shouldfail
        if stopped and not self.problems:
            self.problems.append("the run was stopped early")
        visited = {result.key for result in self.results}
        entries = self.baseline.entries if self.baseline else []
        unvisited = [entry.key for entry in entries if entry.key not in visited]
        if self.mode == "update" and not stopped:
            self._attempt(self._update, unvisited, bool(session.testsfailed))
        self._run = self._build_run(unvisited)
        self._attempt(outputs.write, self._run, self._files)
        self._attempt(github.append_summary, self._run)
        if self.problems and exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
            session.shouldfail = "gpuperf failed this run: see its report above"

    def _attempt(self, action: Any, *arguments: object) -> None:
        """A file that cannot be written fails the run, but the results are still shown."""
        try:
            action(*arguments)
        except GpuperfError as error:
            self.problems.append(str(error))

    def _update(self, unvisited: list[Key], failed: bool) -> None:
        orphans = []
        if self._config.option.gpuperf_prune:
            if failed or not self.complete:
                self.problems.append("nothing was pruned: that needs a run in which no test fails")
            else:
                orphans = self.scope.orphans(unvisited, self.results)
        if self._path is None or self._machine is None:
            self._notes.append("nothing was measured, so no baseline was written")
            return
        recording = Recording(self._machine.cpu, self._commit, self._environment)
        changes = update(self._path, self.results, recording, self._machine, orphans)
        self._notes += changes.describe(os.path.relpath(self._path, self._cwd))

    def _build_run(self, unvisited: list[Key]) -> Run:
        baseline, missing = self.baseline, self.removed
        if baseline and self.complete and self.mode == "gate":
            ours = {entry.key for entry in baseline.entries if not entry.imported}
            missing = [key for key in self.scope.missing(unvisited, self.results) if key in ours]
        if self.strict and self.complete:
            against_ref = self.mode == "against"
            self.problems += policy.strict_problems(self.results, missing, self.allow, against_ref)
            self.problems += [
                f"{backend} has baseline entries, but its tests were skipped for want of a device"
                for backend in self.scope.absent_backends(unvisited)
            ]
        path = self._path or choose.fresh_path(self._machine or Hardware(), self._folder)
        return Run(
            mode=self.mode,
            strict=self.strict,
            complete=self.complete,
            commit=self._commit,
            time=datetime.now(UTC),
            hardware=self._machine or Hardware(),
            environment=self._environment,
            baseline=self.name,
            baseline_path=keys.relative(path, self._config.rootpath),
            baseline_hardware=baseline.hardware if baseline else None,
            baseline_environment=baseline.environment(self._environment, baseline.entries)
            if baseline
            else self.old_environment,
            results=sorted(self.results, key=lambda result: result.key),
            unvisited=unvisited,
            missing=missing,
            failed_tests=list(self.failed_tests),
            problems=self.problems,
            notes=self._notes,
        )

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._run is None:
            return
        writer = self._config.get_terminal_writer()
        terminalreporter.write_sep("=", "gpuperf")
        verbose = self._config.option.verbose > 0
        for line in terminal.render(self._run, writer.fullwidth, writer.hasmarkup, verbose):
            terminalreporter.write_line(line)
        for line in github.annotations(self._run, self._config.rootpath):
            terminalreporter.write_line(line)
