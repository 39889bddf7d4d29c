"""Several runs, each judged against the same baseline, as one table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..model import Key, Result, Run, changed_software
from . import table, terminal
from .layout import aligned, wrapped
from .rows import Row
from .summary import Summary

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

    @cached_property
    def counterparts(self) -> Counterparts:
        return Counterparts(self.own.results)

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        return {name: Summary(run, self.counterparts.of) for name, run in self.runs.items()}

    def lines(self) -> dict[Key, Line]:
        """Worst first. Back ends share a line, unless a run or the baseline has several."""
        columns = [summary.rows for summary in self.summaries.values()]
        counts = [Counter(row.result.key[:2] for row in rows) for rows in columns]
        placed = [(row, column) for column, rows in enumerate(columns) for row in rows]
        own_keys = {result.key[:2]: result for result in self.own.results}
        lines: dict[Key, Line] = {}
        for row, column in sorted(placed, key=lambda pair: table.severity(pair[0].result)):
            key = row.result.key
            old = self.counterparts.of(row.result) or own_keys.get(key[:2])
            if all(seen[key[:2]] <= 1 for seen in counts):
                has_choice = len(self.counterparts.by_backend(row.result)) > 1
                key = key._replace(backend=old.backend if old and has_choice else "")
            lines.setdefault(key, Line([None] * len(columns), old)).cells[column] = row
        shown = {line.own.key for line in lines.values() if line.own}
        alone = (result for result in self.own.results if result.key not in shown)
        return lines | {result.key: Line([None] * len(columns), result) for result in alone}


def _cells(row: Row | None, line: Line) -> list[str]:
    if row is None:
        return ["-", ""]
    cells, verdict, start = row.cells, row.result.verdict, line.other_start(row)
    said = [
        cells["delta"],
        f"({cells['interval']})" if cells["interval"] and verdict != "pass" else "",
        "" if verdict == "reference" or (verdict == "pass" and not row.why) else cells["verdict"],
        start and f"({start})",
    ]
    return [cells["now"] or "-", " ".join(filter(None, said))]


def _table(view: View, width: int, verbose: bool) -> Iterator[str]:
    lines = view.lines()
    names = table.short_names(lines)
    news = [k for k in lines if any(r and (r.found or r.result.fails) for r in lines[k].cells)]
    hidden = len(lines) - len(news)
    is_folded = news and hidden > _WITHOUT_A_DELTA and not verbose
    shown = news if is_folded else list(dict.fromkeys([*news, *lines]))
    rows = [["test", view.baseline, *(text for name in view.runs for text in (name, ""))]]
    for key in shown:
        cells = (text for row in lines[key].cells for text in _cells(row, lines[key]))
        rows.append([names[key], " ".join(lines[key].start).strip() or "-", *cells])
    headings, *texts = aligned(rows, width)
    yield headings
    for key, text in zip(shown, texts, strict=True):
        yield text
        for name, row in zip(view.runs, lines[key].cells, strict=True):
            yield from (wrapped(f"    {name}: {why}", width, 6) for why in (row.why if row else ()))
    if is_folded:
        yield f"... and {hidden} more with nothing to compare with (-v lists all)"


def _machine(run: Run) -> str:
    """Its hardware, and how its software differs from the baseline's, if both are known."""
    before, now = run.baseline_environment, run.environment
    absent = dict.fromkeys(before | now, "absent") if before and now else {}
    return "; ".join([str(run.hardware), *changed_software(absent | before, absent | now)])


def render(view: View, width: int, verbose: bool = False) -> list[str]:
    hardware = next(iter(view.runs.values())).baseline_hardware or "-"
    sections = [_table(view, width, verbose), [wrapped(f"{view.baseline}: {hardware}", width)]]
    for name, summary in view.summaries.items():
        machine = wrapped(f"{name}: {_machine(view.runs[name])}", width)
        sections += () if view.own.results else terminal.tables(summary, width, verbose=True)
        remarks = terminal.remarks(summary, width, verbose)
        sections.append([machine, *remarks, *terminal.ending(summary, width)])
    return terminal.joined(sections)
