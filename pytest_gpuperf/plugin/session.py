"""Runs once per pytest run, and leads it from measured tests to its report."""

import os
from collections.abc import Generator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec
import pytest

from ..baselines import renames
from ..checkout import export
from ..checkout.history import History, NoHistory
from ..checkout.proof.freshness import Freshness
from ..devices import registry
from ..errors import GpuperfError
from ..formats.files import scratch_errors
from ..judge.evidence import Terms
from ..judge.strict import check as check_allowances
from ..model import Key, Result
from ..processes.cleanup import Cleanup
from ..reports import failures
from ..reports.text import printable_lines
from ..schedule.against import AgainstRef
from ..schedule.case import Case
from ..schedule.recorded import RecordedCode
from ..schedule.rounds import Postponed, Rounds
from ..schedule.suite import Suite
from ..settings import parse_count
from ..units import count, parse_seconds
from . import options
from .baseline import BaselineChoice
from .ids import tree_of
from .launch import launch_of
from .outcomes import Outcomes
from .progress import Progress
from .runner import Collection, Runner
from .scope import Scope
from .summary import Ending, Summary

_EXCLUSIVE = (
    "The GPU is in exclusive-process mode, so a second process cannot use it. Its administrator "
    "can set the default compute mode, or run CUDA MPS."
)
_NO_PAIRING = "the ini key gpuperf_pairing is false"
_SUBSET = (
    "only part of the recorded suite ran, so the tests before it may differ from the recording's"
)


class GateSession:
    def __init__(self, config: pytest.Config, runner: Runner) -> None:
        options.check_active(config)
        if (device := options.value(config, "device")) != "auto":
            registry.resolve(device)
        self._config, self._progress, self._cleanup = config, Progress(config), Cleanup()
        config.pluginmanager.register(self._progress)
        mode = options.mode(config)
        strict = options.is_strict(config) and mode != "update"
        processes = options.parsed(config, "processes", parse_count) if mode == "update" else 1
        allow, profiles_all = config.option.gpuperf_allow, config.option.gpuperf_profile
        check_allowances(allow)
        terms = Terms(mode, strict, allow, processes=processes, profiles_all=profiles_all)
        self._suite, self._choice = Suite(terms), BaselineChoice(config)
        self._suite.borrow(self._choice.candidates.values() if mode == "gate" else ())
        self._outcomes = Outcomes(config, self._add)
        self._scope = Scope(config, runner, self._outcomes.tally)
        self._summary = Summary(config, terms, self._choice, self._scope)
        self._launch = launch_of(config, runner.anchor)
        self._freshness = Freshness(tree_of(config.rootpath))
        self._against: AgainstRef | None = None
        self._may_pair = options.flag(config, "pairing") or mode == "against"
        project = self._launch, options.value(config, "build"), config.rootpath
        if mode == "against":
            cwd = config.invocation_params.dir
            old = export.locate(config.option.gpuperf_against, config.rootpath, cwd)
            self._against = AgainstRef(old, *project, config.inipath, self._cleanup, self._progress)
        recorded = RecordedCode(
            self._suite, lambda: self._history, *project, self._cleanup, self._progress
        )
        confirm_s = None
        if options.value(config, "confirm_time"):
            confirm_s = options.parsed(config, "confirm_time", parse_seconds)
        pair = (self._against or recorded).pair
        self._rounds = Rounds(
            self._suite, self._launch, pair, self._cleanup, self._progress, confirm_s
        )
        self._unsettled: list[Case] = []
        # Whether -x may have a suspect settled at once, while this process holds its fixtures.
        self._settles_early = mode == "gate"
        self._ending = Ending()

    @cached_property
    def _history(self) -> History:
        return History(self._config.rootpath, self._choice.path_to_record)

    @property
    def _context(self) -> failures.Context:
        name = str(self._against.old) if self._against else self._choice.name
        given = options.that_choose_the_work(self._config)
        rootdir = os.path.relpath(self._config.rootpath, self._config.invocation_params.dir)
        mode, paths = self._suite.terms.mode, self._config.option.file_or_dir
        return failures.Context(mode, name, self._summary.commit, given, rootdir, paths)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session
        seed = getattr(self._config.option, "randomly_seed", None)
        if isinstance(seed, int):  # parameters may be drawn at random
            self._launch.args.insert(0, f"--randomly-seed={seed}")

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if sent := getattr(node, "workeroutput", {}).get("gpuperf"):
            self._scope.collection = msgspec.json.decode(sent, type=Collection)

    def _add(self, case: Case) -> None:
        suite = self._suite
        self._choice.meet(case.trial)
        self._ending.environment |= case.trial.environment
        suite.use(self._choice.baseline)
        suite.add(case)
        self._launch.built.update(case.trial.built)
        stale = self._freshness.fault(case.trial.built, lambda: self._old_commit(case))
        case.failure = case.failure or stale
        if not self._may_pair:
            case.no_pairs = dict.fromkeys(case.timers, _NO_PAIRING)
        if not suite.wants(case) and not suite.awaits_reference(case):
            self._release(case, late=False)
            return
        self._unsettled.append(case)
        self._progress.pending(self._outcomes.call_report(case))
        maxfail = self._config.getoption("maxfail")
        if maxfail and self._settles_early:  # -x must stop at a regression, not after all
            suspects = [case for case in self._unsettled if self._is_suspect(case)]
            if suspects and len(suspects) + self._session.testsfailed >= maxfail:
                try:
                    self._settle(suspects, beside_run=True)
                except Postponed:
                    self._settles_early = False

    def _old_commit(self, case: Case) -> str:
        if self._against:
            return self._against.old.commit or "HEAD"
        with suppress(NoHistory):
            if entry := self._suite.entry(case, case.timers[0]):
                return self._history.commit_of(entry)
        return "HEAD"

    def _is_suspect(self, case: Case) -> bool:
        is_red = any(result.fails for result in self._suite.results(case))
        wants_timing = not {"process", "pair"}.isdisjoint(self._suite.wants(case))
        return (is_red or wants_timing) and not self._suite.awaits_reference(case)

    def _settle(self, cases: Sequence[Case], *, beside_run: bool = False) -> None:
        references = {found for case in cases for found in self._suite.references(case)}
        released = [case for case in references - set(self._unsettled) if not case.failure]
        if cases:
            self._make_room()
        with scratch_errors():
            exhausted = self._rounds.settle(
                cases, self._outcomes.tally.history, beside_run=beside_run
            )
        # A test that another must beat is run again with it, after its own outcome has gone out.
        self._ending.problems += [f"{c.trial.id}: {c.failure}" for c in released if c.failure]
        for case in cases:
            self._release(case, late=True, exhausted=exhausted)
        settled = set(cases)
        self._unsettled = [case for case in self._unsettled if case not in settled]

    def _settle_after_a_stop(self) -> None:
        """pytest may not have torn its fixtures down yet."""
        try:
            self._settle(self._unsettled, beside_run=True)
        except Postponed:
            for case in self._unsettled:
                self._release(case, late=True, exhausted="the run stopped first. Run it without -x")

    def _make_room(self) -> None:
        """Fresh processes need the device, which this one still holds."""
        registry.release_memory()
        if self._ending.environment.get("compute mode") == "exclusive":
            self._launch.failure_hint = _EXCLUSIVE

    def _release(self, case: Case, *, late: bool, exhausted: str = "") -> None:
        results = self._suite.results(case, exhausted)
        for result in (r for r in results if r.verdict == "regressed" or r.judged_by == "pairs"):
            self._add_origin(case, result)
        for result in (result for result in results if result.verdict == "new"):
            self._add_former_name(case, result)
        self._outcomes.release(case, results, self._context, late=late)
        distributor = self._config.pluginmanager.get_plugin("dsession")
        if distributor and self._session.shouldfail:  # xdist counts only the failures it relays
            distributor.shouldstop = self._session.shouldfail

    def _add_former_name(self, case: Case, result: Result) -> None:
        def is_gone(key: Key) -> bool:
            return (
                key.timer not in case.timers if key.id == result.id else self._scope.is_gone(key.id)
            )

        baseline, new = self._choice.baseline, result.measured
        if baseline and new and (note := renames.note(new, baseline.entries, is_gone)):
            result.notes.append(note)

    def _add_origin(self, case: Case, result: Result) -> None:
        """Where its entry came from, which costs some questions to git."""
        baseline, entry = self._choice.baseline, self._suite.entry(case, result.timer)
        if baseline and entry:
            with suppress(NoHistory):
                result.old_commit = self._history.commit_of(entry)
            if (
                result.is_slower
                and result.judged_by == "entry"
                and self._scope.is_part_of(baseline)
            ):
                result.notes.append(_SUBSET)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            try:
                outcome = yield
            except (session.Failed, KeyboardInterrupt) as stop:
                if type(stop) is not KeyboardInterrupt:  # -x and its kin, not Ctrl-C
                    self._settle_after_a_stop()
                raise
            self._settle(self._unsettled)
            if not options.is_dry(self._config):
                with scratch_errors():
                    self._take_stock(session)
            return outcome
        except GpuperfError as error:
            self._ending.problems.append(printable_lines(str(error)))
            headline = self._ending.problems[-1].partition("\n")[0]  # the report has the rest
            raise pytest.UsageError(f"gpuperf: {headline}") from None
        finally:
            self._cleanup.close()
            if (waiting := self._outcomes.withheld) and not self._ending.problems:
                stopped = f"the run stopped before {count(waiting, 'test')} had a verdict"
                self._ending.problems.append(stopped)

    def _take_stock(self, session: pytest.Session) -> None:
        ending, tally, against = self._ending, self._outcomes.tally, self._against
        ending.complete = tally.finished >= session.testscollected
        if not ending.complete and not tally.failed_tests:
            ending.problems.append("some tests were collected but never finished")
        ending.expected = self._scope.timed()
        if against is None:
            return
        ending.old_environment = against.old_environment
        ending.differing_files = against.loaded_files() if self._suite.cases else None
        ending.notes = list(against.notes(ending.environment))
        locks = [lock for case in self._suite.cases for lock in case.trial.locks]
        ending.removed = against.removed(self._scope.accounts_for(), locks)
        # With no baseline to list the suite, `gpuperf merge` learns it from the shards.
        is_filtered = session.testscollected < len(self._scope.collection.collected)
        is_part = is_filtered or self._scope.why_partial()
        if self._config.option.gpuperf_json and self._suite.terms.strict and is_part:
            ending.expected = sorted({*ending.expected, *against.whole_suite()})

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(
        self, session: pytest.Session, exitstatus: int
    ) -> Generator[None, None, None]:
        """Before any other plugin's, which may end the run there and then."""
        if not options.is_dry(self._config):
            # Not `complete`: an update that -x stopped keeps what it had recorded.
            self._ending.interrupted = exitstatus not in (0, 1, 5) and not session.shouldfail
            run = self._summary.publish(self._outcomes.tally, self._ending, self._context.baseline)
            self._config.stash[options.FAILED] = run.fails
            if run.problems and exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
                session.shouldfail = "gpuperf failed this run: see its report above"
        return (yield)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        self._summary.show(terminalreporter)
