"""The entry that a new test may have had under another name."""

from collections.abc import Callable, Iterable
from difflib import SequenceMatcher

from ..evidence import likeness
from ..model import Entry, Key
from ..units import amount, change


def note(new: Entry, entries: Iterable[Entry], is_gone: Callable[[Key], bool]) -> str:
    """Empty if none is likely."""
    alike = [old for old in entries if _does_the_same(old, new) and _shares_a_part(old, new)]
    gone = [old for old in alike if is_gone(old.key)]
    if not gone:
        return ""
    old = max(gone, key=lambda old: SequenceMatcher(None, str(old.key), str(new.key)).ratio())
    figures = " -> ".join(amount(entry.typical, likeness.unit_of(new)) for entry in (old, new))
    delta = f", {change(new.typical / old.typical)}" if min(old.typical, new.typical) > 0 else ""
    return f"it may be {old.key}, renamed: {figures}{delta}. Check that before you record it"


def _does_the_same(old: Entry, new: Entry) -> bool:
    is_alike = (old.backend, likeness.unit_of(old)) == (new.backend, likeness.unit_of(new))
    return is_alike and not old.imported and not likeness.mismatch(old, new)


def _shares_a_part(old: Entry, new: Entry) -> bool:
    """One of the test's function, its parameters and its timer is all that a rename changes."""
    before, now = ((*entry.id.partition("[")[::2], entry.timer) for entry in (old, new))
    return sum(a != b for a, b in zip(before, now, strict=True)) == 1
