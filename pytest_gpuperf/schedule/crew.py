"""The processes of a wave. They set each test up together, and then run it one at a time."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from itertools import zip_longest

from ..devices.ports import listeners
from ..formats.locks import lock_devices
from ..model import AGAIN, BRIEFLY, Assignment
from ..processes.leftovers import Leftovers
from ..processes.messages import Arrived, Collision, Finished, Go, Reply, RunTest
from ..processes.worker import Worker, together
from . import turns
from .case import Case, PairResult, Step
from .old_side import OldSide, Progress
from .plan import PAIRS, PROFILES, Group, Wave, steps_for
from .starter import Starter
from .variants import Match

# A process may be blocked once it has waited this long, and so many times the slowest test.
_BLOCKED_S, _BLOCKED_TESTS = 3, 3


@dataclass(eq=False)
class _Member:
    group: Group
    # None for the new code.
    side: OldSide | None
    worker: Worker
    # The address of each test that it runs, with that of the next.
    steps: dict[str, str | None]


class Crew:
    def __init__(self, starter: Starter, progress: Progress, *, is_against: bool) -> None:
        self._starter, self._progress, self._is_against = starter, progress, is_against
        self.dismiss_early = starter.dismiss_early

    @contextmanager
    def started(self, wave: Wave, longest_s: float, *, beside_run: bool) -> Iterator[None]:
        """`longest_s` is what the slowest test took in the run itself."""
        self._wave, is_crowded = wave, wave.is_crowded or beside_run
        self._blocked_after_s = _BLOCKED_S + _BLOCKED_TESTS * longest_s if is_crowded else None
        # How each test ended on the side that runs first, if they cannot live together.
        self._of_first_side: dict[str, Finished] = {}
        self._leftovers = Leftovers()
        places = [(group, side) for group in wave.groups for side in (*group.sides, None)]
        if wave.first_side:
            self.dismiss_early()
            first, *places = places if wave.first_side == "old" else places[::-1]
            with self._alive([first]):
                self._run_alone(self._members[first])
        with self._alive(places):
            yield

    @contextmanager
    def _alive(self, places: Sequence[tuple[Group, OldSide | None]]) -> Iterator[None]:
        with together(self._starter.start(*place) for place in places) as workers:
            self.dismiss_early()
            self._members = {
                place: _ready(*place, worker) for place, worker in zip(places, workers, strict=True)
            }
            for worker in workers:
                worker.blocked_after_s = self._blocked_after_s
                worker.pause()
            yield

    def _run_alone(self, member: _Member) -> None:
        for step in (step for step in self._wave.steps if step.address in member.steps):
            with self.at(step):
                if step.case and (timers := member.group.timers.get(step.case)):
                    self._of_first_side[step.address] = _finish(
                        member.worker, step.case.only(timers)
                    )

    @contextmanager
    def at(self, step: Step) -> Iterator[list[Finished]]:
        """Bring the test to its first timer everywhere. What is not served runs it briefly.

        On exit, the list has how it ended in those of the new code that were started for it.
        """
        members = [member for member in self._members.values() if step.address in member.steps]
        with self._with_the_device(step):
            for member in members:
                member.worker.begin(self._command(member, step), _patience_s(step))
                if self._wave.sets_up_alone:
                    member.worker.reply()
            for member in members:
                member.worker.reply()
            self._find_collisions(members, step)
            yield (unserved := [])
            for member in (m for m in members if isinstance(m.worker.said, Arrived)):
                finished = _finish(member.worker, [])
                if step.case in member.group.timers and not member.side:
                    unserved.append(finished)

    def _find_collisions(self, members: Sequence[_Member], step: Step) -> None:
        """What no process can tell by itself."""
        # A server that could not have its port may fail unseen, and leave its test another's.
        then = step.case.trial.listeners if step.case and self._wave.is_crowded else set()
        ports = {port for port, _ in then}
        self._shares_a_port = any(port in ports for port, _ in listeners() - then)
        # What only one can hold lets exactly one through. Else an assertion means what it says.
        through = [member for member in members if isinstance(member.worker.said, Arrived)]
        is_held = len(through) <= 1 or sum(member.side is None for member in through) == 1
        for said in () if is_held else (member.worker.said for member in members):
            if isinstance(said, Finished) and said.collision == "assertion":
                said.collision = None

    def leftovers_called(self) -> set[int]:
        return self._leftovers.called()

    def _with_the_device(self, step: Step) -> AbstractContextManager[None]:
        self.latest_step = step
        return lock_devices(step.case.trial.locks if step.case else [], self._progress.say)

    def _command(self, member: _Member, step: Step) -> RunTest:
        group, case = member.group, step.case
        sides = (None, group.old_sides.get(case)) if case and case in group.timers else ()
        is_measured = member.side in sides
        # On a GPU, whatever the body calls first may be tuned by timing it.
        measurements = case.trial.measurements if case else []
        is_on_cpu = case and not any(m.hardware.gpu or m.ranks_s for m in measurements)
        return RunTest(
            step.address,
            self._assignment(member, case) if case and is_measured else BRIEFLY,
            member.steps[step.address],
            step.slot,
            takes_turns=is_measured and group.kind in PAIRS and not self._wave.first_side,
            waits_at="timer" if is_on_cpu else "body",
        )

    def _assignment(self, member: _Member, case: Case) -> Assignment:
        kind, timers = member.group.kind, member.group.timers[case]
        if kind == "plain":
            measured = {found.timer: found for found in case.trial.measurements}
            return replace(AGAIN, measuring=False, measured=measured)
        if kind in PROFILES:
            return _profiling(case, timers)
        is_first = kind == "full pair" and not any(timers & {*r.paired} for r in case.results)
        # Against a ref, no entry says what the old code ran on, and no full pass rated the new.
        is_news = is_first and self._is_against
        return Assignment(
            checks_clock=is_news or (is_first and bool(member.side)),
            rate_against_peak=is_news and not member.side,
            lists_packages=is_news and bool(member.side),
        )

    def serve(self, group: Group, case: Case, timers: Collection[str]) -> PairResult:
        """Only these processes run now."""
        address, only, side = case.trial.address, case.only(timers), group.old_sides.get(case)
        if self._shares_a_port:
            return PairResult(Finished("failed", "it listens on a fixed port", None, "resource"))
        if side is None:
            return PairResult(_finish(self._members[group, None].worker, only))
        if side.collected and address not in side.collected.addresses:
            cause = side.collected.why_missing(case.trial.id)
            collision: Collision | None = "resource" if side.collected.lost else None
            return PairResult(None, Finished("absent", cause, collision=collision))
        side.has_met, took_turns = True, None
        old, new = self._members.get((group, side)), self._members.get((group, None))
        if old and new and group.kind in PAIRS:
            for member in (old, new):
                _go(member.worker, only)
            is_full = group.kind == "full pair"
            took_turns = turns.alternate(old.worker, new.worker, case, is_full=is_full)
        of_old, of_new = (
            _finish(m.worker, only) if m else self._of_first_side[address] for m in (old, new)
        )
        return PairResult(of_new, of_old, took_turns)

    def beside_reference(self, group: Group, match: Match) -> tuple[PairResult, dict[str, int]]:
        """The processes swap roles from group to group. One alone runs both tests in turn."""
        ring = [each for each in self._wave.groups if each.kind == "variants"]
        at = ring.index(group)
        own, theirs = (self._members[each, None].worker for each in (group, ring[at - 1]))
        takes_turns = own is not theirs and match.can_take_turns
        parts = (
            (theirs, match.reference_step, list(dict.fromkeys(match.references.values()))),
            (own, match.step, list(match.references)),
        )
        endings, offsets, assignment = [], {}, replace(AGAIN, reads_memory=at == 0)
        with self._with_the_device(match.step):
            for worker, step, only in parts:
                command = RunTest(step.address, assignment, None, step.slot, takes_turns, only=only)
                worker.begin(command, _patience_s(step))
                endings.append(worker.reply())
            if takes_turns:
                offsets = turns.beside_reference(theirs, own, match.references, match.threshold)
                endings = [theirs.reply(), own.reply()]
        of_reference, of_variant = (said for said in endings if isinstance(said, Finished))
        return PairResult(of_variant, of_reference), offsets

    def profile(
        self, group: Group, step: Step, timers: Collection[str], *, old_too: bool
    ) -> PairResult | None:
        """Run a test once more, under the profilers. None if its processes are not all alive."""
        assert step.case
        side = group.old_sides.get(step.case)
        places = [(group, None), (group, side)] if old_too else [(group, None)]
        if (old_too and side is None) or not all(place in self._members for place in places):
            return None
        command = RunTest(step.address, _profiling(step.case, timers), slot=step.slot, only=[])
        with self._with_the_device(step):
            new, *old = (self._members[at].worker.run(command, _patience_s(step)) for at in places)
        return PairResult(new, old[0] if old else None)


def _ready(group: Group, side: OldSide | None, worker: Worker) -> _Member:
    """Once it has collected. An old side runs only the tests that are held against it."""
    collected, steps = worker.collected(), group.steps
    if side:
        side.collected = collected
        own = [case for case, each in group.old_sides.items() if each is side]
        steps = steps_for(steps, [c for c in own if worker.has(c.trial.address)], group.replays)
    required = {} if side else group.timers
    addresses = [
        step.address for step in steps if worker.has(step.address) or step.case in required
    ]
    return _Member(group, side, worker, dict(zip_longest(addresses, addresses[1:])))


def _patience_s(step: Step) -> float:
    return 10 * step.duration_s


def _profiling(case: Case, timers: Collection[str]) -> Assignment:
    done = tuple(timer for timer in case.timers if timer not in timers)
    return replace(BRIEFLY, profiles=True, profiled=done)


def _go(worker: Worker, only: list[str] | None) -> Reply:
    return worker.ask(Go(only)) if isinstance(worker.reply(), Arrived) else worker.reply()


def _finish(worker: Worker, only: list[str] | None) -> Finished:
    finished = _go(worker, only)
    assert isinstance(finished, Finished)
    return finished
