"""Several runs, each judged against the same baseline, as one table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from textwrap import indent

from ..model import Key, Result, Run
from . import columns, table
from .layout import aligned, wrapped
from .text import log_lines
from .variants import groups

_ABSENT = "absent"
# More rows than this would push the deltas off the screen.
_WITHOUT_A_DELTA = 20


class Counterparts:
    """For each result, the baseline's that it is compared with."""

    def __init__(self, own_results: Iterable[Result]) -> None:
        self._known: dict[tuple[str, str], dict[str, Result]] = defaultdict(dict)
        for result in (result for result in own_results if result.entry):
            self._known[result.key[:2]][result.backend] = result

    def by_backend(self, result: Result) -> dict[str, Result]:
        return self._known.get(result.key[:2]) or self._known.get(result.former_key[:2], {})

    def of(self, result: Result) -> Result | None:
        """That of its own back end, or else any."""
        found = self.by_backend(result)
        return found.get(result.backend) or next(iter(found.values()), None)


@dataclass(frozen=True)
class View:
    baseline: str
    runs: dict[str, Run]
    # The baseline's own, if it is a file that was read whole.
    own_results: Sequence[Result] = ()
    own_notes: Sequence[str] = ()

    @cached_property
    def counterparts(self) -> Counterparts:
        return Counterparts(self.own_results)

    def needs_factors(self) -> bool:
        return any(columns.needs_factors(run.results) for run in self.runs.values())

    def only_in_baseline(self) -> list[Result]:
        missing = set.intersection(*(set(run.missing) for run in self.runs.values()))
        return [result for result in self.own_results if result.key in missing]

    def rows(self) -> dict[Key, list[Result | None]]:
        """Worst first. Back ends share a row, unless a run or the baseline has several."""
        runs = list(self.runs.values())
        counts = [Counter(result.key[:2] for result in run.results) for run in runs]
        placed = [(r, column) for column, run in enumerate(runs) for r in run.results]
        rows: dict[Key, list[Result | None]] = {}
        for result, column in sorted(placed, key=lambda pair: table.severity(pair[0])):
            several = any(seen[result.key[:2]] > 1 for seen in counts)
            key, old = result.key, self.counterparts.of(result)
            if not several:
                has_choice = len(self.counterparts.by_backend(result)) > 1
                key = key._replace(backend=old.backend if old and has_choice else "")
            rows.setdefault(key, [None] * len(runs))[column] = result
        return rows

    def machines(self) -> list[list[str]]:
        """Headings, then a row for the hardware and for each piece of software."""
        runs = list(self.runs.values())
        hardware = [runs[0].baseline_hardware, *(run.hardware for run in runs)]
        software = [runs[0].baseline_environment, *(run.environment for run in runs)]
        rows = [["", self.baseline, *self.runs], ["hardware", *(str(h or "-") for h in hardware)]]
        for name in sorted({name for environment in software for name in environment}):
            rows.append([name, *(found.get(name, _ABSENT if found else "-") for found in software)])
        return rows


def differs(row: list[str]) -> bool:
    return len(set(row[1:]) - {"-"}) > 1


def with_additions(row: list[str]) -> list[str]:
    """A row of `machines`, with each package that the baseline lacks, or alone has, marked."""
    name, before, *values = row
    if before == _ABSENT:
        values = [value if value in (_ABSENT, "-") else f"{value} (added)" for value in values]
    elif before != "-":
        values = ["removed" if value == _ABSENT else value for value in values]
    return [name, before, *values]


def anchor(row: Sequence[Result | None]) -> Result | None:
    """The result whose baseline figure the row shows."""
    return next((result for result in row if result and result.baseline_value is not None), None)


def _named(result: Result, value: float | None, statistic: str = "") -> str:
    return f"{statistic or result.statistic} " * result.is_timer + result.text(value)


def other_start(result: Result, shown: Result | None) -> str:
    """The figure that its delta starts from, if that is not the one which its row shows."""
    start = _named(result, result.baseline_value)
    is_shown = shown is None or start == _named(shown, shown.baseline_value)
    return "" if is_shown or result.baseline_value is None else f"from {start}"


def _cells(result: Result | None, shown: Result | None, as_factors: bool) -> list[str]:
    if result is None:
        return ["-", ""]
    delta = columns.delta(result, as_factors)
    if result.ratio_interval and result.verdict != "pass":
        delta += f" ({columns.interval(result, as_factors)})"
    verdict = "" if result.verdict in ("pass", "reference") else result.verdict
    statistic = f"({other})" if (other := other_start(result, shown)) else ""
    is_blank = result.verdict == "failed" and not result.value
    figure = "-" if is_blank else result.text(result.value)
    return [figure, " ".join(filter(None, (delta, verdict, statistic)))]


def _machines(view: View, width: int) -> Iterator[str]:
    """Each source's hardware, and how its software differs from the baseline's."""
    (_, *sources), (_, *hardware), *packages = view.machines()
    for column, source in enumerate(sources):
        changes = [_change(name, values[0], values[column]) for name, *values in packages]
        yield wrapped("; ".join([f"{source}: {hardware[column]}", *filter(None, changes)]), width)


def _change(name: str, before: str, now: str) -> str:
    if before == now or "-" in (before, now):
        return ""
    if before == _ABSENT:
        return f"{name} {now} added"
    return f"{name} removed" if now == _ABSENT else f"{name} {before} -> {now}"


def _table(view: View, width: int, verbose: bool) -> Iterator[str]:
    rows, alone = view.rows(), view.only_in_baseline()
    names, as_factors = table.short_names(rows), view.needs_factors()
    leading, others = [], []
    for key, row in rows.items():
        shown = anchor(row)
        base = _named(shown, shown.baseline_value) if shown else "-"
        cells = [names[key], base, *(text for r in row for text in _cells(r, shown, as_factors))]
        if shown or any(result and result.fails for result in row):
            leading.append(cells)
        else:
            others.append(cells)
    names, absent = table.short_names(r.key for r in alone), ["-", ""] * len(view.runs)
    others += [[names[r.key], _named(r, r.typical, "median"), *absent] for r in alone]
    is_folded = bool(leading) and len(others) > _WITHOUT_A_DELTA and not verbose
    headings = ["test", view.baseline, *(text for name in view.runs for text in (name, ""))]
    yield from aligned([headings, *leading, *([] if is_folded else others)], width)
    if is_folded:
        yield f"... and {len(others)} more with nothing to compare with (-v lists all)"


def render(view: View, width: int, verbose: bool = False) -> list[str]:
    lines = [*_table(view, width, verbose), "", *_machines(view, width)]
    for name, run in view.runs.items():
        said = [*table.remarks(run, 3), *run.notes]
        said += [f"{test} failed" for test in run.failed_tests]
        said += [f"error: {problem}" for problem in run.problems]
        for group in groups(run.results) if not view.own_results else ():
            lines += ["", wrapped(group.title(), width), *aligned(group.table(), width)]
        lines += ["", wrapped(f"{name}: {table.conclusion(run)}", width)]
        lines += [indent(wrapped(text, width - 2), "  ") for text in said if text]
    return log_lines(lines)
