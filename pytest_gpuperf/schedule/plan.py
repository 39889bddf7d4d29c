"""From what the tests need to the next wave: the fresh processes that start at once."""

import random
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from .. import policy
from ..judge.inputs import TIMING, Kind
from ..model import COMPILES
from .case import Case, Step
from .old_side import OldSide
from .suite import Needs

PAIRS: tuple[Kind, ...] = ("full pair", "pair")
WITH_OLD_CODE: tuple[Kind, ...] = (*PAIRS, "profiles")
PROFILES: tuple[Kind, ...] = ("profile", "profiles")


@dataclass(frozen=True, eq=False)
class Group:
    """One process of the new code and, if its kind needs them, one for each old side."""

    kind: Kind
    timers: Mapping[Case, frozenset[str]]
    # In the run's order. A test that is not among `timers` runs only for the state it leaves.
    steps: Sequence[Step]
    old_sides: Mapping[Case, OldSide]
    replays: bool
    # The order of sets can change a speed, so both sides of a pair get one seed for hashes.
    seed: int = field(default_factory=lambda: random.SystemRandom().randrange(1, 2**32))

    @property
    def sides(self) -> list[OldSide]:
        return list(dict.fromkeys(self.old_sides.values()))

    @property
    def size(self) -> int:
        return 1 + len(self.sides)


@dataclass(frozen=True)
class Wave:
    groups: Sequence[Group]
    steps: Sequence[Step]
    # If its two processes cannot live together: the side that runs first.
    first_side: str | None = None

    @property
    def is_crowded(self) -> bool:
        return not self.first_side and sum(group.size for group in self.groups) > 1

    @cached_property
    def sets_up_alone(self) -> bool:
        """A user's own figure may have been timed anywhere, even in a fixture."""
        every = (found for case in self.cases for found in case.trial.measurements)
        return any(found.is_the_users and not found.is_portable for found in every)

    @cached_property
    def sides(self) -> list[OldSide]:
        return list(dict.fromkeys(side for group in self.groups for side in group.sides))

    @cached_property
    def cases(self) -> set[Case]:
        return {case for group in self.groups for case in group.timers}


def next_wave(
    needs: Mapping[Case, Needs],
    old_sides: Mapping[Case, OldSide],
    history: Sequence[Step],
    at_once: Callable[[Step], int],
) -> Wave:
    """`at_once` tells how many processes can run a test together."""
    room = {step.case: at_once(step) for step in history if step.case in needs}
    wanted = sum(group.size for group in _groups(needs, old_sides, []))
    # Tests that allow far fewer wait for a later wave, and do not hold this one down.
    most = min(max(room.values()), wanted)
    cases = [case for case in needs if 2 * room[case] > most]
    limit = min(room[case] for case in cases)
    sides = list(dict.fromkeys(old_sides[case] for case in cases if case in old_sides))
    fitting = sides[: max(limit - 1, 1)]
    needs = {c: needs[c] for c in cases if c not in old_sides or old_sides[c] in fitting}
    steps = [step for step in history if at_once(step) >= min(limit, wanted)]
    groups: list[Group] = []
    for group in _groups(needs, old_sides, steps):
        if not groups or sum(each.size for each in (*groups, group)) <= limit:
            groups.append(group)
    if sum(group.kind == "variants" for group in groups) == 1 < len(groups):
        groups = [group for group in groups if group.kind != "variants"]  # it may soon have room
    first_side = None
    if groups[0].size > limit:  # old, new, new, old: a drift of the machine then favours neither
        first_side = "new" if max(len(case.results) for case in groups[0].timers) % 2 else "old"
    addresses = {step.address for group in groups for step in group.steps}
    return Wave(groups, [step for step in steps if step.address in addresses], first_side)


def _groups(
    needs: Mapping[Case, Needs], old_sides: Mapping[Case, OldSide], history: Sequence[Step]
) -> Iterator[Group]:
    def group(kind: Kind, cases: Collection[Case], replays: bool) -> Group:
        timers = {case: timers_served(kind, needs[case]) for case in cases}
        sides = {case: old_sides[case] for case in cases if kind in WITH_OLD_CODE}
        # Variants run after the wave's last step, each with its neighbour.
        steps = [] if kind == "variants" else steps_for(history, cases, replays)
        return Group(kind, timers, steps, sides, replays)

    def rounds(*kinds: Kind) -> list[list[Case]]:
        """The tests that need a first process of these kinds, those that need a second, ..."""
        most = {case: max(_counts(own, kinds), default=0) for case, own in needs.items()}
        return [[case for case in most if most[case] > n] for n in range(max(most.values()))]

    # A full pair that one test needs serves the others too, in place of a quick one.
    full_pairs = len(rounds("full pair"))
    for number, cases in enumerate(rounds(*PAIRS)):
        yield group("full pair" if number < full_pairs else "pair", cases, number < full_pairs)
    yield from (group("process", cases, True) for cases in rounds("process"))
    yield from (group("variants", cases, False) for cases in rounds("variants"))
    if cases := [case for case in needs if "plain" in needs[case]]:
        # The tests before are replayed only for those that have failed without them.
        yield group("plain", cases, any(case.passed_plainly is False for case in cases))
    for kind in PROFILES:
        asking = [case for case in needs if kind in needs[case]]
        yield from (group(kind, [case], False) for case in asking if starts_afresh(case))
        # A test that is still being timed is profiled in the processes that time it.
        idle = (case for case in asking if needs[case].keys().isdisjoint(TIMING))
        if cases := [case for case in idle if not starts_afresh(case)]:
            yield group(kind, cases, True)


def _counts(needs: Needs, kinds: Collection[Kind]) -> Iterator[int]:
    return (count for kind in kinds for count in needs.get(kind, {}).values())


def timers_served(kind: Kind, needs: Needs) -> frozenset[str]:
    kinds = PAIRS if kind == "full pair" else [kind]
    return frozenset(timer for each in kinds for timer in needs.get(each, ()))


def starts_afresh(case: Case) -> bool:
    """After other tests, a first call would find part of its work done, and compiled."""
    return case.watches("first_call") or case.watches(COMPILES)


def steps_for(history: Sequence[Step], cases: Collection[Case], replays: bool) -> list[Step]:
    """With `replays`, the tests before come too: the timed ones, and the quickest of the rest."""
    wanted = set(cases)
    places = [index for index, step in enumerate(history) if step.case in wanted]
    if not (replays and places):
        return [history[index] for index in places]
    steps, left_s, too_slow = history[: places[-1] + 1], float(policy.UNTIMED_REPLAY_S), set()
    for step in sorted((s for s in steps if not s.case), key=lambda s: s.duration_s):
        left_s -= step.duration_s
        if left_s < 0:
            too_slow.add(step.address)
    return [step for step in steps if step.address not in too_slow]
