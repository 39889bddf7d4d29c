"""Variants of one job: who wins, and by how much."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import geometric_mean

from ..model import Result
from .text import in_natural_order


@dataclass(frozen=True)
class Group:
    name: str
    reference: str
    # case -> variant -> median latency
    seconds: dict[str, dict[str, float]]

    @property
    def variants(self) -> list[str]:
        names = {name for case in self.seconds.values() for name in case}
        return sorted(names - {self.reference}, key=in_natural_order)

    def winner(self, case: str) -> str:
        return min(self.seconds[case], key=self.seconds[case].__getitem__)

    def wins(self) -> Counter[str]:
        return Counter(map(self.winner, self.seconds))

    def speedup(self, case: str, variant: str | None = None) -> float | None:
        """Over the reference: of `variant`, or else of the best of the others."""
        timed = self.seconds[case]
        rivals = [
            s for name, s in timed.items() if name != self.reference and variant in (name, None)
        ]
        return timed[self.reference] / min(rivals) if rivals and self.reference in timed else None

    def mean_speedup(self, variant: str | None = None) -> float | None:
        found = [ratio for case in self.seconds if (ratio := self.speedup(case, variant))]
        return geometric_mean(found) if found else None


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
