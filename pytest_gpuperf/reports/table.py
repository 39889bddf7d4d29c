"""The order and the names of a report's rows, and the shape of its other tables."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import mode
from typing import NamedTuple, get_args

from ..model import STATISTIC_NAMES, Key, Result, Verdict
from .failures import kind
from .rows import Row
from .text import in_natural_order

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)  # worst first


class Table(NamedTuple):
    section: str
    title: str
    # The headings come first, and so many `totals` last.
    rows: list[list[str]]
    totals: int = 0

    def shortened(self, most: int) -> list[list[str]]:
        """A report that is short of room leaves rows out, but no totals."""
        end = len(self.rows) - self.totals
        return self.rows[: min(most + 1, end)] + self.rows[end:]


def tabular(cells: Sequence[Mapping[str, str]], blank: str = "-") -> list[list[str]]:
    """The first row's headings, and then each row. Columns that are empty are left out."""
    titles = [title for title in cells[0] if any(row.get(title) for row in cells)]
    return [titles, *([row.get(title) or blank for title in titles] for row in cells)]


def severity(result: Result) -> tuple[bool, bool, bool, int, float, list[tuple[int, str]]]:
    """Failures first, led by wrong answers. Last is what has nothing to be compared with."""
    used = (result.ratio - 1) / (result.limit or 1) if result.ratio else 0
    used = used if result.better == "lower" else -used
    is_bare = result.verdict == "new" and not result.fails
    name = in_natural_order(" ".join(result.key))
    is_wrong = kind(result) == "wrong"
    return not result.fails, not is_wrong, is_bare, VERDICTS.index(result.verdict), -used, name


def worst_first(results: Iterable[Result]) -> list[Result]:
    return sorted(results, key=severity)


def one_per_key(results: Iterable[Result]) -> list[Result]:
    """Sorted by key. Of a test that was repeated, the worst result counts."""
    worst = {result.key: result for result in reversed(worst_first(results))}
    return [worst[key] for key in sorted(worst)]


def test_by_test(results: Iterable[Result]) -> list[Result]:
    """Failing tests first. A function's cases stay together, and so do each test's timers."""
    ranked = worst_first(results)
    failing = {r.id: severity(r)[:4] for r in reversed(ranked) if r.fails}
    places: dict[object, int] = {}

    def place(result: Result) -> list[int]:
        function = failing.get(result.id), result.id.partition("[")[0]
        return [places.setdefault(group, len(places)) for group in (function, result.id)]

    return sorted(ranked, key=place)


def short_names(keys: Iterable[Key]) -> dict[Key, str]:
    """Each test without its file or back end, unless two would then read the same."""
    unique = set(keys)
    short = {key: re.sub(r"^[^<(]*?\.\w+::", "", str(key)) for key in unique}
    files = Counter(name for name, _ in {(short[key], key.id) for key in unique})
    backends = Counter(key[:2] for key in unique)
    names = {key: short[key] if files[short[key]] == 1 else str(key) for key in unique}
    return {
        key: f"{name} on {key.backend}" if key.backend and backends[key[:2]] > 1 else name
        for key, name in names.items()
    }


def figure_of(result: Result) -> list[str]:
    """What its own figure is, in words."""
    if result.statistic is None:
        return [result.timer, f"where {result.better} is better"]
    return [STATISTIC_NAMES[result.statistic], f"{result.clock} clock"]


def labels(rows: Sequence[Row], names: Mapping[Key, str]) -> tuple[dict[Key, str], str]:
    """Names that tell where a row is of another figure than the usual one, and which that is."""
    own = [row.result for row in rows if not row.metric and row.result.verdict != "failed"]
    figures = {result.key: figure_of(result) for result in own if result.is_timer}
    compared = [figures[result.key] for result in own if result.is_timer and result.ratio]
    usual = [mode(words) for words in zip(*compared or figures.values(), strict=True)]
    labelled = {}
    for row in rows:
        key = row.result.key
        unusual = row.metric or ", ".join(w for w in figures.get(key, ()) if w not in usual)
        labelled[key] = f"{names[key]}: {unusual}" if unusual else names[key]
    higher = some(sorted({r.unit or r.timer for r in own if r.better == "higher"}), 3)
    legend = [", ".join(usual), higher and f"higher is better for {higher}"]
    return labelled, "; ".join(filter(None, legend))


def some(names: Sequence[str], most: int | None) -> str:
    rest = f" and {len(names) - most} more" if most and len(names) > most else ""
    return ", ".join(names[:most]) + rest
