"""The table of each group of variants."""

from ..gate.variants import Group


def _factor(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else "-"


def title(group: Group) -> str:
    leader, wins = group.wins().most_common(1)[0]
    score = f"{leader} wins {wins} of {len(group.seconds)}"
    return f"{group.name}: speed-up over {group.reference}; {score}"


def rows(group: Group) -> list[list[str]]:
    """Headings, a row to each case, and the geometric means."""
    # With several rivals, a last column takes the best of them case by case.
    columns: list[str | None] = [*group.variants, *[None] * (len(group.variants) > 1)]
    return [
        ["case", *(name or "best" for name in columns), "winner"],
        *(
            [
                case or "-",
                *(_factor(group.speedup(case, name)) for name in columns),
                group.winner(case),
            ]
            for case in sorted(group.seconds)
        ),
        ["geometric mean", *(_factor(group.mean_speedup(name)) for name in columns), ""],
    ]
