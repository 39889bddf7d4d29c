"""What another compiler changed in each kernel."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..model import Result
from ..units import count
from .layout import wrapped


def tables(results: Sequence[Result], most: int | None) -> Iterator[tuple[str, list[list[str]]]]:
    """For each upgrade: a title, and under headings at most so many kernels, the failing first."""
    upgrades = defaultdict(list)
    for result in sorted(results, key=lambda result: not result.fails):
        if found := result.recompiled:
            name = str(result.key).partition("::")[2]
            upgrades[found.versions].append([name, ", ".join(found.changes)])
    for versions, kernels in upgrades.items():
        changed = [row for row in kernels if row[1]]
        title = f"the compiler changed ({versions}): {len(changed)} of "
        title += f"{count(len(kernels), 'kernel')} changed"
        rows = changed[:most]
        more = [["...", f"and {len(changed) - len(rows)} more"]] if rows != changed else []
        yield title, [["kernel", "what changed"], *(rows + more or [["all", "nothing"]])]


def sections(results: Sequence[Result], width: int, most: int | None) -> Iterator[list[str]]:
    """For a terminal, in which a row is too long for columns."""
    for title, (_, *rows) in tables(results, most):
        lines = (wrapped(f"  {name}: {changes}", width, 6) for name, changes in rows)
        yield [wrapped(title, width), *lines]
