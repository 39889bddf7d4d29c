"""Waves of whatever the decisions ask for, until all is settled or the time for that is up."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Sequence

from .. import policy
from ..checkout.proof.check import Overwritten
from ..checkout.proof.files import Collides
from ..errors import GpuperfError
from ..judge.inputs import TIMING, Kind
from ..processes.worker import Blocked
from ..units import seconds
from . import booking, plan, status, variants
from .capacity import Capacity
from .case import Case, PairResult, Step
from .crew import Crew
from .old_side import OldSide, OldSource, Outdated, Progress
from .plan import WITH_OLD_CODE, Group, Wave
from .suite import Needs, Suite


class Postponed(Exception):
    """A fresh process cannot run beside the run itself, which holds something that it needs."""


class Scheduler:
    """Each wave serves all that is unsettled, so suspects share its start-up."""

    def __init__(
        self,
        suite: Suite,
        old_code: OldSource,
        crew: Crew,
        progress: Progress,
        at_once: int = policy.MOST_AT_ONCE,
        confirm_s: float | None = None,
    ) -> None:
        self._suite, self._old_code, self._crew, self._progress = suite, old_code, crew, progress
        self._capacity, self._confirm_s, self._spent_s = Capacity(at_once), confirm_s, 0.0
        self._restarts = itertools.count(1)
        self._waves: Counter[tuple[Case, Kind]] = Counter()

    def settle(self, cases: Sequence[Case], history: Sequence[Step], *, beside_run: bool) -> str:
        """Returns why any case is left unsettled. `history` is every test so far, in order."""
        self._history, self._is_beside_run, allowed_s = history, beside_run, self._confirm_s
        if allowed_s is None:
            tests_s = sum(step.duration_s for step in history)
            allowed_s = max(policy.CONFIRM_S, policy.CONFIRM_RUNS * tests_s)
        while True:
            needs, exhausted = self._needs(cases, ""), ""
            is_required = any(map(self._suite.lacks_its_minimum, needs))
            left_s = math.inf if is_required else allowed_s - self._spent_s
            if left_s <= 0:
                exhausted = (
                    f"gpuperf_confirm_time ({seconds(allowed_s)}) ran out. Raise that ini key"
                )
                needs, left_s = self._needs(cases, exhausted), math.inf
            if not needs:
                return exhausted
            began = time.monotonic()
            if (old_sides := self._old_sides(needs)) is not None:
                self._run(
                    plan.next_wave(needs, old_sides, history, self._capacity.of), began + left_s
                )
            self._spent_s += 0 if is_required else time.monotonic() - began

    def _needs(self, cases: Sequence[Case], exhausted: str) -> dict[Case, Needs]:
        most = max(policy.MOST_PAIRS, self._suite.options.processes) + policy.SPARE_WAVES
        found = {}
        for case in cases:
            needs = self._suite.needs(case, exhausted)
            if exhausted:
                needs.pop("variants", None)
            if left := {kind: needs[kind] for kind in needs if self._waves[case, kind] < most}:
                found[case] = left
        return found

    def _old_sides(self, needs: dict[Case, Needs]) -> dict[Case, OldSide] | None:
        """One for each test: timers that need another wait. None if any turned out to have none."""
        found, has_all = dict[Case, OldSide](), True
        for case, by_kind in needs.items():
            for kind in (kind for kind in WITH_OLD_CODE if kind in by_kind):
                for timer, count in by_kind.pop(kind).items():
                    side = self._old_code.side_for(case, timer)
                    has_all &= side is not None
                    if side and found.setdefault(case, side) is side:
                        by_kind.setdefault(kind, {})[timer] = count
        return found if has_all else None

    def _run(self, wave: Wave, deadline: float) -> None:
        served = {(case, group.kind) for group in wave.groups for case in group.timers}
        try:
            self._check_sides(wave, None)
            self._run_steps(wave, deadline)
        except Blocked:
            if self._is_beside_run:
                raise Postponed from None
            self._capacity.blocked(self._crew.latest_step)
        except Collides as cause:
            self._capacity.allow_only_one()
            self._progress.say(f"{cause}, so they run one after the other")
        except Outdated:
            if (restarts := next(self._restarts)) > policy.MOST_RESTARTS:
                raise GpuperfError(
                    f"the sides still share files that they write, after {restarts} attempts to "
                    "keep them apart. Write those files in tmp_path"
                ) from None
            self._crew.dismiss_early()
            for side in wave.sides:
                side.start_over()
            return
        self._waves.update(served)

    def _run_steps(self, wave: Wave, deadline: float) -> None:
        label, cases = status.label(wave, self._suite.options.mode), wave.cases
        longest_s = max(step.duration_s for step in self._history)
        self._progress.advance(label, done := 0, len(cases))
        try:
            with self._crew.started(wave, longest_s, beside_run=self._is_beside_run):
                self._check_sides(wave, "")
                for step in wave.steps:
                    if time.monotonic() > deadline:
                        return
                    with self._crew.at(step) as unserved:
                        self._serve(wave, step)
                    self._check_sides(wave, step.address)
                    if step.case:
                        booking.spare_processes(step.case, unserved)
                    if step.case in cases and (done := done + 1) < len(cases):
                        self._progress.advance(label, done, len(cases))
                self._check_sides(wave, "", is_over=True)
                self._time_variants(wave, deadline)
                self._profile(wave)
        finally:
            self._progress.advance(label, len(cases), len(cases))

    def _check_sides(self, wave: Wave, test: str | None, *, is_over: bool = False) -> None:
        for side in wave.sides:
            try:
                side.check(self._suite.environment, test, is_over=is_over)
                if test is not None:
                    self._refuse_leftovers()
            except Collides:
                if not wave.first_side:
                    raise
            except Overwritten:
                raise
            except GpuperfError as error:
                self._old_code.void(side, error)

    def _refuse_leftovers(self) -> None:
        if not (ports := self._crew.leftovers_called()):
            return
        if self._is_beside_run:
            raise Postponed
        raise GpuperfError(
            f"a test calls port {min(ports)}, where a server that this run started with today's "
            "code still listens, so both sides would time that one. Start it in a fixture and "
            "stop it when its fixture ends, as gpu_server does."
        )

    def _serve(self, wave: Wave, step: Step) -> None:
        """Each vote is counted at once, so processes that were started in vain cost no more."""
        case = step.case
        for group in wave.groups:
            if case is None or case not in group.timers or group.kind == "variants":
                continue
            if not (timers := self._still_wanted(group, case)):
                continue
            ended = self._crew.serve(group, case, timers)
            self._check_sides(wave, step.address)  # before anything is made of it
            if self._has_collided(wave, step, ended):
                return
            if group.kind in TIMING:
                booking.timing(
                    case, group, timers, ended, self._old_code, is_crowded=wave.is_crowded
                )
                for line in status.provisional(self._suite, case, timers, len(wave.cases)):
                    self._progress.say(line)
            elif group.kind == "plain" and ended.new:
                had_every_test = plan.steps_for(self._history, [case], True) == list(group.steps)
                booking.plain_run(case, group, ended.new, had_every_test)
            else:
                booking.profiles(case, timers, ended, is_fresh=True)

    def _has_collided(self, wave: Wave, step: Step, ended: PairResult) -> bool:
        endings = [each for each in (ended.new, ended.old) if each and each.collision]
        if endings and self._is_beside_run:
            raise Postponed
        if not (endings and wave.is_crowded and step.case):
            return False
        self._capacity.collided(step, endings)
        cause = endings[0].message.partition("\n")[0]
        note = f"it could not run beside other processes ({cause}), so it ran with fewer"
        step.case.notes.append(note)
        return True

    def _time_variants(self, wave: Wave, deadline: float) -> None:
        steps = {step.case: step for step in self._history if step.case}
        groups = [group for group in wave.groups if group.kind == "variants"]
        for case, step in steps.items():
            for group in (group for group in groups if case in group.timers):
                timers = self._still_wanted(group, case)
                if not timers or time.monotonic() > deadline:
                    break
                match = variants.match_of(step, timers, self._suite.references(case), steps)
                ended, offsets = self._crew.beside_reference(group, match)
                if self._has_collided(wave, step, ended):
                    break
                variants.book(case, match, ended, offsets)

    def _still_wanted(self, group: Group, case: Case) -> frozenset[str]:
        return group.timers[case] & plan.timers_served(group.kind, self._suite.needs(case))

    def _profile(self, wave: Wave) -> None:
        """Profilers disturb timing, so they come after the wave's last vote."""
        for step in wave.steps:
            case = step.case
            group = next((g for g in wave.groups if case in g.timers and g.kind in TIMING), None)
            if case is None or group is None or plan.starts_afresh(case):
                continue
            needs = self._suite.needs(case)
            kind: Kind = "profiles" if "profiles" in needs else "profile"
            if kind not in needs or not needs.keys().isdisjoint(TIMING):
                continue
            timers, old_too = frozenset(needs[kind]), kind == "profiles"
            timers &= group.timers[case] if old_too else timers
            if timers and (ended := self._crew.profile(group, step, timers, old_too=old_too)):
                booking.profiles(case, timers, ended, is_fresh=False)
