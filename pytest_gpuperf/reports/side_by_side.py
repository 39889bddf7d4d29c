"""Several runs, each judged against the same baseline, as one table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from textwrap import indent

from ..model import Key, Result, Run
from . import table
from .layout import aligned, tabled, wrapped
from .rows import Row, needs_factors
from .summary import Summary, origin
from .text import log_lines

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


@dataclass
class Line:
    """One timer or figure in every source."""

    cells: list[Row | None]
    # The baseline's own result.
    own: Result | None = None

    @property
    def start(self) -> tuple[str, str]:
        """The baseline's figure, after what it is of."""
        for row in filter(None, self.cells):
            if row.found and not (row.found.is_budget and self.own):
                return _start(row)
        if self.own is None or self.own.verdict == "failed":
            return "", ""
        return "median" * self.own.is_timer, self.own.text(self.own.typical)

    def other_start(self, row: Row) -> str:
        """The figure that a cell's delta starts from, if the line shows another."""
        is_other = row.found and _start(row) != self.start
        return f"from {' '.join(_start(row)).lstrip()}" if is_other else ""


def _start(row: Row) -> tuple[str, str]:
    return row.metric or row.result.statistic or "", row.cells["baseline"]


@dataclass(frozen=True)
class View:
    baseline: str
    runs: dict[str, Run]
    # The baseline's own, if it is a file that was read whole.
    own: Run = field(default_factory=lambda: Run(results=[]))
    own_notes: Sequence[str] = ()

    @property
    def own_results(self) -> list[Result]:
        return self.own.results

    @cached_property
    def counterparts(self) -> Counterparts:
        return Counterparts(self.own_results)

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        as_factors = any(needs_factors(run.results) for run in self.runs.values())
        return {n: Summary(run, as_factors, self.counterparts.of) for n, run in self.runs.items()}

    def lines(self) -> dict[Key, Line]:
        """Worst first. Back ends share a line, unless a run or the baseline has several."""
        columns = [summary.rows for summary in self.summaries.values()]
        counts = [Counter(row.result.key[:2] for row in rows) for rows in columns]
        placed = [(row, column) for column, rows in enumerate(columns) for row in rows]
        own_keys = {result.key[:2]: result for result in self.own_results}
        lines: dict[Key, Line] = {}
        for row, column in sorted(placed, key=lambda pair: table.severity(pair[0].result)):
            key = row.result.key
            old = self.counterparts.of(row.result) or own_keys.get(key[:2])
            if all(seen[key[:2]] <= 1 for seen in counts):
                has_choice = len(self.counterparts.by_backend(row.result)) > 1
                key = key._replace(backend=old.backend if old and has_choice else "")
            lines.setdefault(key, Line([None] * len(columns), old)).cells[column] = row
        shown = {line.own.key for line in lines.values() if line.own}
        alone = (result for result in self.own_results if result.key not in shown)
        return lines | {result.key: Line([None] * len(columns), result) for result in alone}

    def machines(self) -> list[list[str]]:
        """Headings, then rows for the hardware, the commit, the date and the software."""
        runs = list(self.runs.values())
        hardware = [runs[0].baseline_hardware, *(run.hardware for run in runs)]
        made = [origin(run) for run in (self.own, *runs)]
        rows = [["", self.baseline, *self.runs], ["hardware", *(str(h or "-") for h in hardware)]]
        rows += [[n, *(m[n] or "-" for m in made)] for n in made[0] if any(m[n] for m in made)]
        software = [runs[0].baseline_environment, *(run.environment for run in runs)]
        for name in sorted({name for environment in software for name in environment}):
            rows.append([name, *(_version(name, software[0], found) for found in software)])
        return rows


def _version(name: str, before: dict[str, str], now: dict[str, str]) -> str:
    if name in now:
        return f"{now[name]} (added)" if before and name not in before else now[name]
    return "-" if not now else "removed" if name in before else "absent"


def _cells(row: Row | None, line: Line) -> list[str]:
    if row is None:
        return ["-", ""]
    cells, verdict, start = row.cells, row.result.verdict, line.other_start(row)
    said = [
        cells["delta"],
        f"({cells['interval']})" if cells["interval"] and verdict != "pass" else "",
        "" if verdict == "reference" or (verdict == "pass" and not row.why) else verdict,
        start and f"({start})",
    ]
    return [cells["now"] or "-", " ".join(filter(None, said))]


def _machines(view: View, width: int) -> Iterator[str]:
    """Each source's hardware, and how its software differs from the baseline's."""
    (_, *sources), (_, *hardware), *facts = view.machines()
    for column, source in enumerate(sources):
        changes = (
            f"{name} {now}" if before == "absent" else f"{name} {before} -> {now}"
            for name, before, now in ((name, values[0], values[column]) for name, *values in facts)
            if name not in ("commit", "date") and before != now and "-" not in (before, now)
        )
        yield wrapped("; ".join([f"{source}: {hardware[column]}", *changes]), width)


def _table(view: View, width: int, verbose: bool) -> Iterator[str]:
    lines, leading, others = view.lines(), list[list[str]](), list[list[str]]()
    names = table.short_names(lines)
    for key, line in lines.items():
        has_news = any(row and (row.found or row.result.fails) for row in line.cells)
        cells = (text for row in line.cells for text in _cells(row, line))
        start = " ".join(line.start).strip() or "-"
        (leading if has_news else others).append([names[key], start, *cells])
    is_folded = bool(leading) and len(others) > _WITHOUT_A_DELTA and not verbose
    headings = ["test", view.baseline, *(text for name in view.runs for text in (name, ""))]
    yield from aligned([headings, *leading, *([] if is_folded else others)], width)
    if is_folded:
        yield f"... and {len(others)} more with nothing to compare with (-v lists all)"


def render(view: View, width: int, verbose: bool = False) -> list[str]:
    lines = [*_table(view, width, verbose), "", *_machines(view, width)]
    for name, summary in view.summaries.items():
        about = defaultdict(list)
        for row in summary.rows:
            for why in row.why:
                about[why].append(summary.names[row.result.key])
        said = [f"{table.some(of, 3)}: {text}" for text, of in (about | summary.remarks).items()]
        said += [*summary.notes, *(f"error: {problem}" for problem in summary.problems)]
        for each in summary.tables if not view.own_results else ():
            lines += ["", wrapped(each.title, width), *tabled(each.shortened(None)[0], width)]
        lines += ["", wrapped(f"{name}: {summary.conclusion}", width)]
        lines += [indent(wrapped(text, width - 2), "  ") for text in said]
    return log_lines(lines)
