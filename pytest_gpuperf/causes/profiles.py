"""Two profiles compared part by part, and one profile made short."""

import math
import re
from collections.abc import Iterable
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from ..model import COMPILES, COUNTS, Part, Profile
from ..units import count, seconds

_KEPT = {"work": 40, "function": 10}
# How much a whole process may differ in speed from another.
_MOST_DRIFT = 1.5
_NOTHING = Part(0, 0.0)
_COUNTED_AS = {
    "launches": ("kernel", "operator", "operation", "layer"),
    "copies": ("copy",),
    "syncs": ("sync",),
}


def kind(name: str) -> str:
    return name.partition(" ")[0]


def is_work(name: str) -> bool:
    """A function's time, like a wait's, may be that of work which is a part of its own."""
    return kind(name) not in ("function", "sync")


class Change(Struct, frozen=True):
    name: str
    old: Part
    new: Part
    added_s: float
    # False if the old profile is a short one, which may have left this part out.
    is_known: bool = True

    @property
    def is_added(self) -> bool:
        return self.is_known and self.new.count > self.old.count

    def __str__(self) -> str:
        old, new = self.old, self.new
        if not self.is_known:
            return f"{seconds(new.seconds)}, and not among the entry's parts"
        if new is _NOTHING:
            return "gone"
        if old is _NOTHING:
            return ", ".join(["new", *([_times(self.name, new.count)] if new.count else [])])
        facts = [f"{seconds(old.seconds)} -> {seconds(new.seconds)}"]
        if old.count != new.count:
            facts.append(f"{old.count} -> {_times(self.name, new.count)}")
        before, after = _details(old), _details(new)
        facts += [
            f"{name} {before.get(name, 'none')} -> {after.get(name, 'none')}"
            for name in before | after
            if before and after and before.get(name) != after.get(name)
        ]
        return ", ".join(facts)


def _times(name: str, number: int) -> str:
    nouns = {"kernel": ("launch", "launches"), "copy": ("copy", "copies")}
    return count(number, *nouns.get(kind(name), ("call", "calls")))


def _details(part: Part) -> dict[str, str]:
    """`registers 32, shared memory 4.10 kB` by name: a value starts at its first digit."""
    facts = (re.split(r"(?=\d)|$", fact, maxsplit=1) for fact in part.detail.split(", ") if fact)
    return {name.strip(): value for name, value in facts}


def changes(old: Profile, new: Profile) -> list[Change]:
    """Of every part, the one that gained most first."""
    found, most_s = [], _most_if_left_out(old)
    for name in old.parts | new.parts:
        part, family = new.parts.get(name, _NOTHING), _family(name)
        is_known = name in old.parts or family not in most_s
        before = old.parts.get(name, _NOTHING) if is_known else Part(0, most_s[family])
        if is_known or part.seconds > 2 * before.seconds:
            found.append(Change(name, before, part, part.seconds - before.seconds, is_known))
    return sorted(found, key=lambda change: (-change.added_s, change.name))


def drift(found: Iterable[Change]) -> float:
    """How much slower the typical part ran, which is the machine's doing more than the code's."""
    alike = (change for change in found if change.old.count == change.new.count)
    ratios = [change.new.seconds / change.old.seconds for change in alike if change.old.seconds]
    return min(max(median(ratios), 1), _MOST_DRIFT) if len(ratios) >= 3 else 1.0


def changed_counts(old: Profile, new: Profile) -> list[str]:
    """Such as `launches 1 -> 2`. Copies are told apart by direction, where that is known."""
    said = []
    copies = [c for c in changes(old, new) if kind(c.name) == "copy" and c.old.count != c.new.count]
    for name in (name for name in COUNTS if name in old.totals and name in new.totals):
        if name == "copies" and copies:
            for copy in copies:
                amount = f" ({size})" if (size := _details(copy.new).get("size")) else ""
                where = copy.name.removeprefix("copy ")
                said.append(f"copies {where} {copy.old.count} -> {copy.new.count}{amount}")
        elif old.totals[name] != new.totals[name]:
            said.append(f"{name} {old.totals[name]} -> {new.totals[name]}")
    return said


def what_was_added(total: str, old: Profile | None, new: Profile | None) -> str:
    """The parts behind a count that rose, in brackets. Empty for any other figure."""
    added = [
        f"{found.new.count - found.old.count} more of {found.name}"
        for found in (changes(old, new) if old and new and total in _COUNTED_AS else ())
        if found.is_added and kind(found.name) in _COUNTED_AS[total]
    ]
    return f" ({', '.join(added[:3])}{', ...' if added[3:] else ''})" if added else ""


def new_compiles(old: Profile, new: Profile) -> list[str]:
    """The library's reasons. One that has only moved to another line is not new."""
    if new.totals.get(COMPILES, 0) <= old.totals.get(COMPILES, math.inf):
        return []
    known = {re.sub(r":\d+", "", reason) for reason in old.compiled}
    added = [reason for reason in new.compiled if re.sub(r":\d+", "", reason) not in known]
    return (added or new.compiled)[:3]


def longest(profile: Profile, latency_s: float) -> list[tuple[str, Part]]:
    """Where the time goes: the library's parts, and functions too unless those explain it."""
    ranked = sorted(profile.parts.items(), key=lambda item: -item[1].seconds)
    work = [(name, part) for name, part in ranked if is_work(name)]
    if sum(part.seconds for _, part in work) >= latency_s / 2:
        return work
    return [(name, part) for name, part in ranked if kind(name) != "sync"]


def _family(name: str) -> str:
    return kind(name) if kind(name) in ("function", "copy", "sync") else "work"


def _ranked(profile: Profile, family: str) -> list[str]:
    names = (name for name in profile.parts if _family(name) == family)
    return sorted(names, key=lambda name: -profile.parts[name].seconds)


def _most_if_left_out(profile: Profile) -> dict[str, float]:
    """For each family that was cut short: the time of the least part that stayed."""
    ranked = {family: _ranked(profile, family) for family in _KEPT}
    full = (family for family in _KEPT if len(ranked[family]) == _KEPT[family])
    return {family: profile.parts[ranked[family][-1]].seconds for family in full}


def shortened(profile: Profile) -> Profile:
    """Small enough to commit. It keeps the longest parts, and every copy and wait."""
    left_out = {name for family, most in _KEPT.items() for name in _ranked(profile, family)[most:]}
    kept = sorted(profile.parts.keys() - left_out)
    return replace(profile, parts={name: profile.parts[name] for name in kept}, most={})
