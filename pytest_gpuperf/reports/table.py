"""The order and the names of a report's rows, and the shape of its other tables."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

from ..model import STATISTIC_NAMES, Key, Result, Verdict
from .failures import kind
from .rows import Row
from .text import in_natural_order

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)  # worst first
_FIGURES = STATISTIC_NAMES | {"device": "on the device clock", "host": "on the host clock"}
# For a row that differs from the others in its statistic or its clock.
_MARKS = {"min": "<", "median": "~", "p90": ">", "mean": "=", "device": "+", "host": "*"}


class Table(NamedTuple):
    section: str
    title: str
    # The headings come first. A report that is short of room leaves rows out, but no totals.
    rows: list[list[str]]
    totals: Sequence[list[str]] = ()

    def shortened(self, most: int | None) -> tuple[list[list[str]], int]:
        """With the number of rows that are left out."""
        headings, *rows = self.rows
        return [headings, *rows[:most], *self.totals], len(rows) - len(rows[:most])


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


def _kinds(result: Result) -> tuple[str, ...]:
    return (result.statistic, result.clock) if result.statistic else ()


def figure_of(result: Result) -> str:
    kinds = ", ".join(_FIGURES[name] for name in _kinds(result))
    return kinds or f"{result.timer}, where {result.better} is better"


def labels(rows: Sequence[Row], names: Mapping[Key, str]) -> tuple[dict[Key, str], str]:
    """Names that tell where a row is of another metric than the usual one, and their legend."""
    own = [row.result for row in rows if not row.metric and row.result.verdict != "failed"]
    timers = [result for result in own if result.is_timer]
    kinds = zip(*map(_kinds, [result for result in timers if result.ratio] or timers), strict=True)
    usual = [Counter(column).most_common(1)[0][0] for column in kinds]
    marks = {r.key: "".join(_MARKS[k] for k in _kinds(r) if k not in usual) for r in timers}
    labelled = {}
    for row in rows:
        key, name = row.result.key, names[row.result.key]
        labelled[key] = f"{name}: {row.metric}" if row.metric else f"{name} {marks.get(key, '')}"
    used = "".join(marks.values())
    legend = [", ".join(_FIGURES[name] for name in usual)]
    legend += [f"{mark} {_FIGURES[name]}" for name, mark in _MARKS.items() if mark in used]
    if higher := sorted({r.unit or r.timer for r in own if r.better == "higher"}):
        legend.append(f"higher is better for {some(higher, 3)}")
    text = "; ".join(filter(None, legend))
    if backends := sorted({r.backend for r in timers if r.clock == "device"} - {"host"}):
        text = text.replace(_FIGURES["device"], f"by {' and '.join(backends)} events")
    return {key: label.rstrip() for key, label in labelled.items()}, text


def some(names: Sequence[str], most: int | None) -> str:
    rest = f" and {len(names) - most} more" if most and len(names) > most else ""
    return ", ".join(names[:most]) + rest
