"""The end of a run: its `Run`, the update, and the reports."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pytest
from msgspec.structs import replace

from ..baselines.update import update
from ..checkout import git
from ..devices import machine
from ..errors import GpuperfError
from ..judge import strict
from ..judge.inputs import GateOptions
from ..model import Hardware, Key, Result, Run, environment_of
from ..reports import github, outputs, table, terminal
from ..units import count
from . import keys, options
from .baseline import BaselineChoice
from .outcomes import Outcomes
from .scope import Scope


@dataclass
class Stock:
    """What is known of the run beyond its tests' results."""

    complete: bool = False
    interrupted: bool = False
    problems: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    expected: list[str] = field(default_factory=list)
    # Portable entries of other files, which the run judges by where its own baseline has none.
    portable: list[Key] = field(default_factory=list)
    # Entries whose code is in no commit of the history.
    untied: set[Key] = field(default_factory=set)
    # Against a ref.
    old_environment: dict[str, str] = field(default_factory=dict)
    removed: list[Key] = field(default_factory=list)
    differing_files: tuple[int, int] | None = None
    notes: list[str] = field(default_factory=list)


class Summary:
    def __init__(
        self, config: pytest.Config, gate: GateOptions, choice: BaselineChoice, scope: Scope
    ) -> None:
        self._config, self._gate, self._choice, self._scope = config, gate, choice, scope
        self._cwd, option = config.invocation_params.dir, config.option
        self.commit = git.commit_of("HEAD", config.rootpath)
        self._run: Run | None = None
        self._files = {
            kind: self._cwd / name
            for kind in outputs.RENDERERS
            if (name := getattr(option, f"gpuperf_{kind}"))
        }
        outputs.check_targets(self._files)
        own_files = [
            options.baseline_dir(config),
            *filter(None, [choice.path]),
            *self._files.values(),
        ]
        self._is_clean = bool(self.commit) and git.is_clean(config.rootpath, own_files)
        if junit := getattr(option, "xmlpath", None):
            outputs.check_targets({"JUnit": self._cwd / junit})
        if option.gpuperf_prune and (cause := scope.why_partial()):
            raise GpuperfError(
                f"--gpuperf-prune needs a full run, and {cause} makes this one partial"
            )

    def publish(self, outcomes: Outcomes, stock: Stock, baseline_name: str | None) -> Run:
        run = self._run_of(outcomes, stock, baseline_name)
        if run.mode == "update" and not stock.interrupted:
            run = _attempt(lambda run: self._update(run, stock.untied), run)
        private = options.private(self._config)
        if self._files:
            run = _attempt(lambda run: outputs.write(private.run(run), self._files), run)
        if github.SUMMARY in os.environ:
            run = _attempt(lambda run: github.append_summary(private.run(run)), run)
        self._run = run
        return run

    def _run_of(self, outcomes: Outcomes, stock: Stock, baseline_name: str | None) -> Run:
        gate, scope, baseline = self._gate, self._scope, self._choice.baseline
        assert gate.mode in ("gate", "update", "against")
        results = table.one_per_key(outcomes.results)
        visited = {key for result in results for key in (result.key, result.former_key)}
        entries = baseline.entries if baseline else []
        unvisited = [entry.key for entry in entries if entry.key not in visited]
        missing, old_environment = stock.removed, stock.old_environment
        if baseline:
            compared = [entry for entry in entries if entry.key in visited]
            old_environment = environment_of(compared, stock.environment)
        if baseline and stock.complete and gate.mode == "gate":
            ours = {entry.key for entry in entries if not entry.imported}
            missing = [key for key in scope.missing(unvisited) if key in ours]

        if stock.complete:
            missing = sorted(
                {*missing, *scope.idle([k for k in stock.portable if k not in visited])}
            )

        problems = list(stock.problems)
        is_cut_short = gate.strict and not stock.complete and not any(r.fails for r in results)
        if not problems and (stock.interrupted or (is_cut_short and not outcomes.failed_tests)):
            problems.append("the run was stopped early")
        if gate.strict and (stock.complete or not (results or stock.problems)):
            against_ref = gate.mode == "against"
            problems += strict.problems(
                results, missing, gate.allow, "--gpuperf-allow", against_ref
            )
            problems += [
                f"{backend} has baseline entries, but its tests were skipped for want of a device"
                for backend in scope.absent_backends(unvisited)
            ]
            problems += [
                f"{trial.id} was skipped, since it has more ranks than there are cards"
                for trial in outcomes.idle
                if trial.lacks_cards
            ]
        return Run(
            mode=gate.mode,
            options=options.that_choose_the_work(self._config),
            strict=gate.strict,
            profiled=gate.profiles == "all",
            complete=stock.complete,
            commit=self.commit,
            clean=self._is_clean,
            time=datetime.now(UTC),
            hardware=self._choice.machine or Hardware(),
            environment=stock.environment,
            baseline=baseline_name,
            baseline_path=keys.relative(self._choice.path_to_record, self._config.rootpath),
            baseline_hardware=baseline.hardware if baseline else None,
            baseline_environment=old_environment,
            differing_files=stock.differing_files,
            results=results,
            unvisited=unvisited,
            missing=missing,
            expected=stock.expected,
            unmeasured=sorted({trial.id for trial in outcomes.idle}),
            without_device=scope.without_device(),
            failed_tests=list(outcomes.failed_tests),
            failure_messages=outcomes.errors,
            problems=problems,
            notes=[
                *stock.notes,
                *options.remarks(self._config),
                *self._device_warnings(results),
                *self._unmeasured_benchmarks(results),
            ],
        )

    def _device_warnings(self, results: list[Result]) -> list[str]:
        on_cpu = any(r.backend in ("cpu", "opencl") and not r.hardware.gpu for r in results)
        is_auto = options.value(self._config, "device") == "auto"
        warning = machine.passed_over() if on_cpu and is_auto else ""
        return [f"warning: {warning}"] if warning else []

    def _unmeasured_benchmarks(self, results: list[Result]) -> list[str]:
        takes_them = options.takes_benchmarks(self._config, self._config.option)
        if (results and not takes_them) or not (found := self._scope.collection.benchmarks):
            return []
        remedy = "To gate them, pass --gpuperf-benchmark"
        if takes_them:
            remedy = (
                "Give an async test the `benchmark` fixture, and if the project has its own "
                "fixture of that name, have it wrap gpuperf's"
            )
        return [f"{count(found, 'benchmark')} of another plugin went unmeasured. {remedy}"]

    def _update(self, run: Run, untied: set[Key]) -> Run:
        orphans, problems, path = [], list(run.problems), self._choice.path
        if self._config.option.gpuperf_prune:
            if run.fails or not run.complete:
                problems.append("nothing was pruned: that needs a run in which no test fails")
            else:
                orphans = self._scope.orphans(run.unvisited)
        if path is None or self._choice.machine is None:
            notes = ["nothing was measured, so no baseline was written"]
        else:
            changes = update(path, run, run.results, orphans, untied)
            notes = changes.describe(os.path.relpath(path, self._cwd))
        return replace(run, problems=problems, notes=run.notes + notes)

    def show(self, terminalreporter: Any) -> None:
        if self._run is None:
            return
        writer = self._config.get_terminal_writer()
        terminalreporter.write_sep("=", "gpuperf")
        verbose = self._config.option.verbose > 0
        lines = terminal.render(self._run, writer.fullwidth, writer.hasmarkup, verbose)
        for line in lines + github.annotations(self._run, self._config.rootpath):
            terminalreporter.write_line(line)


def _attempt(action: Callable[[Run], Run | None], run: Run) -> Run:
    """A file that cannot be written fails the run, but the results are still shown."""
    try:
        return action(run) or run
    except GpuperfError as error:
        return replace(run, problems=[*run.problems, str(error)])
