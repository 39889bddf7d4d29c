"""The entry that a new test may have had under another name."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from os.path import commonprefix

from ..evidence import likeness
from ..model import Entry, Key
from ..units import amount, change

# Names are sorted from their start and from their end, since a rename leaves one of those alone.
_DIRECTIONS = (1, -1)
_NEIGHBOURS = 3


class Renames:
    """A new result looks only at its neighbours, so a library's thousands take little time."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._groups: dict[Hashable, list[Entry]] = defaultdict(list)
        self._gone: dict[Hashable, list[list[Entry]]] = {}
        for entry in (entry for entry in entries if not entry.imported):
            for group in _groups_of(entry):
                self._groups[group].append(entry)

    def note(self, new: Entry, is_gone: Callable[[Key], bool]) -> str:
        """Empty if none is likely."""
        near = [old for group in _groups_of(new) for old in self._near(new, group, is_gone)]
        alike = [old for old in near if not likeness.mismatch(old, new)]
        if not alike:
            return ""
        old = max(alike, key=lambda old: _shared_letters(old, new))
        figures = " -> ".join(amount(entry.typical, new.main_metric.unit) for entry in (old, new))
        has_ratio = min(old.typical, new.typical) > 0
        delta = f", {change(new.typical / old.typical)}" if has_ratio else ""
        return f"it may be {old.key}, renamed: {figures}{delta}. Check that before you record it"

    def _near(self, new: Entry, group: Hashable, is_gone: Callable[[Key], bool]) -> Iterator[Entry]:
        if group not in self._gone:
            gone = [old for old in self._groups[group] if is_gone(old.key)]
            self._gone[group] = [sorted(gone, key=_name(direction)) for direction in _DIRECTIONS]
        for name, ranked in zip(map(_name, _DIRECTIONS), self._gone[group], strict=True):
            at = bisect(ranked, name(new), key=name)
            yield from ranked[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS]


def _groups_of(entry: Entry) -> list[Hashable]:
    """One of the test's function, its parameters and its timer is all that a rename changes."""
    function, _, parameters = entry.id.partition("[")
    job = entry.backend, entry.main_metric.unit, entry.inputs, entry.model
    return [
        (job, None, parameters, entry.timer),
        (job, function, None, entry.timer),
        (job, function, parameters, None),
    ]


def _name(direction: int) -> Callable[[Entry], str]:
    return lambda entry: str(entry.key)[::direction]


def _shared_letters(old: Entry, new: Entry) -> int:
    shared = (commonprefix([name(old), name(new)]) for name in map(_name, _DIRECTIONS))  # noqa: RUF071
    return sum(map(len, shared))
