"""What another compiler changed in each kernel."""

from collections.abc import Sequence
from typing import NamedTuple

from ..model import Result
from ..units import count
from .layout import wrapped


class Upgrade(NamedTuple):
    title: str
    # The name of each kernel that changed, and how.
    rows: list[tuple[str, str]]

    def table(self) -> list[tuple[str, str]]:
        return [("kernel", "what changed"), *(self.rows or [("all", "nothing")])]

    def lines(self, width: int) -> list[str]:
        """For a terminal, in which a row is too long for columns."""
        rows = (wrapped(f"  {name}: {changes}", width, 6) for name, changes in self.rows)
        return [wrapped(self.title, width), *rows]


def upgrade(results: Sequence[Result], most: int | None) -> Upgrade | None:
    """With at most so many kernels, of which the failing come first."""
    ranked = sorted(results, key=lambda result: not result.fails)
    found = [(str(r.key).partition("::")[2], r.recompiled) for r in ranked if r.recompiled]
    versions = "; ".join(sorted({each.versions for _, each in found}))
    rows = [(name, ", ".join(each.changes)) for name, each in found if each.changes]
    title = f"another compiler ({versions}): {len(rows)} of {count(len(found), 'kernel')} changed"
    if most is not None and len(rows) > most:
        rows[most:] = [("...", f"and {len(rows) - most} more")]
    return Upgrade(title, rows) if found else None
