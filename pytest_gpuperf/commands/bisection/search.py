"""Halving a line of commits, given a way to tell whether one is slow."""

from collections.abc import Callable, Sequence


def narrow(line: Sequence[str], is_slow: Callable[[str], bool | None]) -> list[str]:
    """The last fast commit, any after it that could not be tested, and the first slow one.

    The line starts at a fast commit and ends at a slow one. None means "cannot be tested".
    """
    fast, slow, skipped = 0, len(line) - 1, set[int]()
    while untried := [at for at in range(fast + 1, slow) if at not in skipped]:
        # The farthest from all that were tried, since broken commits come in runs.
        at = max(untried, key=lambda at: min(abs(at - tried) for tried in (fast, slow, *skipped)))
        match is_slow(line[at]):
            case None:
                skipped.add(at)
            case True:
                slow = at
            case False:
                fast = at
    return list(line[fast : slow + 1])
