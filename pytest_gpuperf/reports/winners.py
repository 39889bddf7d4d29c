"""The table of each group of variants."""

from ..units import seconds
from .text import in_natural_order
from .variants import Group


def _factor(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else "-"


def title(group: Group) -> str:
    if not group.reference:
        return f"{group.name}: from fastest to slowest"
    leader, wins = group.wins().most_common(1)[0]
    score = f"{leader} wins {wins} of {len(group.seconds)}"
    return f"{group.name}: speed-up over {group.reference}; {score}"


def rows(group: Group) -> list[list[str]]:
    """Headings, a row to each case, and the geometric means."""
    if not group.reference:
        return _ranking(group.seconds[""])
    columns: list[str | None] = list(group.variants)
    if len(columns) > 1:
        columns.append(None)  # the best of them, case by case
    return [
        ["case", *(name or "best" for name in columns), "winner"],
        *(
            [
                case or "-",
                *(_factor(group.speedup(case, name)) for name in columns),
                group.winner(case),
            ]
            for case in sorted(group.seconds, key=in_natural_order)
        ),
        ["geometric mean", *(_factor(group.mean_speedup(name)) for name in columns), ""],
    ]


def _ranking(medians: dict[str, float]) -> list[list[str]]:
    ranked = sorted(medians.items(), key=lambda item: item[1])
    rows = ([name, seconds(s), _factor(s / ranked[0][1])] for name, s in ranked)
    return [["test", "median", "time"], *rows]
