"""Runs once per pytest run, and leads it from measured tests to its report."""

import os
from collections.abc import Generator, Sequence
from functools import partial
from typing import Any

import msgspec
import pytest

from .. import policy
from ..baselines.renames import Renames
from ..checkout import export
from ..checkout.build import Builder
from ..checkout.digest import ProjectDigests
from ..checkout.proof.freshness import Freshness
from ..devices import registry
from ..errors import GpuperfError
from ..formats.files import scratch_errors
from ..judge.inputs import TIMING, GateOptions
from ..judge.strict import check as check_allowances
from ..model import TOLD_APART, Key, Result
from ..processes.cleanup import Cleanup
from ..reports import failures
from ..reports.text import printable_lines
from ..schedule.against import AgainstRef, old_environment
from ..schedule.case import Case
from ..schedule.crew import Crew
from ..schedule.recorded import RecordedCode
from ..schedule.scheduler import Postponed, Scheduler
from ..schedule.starter import Starter
from ..schedule.suite import Judgement, Suite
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
from .summary import Stock, Summary

_EXCLUSIVE = (
    "The GPU is in exclusive-process mode, so a second process cannot use it. Its administrator "
    "can set the default compute mode, or run CUDA MPS."
)
_NO_PAIRING = "the ini key gpuperf_pairing is false"
_STOPPED = "the run stopped first. Run it without -x"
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
        check_allowances(allow := config.option.gpuperf_allow)
        profiles: Any = "all" if config.option.gpuperf_profile else "regressed"
        gate = GateOptions(mode, strict, allow, processes=processes, profiles=profiles)
        self._suite, self._choice = Suite(gate), BaselineChoice(config)
        self._suite.use_portable_entries(self._choice.candidates if mode == "gate" else {})
        self._outcomes = Outcomes(config, self._add)
        self._scope = Scope(config, runner, self._outcomes)
        self._summary = Summary(config, gate, self._choice, self._scope)
        self._launch = launch_of(config, runner.anchor)
        self._freshness = Freshness(tree_of(config.rootpath))
        self._code = ProjectDigests(
            tree_of(config.rootpath), runner.anchor, options.baseline_dir(config)
        )
        self._against: AgainstRef | None = None
        self._may_pair = options.flag(config, "pairing") or mode == "against"
        timeout_s, say = self._launch.timeout_s, self._progress.say
        how = options.value(config, "build"), options.flag(config, "install_old"), timeout_s
        project = self._launch, config.rootpath, Builder(*how, self._cleanup, say)
        if mode == "against":
            cwd = config.invocation_params.dir
            old = export.locate(config.option.gpuperf_against, config.rootpath, cwd)
            self._against = AgainstRef(old, *project, config.inipath)
        self._recorded = RecordedCode(
            self._suite, lambda: self._choice.path_to_record, self._code, *project
        )
        self._starter = Starter(self._launch, self._cleanup)
        self._packages = runner.packages
        self._scheduler = Scheduler(
            self._suite,
            self._against or self._recorded,
            Crew(self._starter, self._progress, is_against=mode == "against"),
            self._progress,
            options.at_once(config),
            options.if_given(config, "confirm_time", parse_seconds),
        )
        self._unsettled: list[Case] = []
        self._renames: Renames | None = None
        # Whether -x may have a suspect settled at once, while this process holds its fixtures.
        self._settles_early = mode == "gate"
        self._stock = Stock(environment=self._suite.environment)

    @property
    def _context(self) -> failures.Context:
        name = str(self._against.old) if self._against else self._choice.name
        given = options.that_choose_the_work(self._config)
        rootdir = os.path.relpath(self._config.rootpath, self._config.invocation_params.dir)
        mode, paths = self._suite.options.mode, self._config.option.file_or_dir
        return failures.Context(mode, name, self._summary.commit, given, rootdir, paths)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session
        seed = getattr(self._config.option, "randomly_seed", None)
        if isinstance(seed, int):  # parameters may be drawn at random
            self._launch.args.insert(0, f"--randomly-seed={seed}")

    def _start_early(self, session: pytest.Session) -> None:
        has_room = options.at_once(self._config) >= 2 * policy.GREEN_VOTES
        will_pair = self._scope.timed() and not (
            options.is_dry(self._config) or session.testsfailed
        )
        if self._against and self._packages and has_room and will_pair:
            self._launch.built.update(self._packages.built())
            with scratch_errors():
                self._against.start_early(self._starter)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._outcomes.add_failure(report)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if sent := getattr(node, "workeroutput", {}).get("gpuperf"):
            self._scope.collection = msgspec.json.decode(sent, type=Collection)

    def _add(self, case: Case) -> None:
        suite = self._suite
        self._choice.meet(case.trial)
        suite.use(self._choice.baseline)
        suite.add(case)
        self._digest(case)  # while its files are as it found them
        self._launch.built.update(case.trial.built)
        stale = self._freshness.fault(case.trial.built, lambda: self._old_commit(case))
        case.failure = case.failure or stale
        if not self._may_pair:
            case.no_pairs = dict.fromkeys(case.timers, _NO_PAIRING)
        if not suite.awaits_reference(case) and (judgements := suite.settled(case)) is not None:
            self._release(case, judgements, late=False)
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

    def _digest(self, case: Case) -> str | None:
        """Only where its entry may be recorded: by an update, or by `accept` from a run file."""
        mode = self._suite.options.mode
        is_kept = mode == "update" or (mode == "gate" and self._config.option.gpuperf_json)
        return self._code.of_test(case.trial.id) if is_kept else None

    def _old_commit(self, case: Case) -> str:
        if self._against:
            return self._against.old.commit or "HEAD"
        return self._recorded.commit_of(case, case.timers[0]) or "HEAD"

    def _is_suspect(self, case: Case) -> bool:
        is_red = any(result.fails for result in self._suite.results(case))
        wants_timing = not self._suite.needs(case).keys().isdisjoint(TIMING)
        return (is_red or wants_timing) and not self._suite.awaits_reference(case)

    def _settle(self, cases: Sequence[Case], *, beside_run: bool = False) -> None:
        references = {c for case in cases for c, _ in self._suite.references(case).values()}
        released = [case for case in references - set(self._unsettled) if not case.failure]
        if cases:
            self._make_room()
        with scratch_errors():
            exhausted = self._scheduler.settle(cases, self._outcomes.history, beside_run=beside_run)
        # A test that another must beat is run again with it, after its own outcome has gone out.
        self._stock.problems += [f"{c.trial.id}: {c.failure}" for c in released if c.failure]
        for case in cases:
            case.unlike = self._against.unlike(case) if self._against else ""
            self._release(case, self._suite.judge(case, exhausted), late=True)
        settled = set(cases)
        self._unsettled = [case for case in self._unsettled if case not in settled]

    def _settle_after_a_stop(self) -> None:
        """pytest may not have torn its fixtures down yet."""
        try:
            self._settle(self._unsettled, beside_run=True)
        except Postponed:
            for case in self._unsettled:
                self._release(case, self._suite.judge(case, _STOPPED), late=True)

    def _make_room(self) -> None:
        """Fresh processes need the device, which this one still holds."""
        registry.release_memory()
        if self._stock.environment.get("compute mode") == "exclusive":
            self._launch.failure_hint = _EXCLUSIVE

    def _release(self, case: Case, judgements: Sequence[Judgement], *, late: bool) -> None:
        results = list(map(self._result, judgements))
        self._outcomes.release(case, results, self._context, late=late)
        distributor = self._config.pluginmanager.get_plugin("dsession")
        if distributor and self._session.shouldfail:  # xdist counts only the failures it relays
            distributor.shouldstop = self._session.shouldfail

    def _result(self, judgement: Judgement) -> Result:
        case, decision, entry = judgement.case, judgement.decision, judgement.evidence.entry
        new, shown, baseline = judgement.evidence.new, decision.shown, self._choice.baseline
        notes = self._against.notes_on(case) if self._against else []
        commit = None
        if decision.verdict == "regressed" or judgement.evidence.sides:  # git has to be asked
            commit = self._recorded.commit_of(case, new.timer)
        if baseline and decision.verdict == "new" and decision.reason != TOLD_APART:
            self._renames = self._renames or Renames(baseline.entries)
            notes += filter(None, [self._renames.note(new, partial(self._is_gone, case))])
        is_by_entry = shown and (shown.outcome, shown.judged_by) == ("regressed", "entry")
        if baseline and is_by_entry and self._scope.is_part_of(baseline):
            notes.append(_SUBSET)
        code = self._digest(case)
        is_changed = self._suite.options.mode == "update" and entry and entry.code != code
        if entry and is_changed and not self._recorded.is_tied(case, entry):
            self._stock.untied.add(new.key)
        is_xfail = self._outcomes.is_xfail(self._outcomes.call_report(case))
        return judgement.result(notes, commit, code, self._differing(judgement), is_xfail=is_xfail)

    def _differing(self, judgement: Judgement) -> list[str]:
        """What this test's own code leads to comes first, and the tests' files last."""
        case, timer = judgement.case, judgement.evidence.new.timer
        is_shown = judgement.decision.verdict == "regressed" and judgement.evidence.sides
        if not (is_shown and (side := (self._against or self._recorded).side_for(case, timer))):
            return []
        used = self._code.used_by(case.trial.id)
        names = sorted(side.proof.differing(), key=lambda n: (n not in used, "test" in n, n))
        said = {change.partition(" ")[0] for change in judgement.evidence.changed_software}
        own = side.packages[side.old].own
        return [*(own[package] for package in own if package not in said), *names]

    def _is_gone(self, case: Case, key: Key) -> bool:
        is_own = key.id == case.trial.id
        return key.timer not in case.trial.by_timer if is_own else self._scope.is_gone(key.id)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            self._start_early(session)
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
            self._stock.problems.append(printable_lines(str(error)))
            headline = self._stock.problems[-1].partition("\n")[0]  # the report has the rest
            raise pytest.UsageError(f"gpuperf: {headline}") from None
        finally:
            self._starter.dismiss_early()
            self._cleanup.close()
            if (waiting := self._outcomes.withheld) and not self._stock.problems:
                stopped = f"the run stopped before {count(waiting, 'test')} had a verdict"
                self._stock.problems.append(stopped)

    def _take_stock(self, session: pytest.Session) -> None:
        stock, outcomes, against = self._stock, self._outcomes, self._against
        stock.complete = outcomes.finished >= session.testscollected
        if not stock.complete and not outcomes.failed_tests:
            stock.problems.append("some tests were collected but never finished")
        stock.expected, stock.portable = self._scope.timed(), list(self._suite.portable)
        if against is None:
            return
        stock.old_environment = old_environment(self._suite.cases)
        stock.differing_files = against.loaded_files() if self._suite.cases else None
        stock.notes = list(against.notes())
        stock.removed = against.removed(self._suite.cases, self._scope.accounts_for())
        # With no baseline to list the suite, `gpuperf merge` learns it from the shards.
        is_filtered = session.testscollected < len(self._scope.collection.collected)
        is_part = is_filtered or self._scope.why_partial()
        if self._config.option.gpuperf_json and self._suite.options.strict and is_part:
            stock.expected = sorted({*stock.expected, *against.whole_suite()})

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(
        self, session: pytest.Session, exitstatus: int
    ) -> Generator[None, None, None]:
        """Before any other plugin's, which may end the run there and then."""
        if not options.is_dry(self._config):
            # Not `complete`: an update that -x stopped keeps what it had recorded.
            self._stock.interrupted = exitstatus not in (0, 1, 5) and not session.shouldfail
            run = self._summary.publish(self._outcomes, self._stock, self._context.baseline)
            self._config.stash[options.FAILED] = run.fails
            if run.problems and exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
                session.shouldfail = "gpuperf failed this run: see its report above"
        return (yield)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        self._summary.show(terminalreporter)
