"""Variants of one job: who wins, and by how much."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import geometric_mean

from ..model import Result
from ..units import seconds
from .text import in_natural_order


@dataclass(frozen=True)
class Group:
    name: str
    reference: str
    # case -> variant -> median latency
    medians_s: dict[str, dict[str, float]]

    def winner(self, case: str) -> str:
        return min(self.medians_s[case], key=self.medians_s[case].__getitem__)

    def speedup(self, case: str, variant: str | None = None) -> float | None:
        """Over the reference: of `variant`, or else of the best of the others."""
        timed = self.medians_s[case]
        rivals = [s for n, s in timed.items() if n != self.reference and variant in (n, None)]
        return timed[self.reference] / min(rivals) if rivals and self.reference in timed else None

    def mean_speedup(self, variant: str | None = None) -> float | None:
        found = [ratio for case in self.medians_s if (ratio := self.speedup(case, variant))]
        return geometric_mean(found) if found else None

    def title(self) -> str:
        if not self.reference:
            return f"{self.name}: from fastest to slowest"
        leader, wins = Counter(map(self.winner, self.medians_s)).most_common(1)[0]
        score = f"{leader} wins {wins} of {len(self.medians_s)}"
        return f"{self.name}: speed-up over {self.reference}; {score}"

    def rows(self) -> list[list[str]]:
        """Headings, a row to each case, and the geometric means."""
        if not self.reference:
            return _ranking(self.medians_s[""])
        rivals = {name for case in self.medians_s.values() for name in case} - {self.reference}
        names: list[str | None] = [*sorted(rivals, key=in_natural_order)]
        if len(names) > 1:
            names.append(None)  # the best of them, case by case
        cases = (
            [case or "-", *(_factor(self.speedup(case, name)) for name in names), self.winner(case)]
            for case in sorted(self.medians_s, key=in_natural_order)
        )
        means = ["geometric mean", *(_factor(self.mean_speedup(name)) for name in names), ""]
        return [["case", *(name or "best" for name in names), "winner"], *cases, means]


def _factor(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else "-"


def _ranking(medians_s: dict[str, float]) -> list[list[str]]:
    ranked = sorted(medians_s.items(), key=lambda item: item[1])
    rows = ([name, seconds(s), _factor(s / ranked[0][1])] for name, s in ranked)
    return [["test", "median", "time"], *rows]


def groups(results: Iterable[Result]) -> list[Group]:
    """A wrong result wins nothing, so failed tests are left out; so are groups of one."""
    found: dict[tuple[str, str], dict[str, dict[str, Result]]] = defaultdict(dict)
    for result in results:
        if (variant := result.variant) and result.verdict != "failed":
            cases = found[variant.group, variant.reference]
            cases.setdefault(variant.case, {})[variant.name] = result
    return [
        Group(name, reference, {case: _on_one_clock(timed) for case, timed in cases.items()})
        for (name, reference), cases in sorted(found.items())
        if any(len(timed) > 1 for timed in cases.values())
    ]


def _on_one_clock(rivals: dict[str, Result]) -> dict[str, float]:
    entries = {name: result.measured for name, result in rivals.items() if result.measured}
    return {
        name: entries[name].beside(*entries.values()).typical if name in entries else result.typical
        for name, result in rivals.items()
    }
