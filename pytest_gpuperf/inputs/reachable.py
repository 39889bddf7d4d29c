"""Following imports, includes or requirements to their end."""

from collections.abc import Callable, Iterable


def reachable(starts: Iterable[str], leads_to: Callable[[str], Iterable[str]]) -> set[str]:
    found, pending = set[str](), set(starts)
    while pending:
        found |= pending
        pending = {name for each in pending for name in leads_to(each)} - found
    return found
