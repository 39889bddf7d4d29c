"""Gating against a baseline: a suspect takes turns with the code that its entry recorded."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ..checkout import export
from ..checkout.build import Builder
from ..checkout.digest import Digests, ProjectDigests
from ..checkout.history import History, NoHistory
from ..checkout.side import Side, WorkingTree
from ..errors import GpuperfError, without_log
from ..model import Entry
from ..processes.messages import Launch
from .case import Case
from .old_side import Absence, OldSide
from .suite import Suite


class RecordedCode:
    """What goes wrong in the old code fails no test: the timer falls back, and says why."""

    def __init__(
        self,
        suite: Suite,
        own_file: Callable[[], Path],
        digests: ProjectDigests,
        launch: Launch,
        rootdir: Path,
        builder: Builder,
    ) -> None:
        """`own_file` gives the run's baseline."""
        self._suite, self._own_file, self._digests = suite, own_file, digests
        self._launch, self._rootdir, self._builder = launch, rootdir, builder
        self._histories: dict[Path, History] = {}
        # By commit: its tree; and that tree built, or why it cannot take turns.
        self._written: dict[str, tuple[Side, Digests]] = {}
        self._sides: dict[str, OldSide | str] = {}
        self._commits: dict[tuple[Case, str], str] = {}

    def _history(self, entry: Entry) -> History:
        file = self._suite.other_file_of(entry) or self._own_file()
        return self._histories.setdefault(file, History(self._rootdir, file))

    @cached_property
    def _working(self) -> WorkingTree:
        tree = next(iter(self._histories.values())).tree
        return WorkingTree(tree, self._rootdir, self._launch, self._builder.cleanup.folder, [])

    def commit_of(self, case: Case, timer: str) -> str | None:
        """The one that it took turns with or, failing that, the likeliest."""
        with suppress(NoHistory):
            if entry := self._suite.entry(case, timer):
                return self._commits.get((case, timer)) or self._history(entry).candidates(entry)[0]
        return None

    def is_tied(self, case: Case, entry: Entry) -> bool:
        """Whether the history, if there is one, has the very code that the entry recorded."""
        if not self._history(entry).is_in_git:
            return True
        with suppress(NoHistory, GpuperfError):
            return any(
                self._is_very_code(c, case, entry) for c in self._history(entry).candidates(entry)
            )
        return False

    def _write_out(self, commit: str) -> tuple[Side, Digests]:
        if commit not in self._written:
            code = export.OldCode("the recorded code", self._working.path, commit)
            side = export.write_out(code, self._working)
            if not self._builder.command:  # the digest takes in small files that git ignores
                self._working.share_data(side)
            self._written[commit] = side, self._digests.of_tree(side.tree, side.files)
        return self._written[commit]

    def _is_very_code(self, commit: str, case: Case, entry: Entry) -> bool:
        if entry.code is None:  # an entry of an earlier format has only its commit
            is_clean = bool(entry.recording and entry.recording.clean)
            return is_clean and commit == self._history(entry).named(entry)
        side, digests = self._write_out(commit)
        return entry.code == digests.of_test(Path(side.launch.anchor), case.trial.id)

    def side_for(self, case: Case, timer: str) -> OldSide | None:
        entry = self._suite.entry(case, timer)
        assert entry
        try:
            if (case, timer) not in self._commits:
                self._commits[case, timer] = self._choose(case, timer, entry)
        except (NoHistory, GpuperfError) as why:
            case.no_pairs[timer] = " ".join(without_log(str(why)).split())
            return None
        if isinstance(side := self._sides[self._commits[case, timer]], str):
            case.no_pairs[timer] = side
            return None
        return side

    def _choose(self, case: Case, timer: str, entry: Entry) -> str:
        commits = self._history(entry).candidates(entry)
        commit = next((c for c in commits if self._is_very_code(c, case, entry)), commits[0])
        if commit not in self._sides:
            self._sides[commit] = self._prepare(commit)
        if not self._is_very_code(commit, case, entry):  # its build may have brought what it lacked
            case.stand_in[timer] = (
                f"{commit[:8]} only stands in for the code that was recorded. An update on the "
                "main branch ties the entry to a commit again"
            )
        return commit

    def _prepare(self, commit: str) -> OldSide | str:
        old, _ = self._write_out(commit)
        try:
            self._builder.prepare(old, self._working)
        except GpuperfError as error:
            return self._cannot(old, str(error))
        self._written[commit] = old, self._digests.of_tree(old.tree, old.files)
        return OldSide(old, self._working.own_side, self._working, self._builder)

    def unpaired(self, case: Case, timer: str, side: OldSide, how: Absence, cause: str) -> None:
        usual = "it lacks this test" if how == "absent" else "it runs its timers in another order"
        cause = side.packages[side.old].lacking or cause or usual
        case.no_pairs[timer] = self._cannot(side.old, cause)

    def void(self, side: OldSide, error: GpuperfError) -> None:
        for commit in [commit for commit, each in self._sides.items() if each is side]:
            self._sides[commit] = why = self._cannot(side.old, str(error))
            for case, timer in (user for user, each in self._commits.items() if each == commit):
                case.no_pairs[timer] = why

    def _cannot(self, old: Side, cause: str) -> str:
        """A log is shown once, and not with every test."""
        why = f"{old.name} cannot take turns: {cause}"
        if without_log(why) != why:
            self._builder.say(why)
        return " ".join(without_log(why).split())
