"""Variants of one job: who wins, and by how much."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import geometric_mean, median
from typing import NamedTuple

from ..model import Result
from ..units import amount, seconds
from .table import Table, tabular
from .text import in_natural_order

# A mean over forward and backward passes would describe neither.
PASS = re.compile(
    r"(?<![a-z])(?:forward|backward|[fb]wd?|[fb]prop|[dw]grad|full|both)(?![a-z])(?:=\w+)?", re.I
)


class Timed(NamedTuple):
    seconds: float
    peak_bytes: float | None
    # Over the reference. It has an interval if the two took turns.
    factor: float | None = None
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Group:
    name: str
    # Such as `backward`, if its cases name one.
    passes: str
    reference: str
    # By case, and then by variant.
    cases: dict[str, dict[str, Timed]]

    def winner(self, case: str) -> str | None:
        """Only one whose interval lies above all the others'."""
        timed = self.cases[case]
        ends = {name: each.interval for name, each in timed.items() if each.interval}
        if len(ends) < max(len(timed), 2):
            return None
        first, *others = sorted(ends, key=ends.__getitem__, reverse=True)
        return first if all(ends[first][0] > ends[other][1] for other in others) else None

    def title(self) -> str:
        name = f"{self.name} ({self.passes})" if self.passes else self.name
        if not self.reference:
            return f"{name}: from fastest to slowest"
        leaders = Counter(filter(None, map(self.winner, self.cases))).most_common(2)
        score = "no clear winner"
        if leaders and leaders[0][1] > sum(wins for _, wins in leaders[1:]):
            score = f"{leaders[0][0]} wins {leaders[0][1]} of {len(self.cases)}"
        elif not any(each.interval for timed in self.cases.values() for each in timed.values()):
            score = "they took no turns, so none is named the winner"
        return f"{name}: speed-up over {self.reference}; {score}"

    def rows(self) -> Iterator[list[str]]:
        """One for each variant of each case, from the fastest."""
        for case in sorted(self.cases, key=in_natural_order):
            for name, timed in sorted(self.cases[case].items(), key=lambda item: item[1].seconds):
                peak = "" if timed.peak_bytes is None else amount(timed.peak_bytes, "B")
                factor = f"{timed.factor:.2f}x" if timed.factor else "-"
                ends = " to ".join(f"{end:.2f}" for end in timed.interval or ())
                ends = "" if name == self.reference else ends
                yield [case, name, seconds(timed.seconds), peak, factor, ends]

    def means(self) -> list[list[str]]:
        """Rows for each variant and, of several, for the best of them case by case."""
        cases = [
            {n: each.factor for n, each in timed.items() if each.factor and n != self.reference}
            for timed in self.cases.values()
        ]
        names = sorted({name for case in cases for name in case}, key=in_natural_order)
        factors = [(name, [case[name] for case in cases if name in case]) for name in names]
        if len(names) > 1:
            factors.append(("the best", [max(case.values()) for case in cases if case]))
        rows = []
        for name, each in factors if self.reference else ():
            share = f"{len(each)} of {len(cases)} cases" if len(each) < len(cases) else ""
            rows.append(["geometric mean", name, "", "", f"{geometric_mean(each):.2f}x", share])
        return rows

    def table(self) -> Table:
        factor, means = "speed-up" if self.reference else "of the fastest", self.means()
        titles = ["case", "variant", "time", "peak memory", factor, "interval"]
        cells = [dict(zip(titles, row, strict=True)) for row in (*self.rows(), *means)]
        return Table("Variants", self.title(), tabular(cells, blank=""), len(means))


def groups(results: Iterable[Result]) -> list[Group]:
    """A wrong result wins nothing, so failed tests are left out; so are groups of one."""
    found: dict[tuple[str, str, str], dict[str, dict[str, Result]]] = defaultdict(dict)
    for result in results:
        if (variant := result.variant) and result.verdict != "failed":
            passes = "+".join(dict.fromkeys(PASS.findall(variant.case)))
            cases = found[variant.group, passes, variant.reference]
            cases.setdefault(variant.case, {})[variant.name] = result
    return [
        Group(name, passes, reference, {c: _timed(each, reference) for c, each in cases.items()})
        for (name, passes, reference), cases in sorted(found.items())
        if any(len(rivals) > 1 for rivals in cases.values())
    ]


def _timed(rivals: dict[str, Result], reference: str) -> dict[str, Timed]:
    """Times that were taken in turns stand before those of single processes."""
    entries = {name: result.measured for name, result in rivals.items() if result.measured}
    alone = {name: result.typical for name, result in rivals.items()}
    alone |= {name: entry.beside(*entries.values()).typical for name, entry in entries.items()}
    peaks = {name: max(entry.of("memory"), default=None) for name, entry in entries.items()}
    if not reference:  # they are ranked, each with its time over the fastest's
        return {n: Timed(s, peaks.get(n), s / min(alone.values())) for n, s in alone.items()}
    base_s = alone.get(reference)
    timed = {n: Timed(s, peaks.get(n), base_s and base_s / s) for n, s in alone.items()}
    turns = {n: r.variant.speed_up for n, r in rivals.items() if r.variant and r.variant.speed_up}
    for name, each in turns.items():
        base_s = median(other.reference_s for other in turns.values())
        timed[reference] = Timed(base_s, each.reference_peak_bytes, 1.0, (1.0, 1.0))
        timed[name] = Timed(base_s / each.factor, each.peak_bytes, each.factor, each.interval)
    return timed
