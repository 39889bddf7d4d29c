"""Why a regression is slower, as lines of text."""

from ..records import Entry
from ..units import seconds


def of(old: Entry, new: Entry) -> list[str]:
    """The parts that account for most of a slowdown, largest first."""
    if not old.profile or not new.profile:
        return []
    before, after = (
        {name: part.seconds for name, part in profile.parts.items()}
        for profile in (old.profile, new.profile)
    )
    added = {
        name: now_s - before.get(name, 0)
        for name, now_s in after.items()
        if now_s > 1.1 * before.get(name, 0)
    }
    return [
        f"{name}: {seconds(before[name]) if name in before else 'absent'} before, "
        f"{seconds(after[name])} now"
        for name in sorted(added, key=added.__getitem__, reverse=True)[:3]
        if added[name] >= sum(added.values()) / 10
    ]
