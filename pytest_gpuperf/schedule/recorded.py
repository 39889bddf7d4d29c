"""Gating against a baseline: a suspect takes turns with the code that its entry recorded."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..checkout import export
from ..checkout.history import History, NoHistory
from ..checkout.proof.check import Overwritten, Proof
from ..checkout.side import WorkingTree
from ..errors import GpuperfError
from ..judge import premises
from ..processes.cleanup import Cleanup
from ..processes.messages import Launch
from .case import Case, measurement_in
from .gathering import entry_of
from .pairs import Meeting, Pairs
from .round import Progress, Round
from .suite import Suite


class RecordedCode:
    """What goes wrong in the old code fails no test: the timer falls back, and says why."""

    def __init__(
        self,
        suite: Suite,
        history: Callable[[], History],
        launch: Launch,
        build: str,
        rootdir: Path,
        cleanup: Cleanup,
        progress: Progress,
    ) -> None:
        self._suite, self._history, self._launch, self._build = suite, history, launch, build
        self._rootdir, self._cleanup, self._progress = rootdir, cleanup, progress
        # By commit: its pairs, or why it has none.
        self._pairs: dict[str, Pairs | str] = {}

    @cached_property
    def _working(self) -> WorkingTree:
        tree = self._history().tree
        return WorkingTree(tree, self._rootdir, self._launch, self._cleanup.folder, [])

    def pair(self, round: Round) -> None:
        by_commit: dict[str, dict[Case, set[str]]] = defaultdict(lambda: defaultdict(set))
        for case, timers in round.measured.items():
            for timer in timers:
                entry = self._suite.entry(case, timer)
                assert entry
                try:
                    by_commit[self._history().commit_of(entry)][case].add(timer)
                except NoHistory as why:
                    case.no_pairs[timer] = str(why)
        for commit, measured in by_commit.items():
            there = replace(round, measured=measured).only(measured, f"with {commit[:8]}")
            if why_not := self._run(commit, there):
                for case, timers in measured.items():
                    case.no_pairs |= dict.fromkeys(timers, why_not)

    def _run(self, commit: str, round: Round) -> str:
        """Returns why that commit cannot take turns at all."""
        try:
            if commit not in self._pairs:
                self._pairs[commit] = self._prepare(commit)
            if isinstance(pairs := self._pairs[commit], str):
                return pairs
            for meeting in pairs.run(round):
                _note(meeting, round, commit)
        except Overwritten:
            raise
        except GpuperfError as error:
            self._pairs[commit] = why = _cannot(commit, str(error))
            return why
        collected = pairs.collected()
        for case, timers in round.measured.items():
            if case.trial.address not in collected.addresses:
                cause = collected.why_missing(case.trial.id) or "it lacks this test"
                case.no_pairs |= dict.fromkeys(timers, _cannot(commit, cause))
        return ""

    def _prepare(self, commit: str) -> Pairs:
        code = export.OldCode("the recorded code", self._working.path, commit)
        self._progress.say(f"{'building' if self._build else 'preparing'} {code}")
        old = export.prepare(code, self._working, self._build, self._cleanup)
        new = self._working.own_side()
        return Pairs(old, new, Proof(self._working, new, old, bool(self._build)), self._cleanup)


def _cannot(commit: str, cause: str) -> str:
    return f"the recorded code ({commit[:8]}) cannot take turns: {' '.join(cause.split())}"


def _note(meeting: Meeting, round: Round, commit: str) -> None:
    case, old, new = meeting.case, meeting.old_trial, meeting.new.trial
    fault = case.fault_in(meeting.new, round.in_order)
    for timer in round.measured[case]:
        if fault or old is None or new is None or timer not in meeting.paired:
            cause = fault or meeting.old.message or "it does not run this timer in the same place"
        else:
            sides = (entry_of(trial, [measurement_in(trial, timer)], []) for trial in (old, new))
            cause = premises.mismatch(*sides)
        if cause:
            case.no_pairs[timer] = _cannot(commit, cause)
    if old and not fault:
        case.add(meeting.new, round.in_order, old, round.measured[case] - case.no_pairs.keys())
