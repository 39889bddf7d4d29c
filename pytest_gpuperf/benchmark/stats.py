"""`benchmark.stats`, with the members that pytest-benchmark gives it."""

import statistics
from typing import Any

import numpy as np

_FIELDS = (
    *("min", "max", "mean", "stddev", "rounds", "median", "iqr", "q1", "q3", "iqr_outliers"),
    *("stddev_outliers", "outliers", "ld15iqr", "hd15iqr", "ops", "total"),
)
_ABOUT = ("group", "name", "fullname", "params", "param", "extra_info")


class Stats:
    """Of the seconds that one call took in each round."""

    fields = _FIELDS

    def __init__(self) -> None:
        self.data: list[float] = []
        self._figures: dict[str, Any] = {}

    def __bool__(self) -> bool:
        return bool(self.data)

    def update(self, duration: float) -> None:
        self.data.append(duration)

    def __getattr__(self, name: str) -> Any:
        if name not in (*_FIELDS, "sorted_data"):
            raise AttributeError(f"the statistics have no {name!r}")
        if self._figures.get("rounds") != len(self.data):
            self._figures = _figures_of(sorted(self.data))
        return self._figures[name]

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def as_dict(self) -> dict[str, Any]:
        return {name: self[name] for name in _FIELDS}


def _figures_of(ordered: list[float]) -> dict[str, Any]:
    rounds, total = len(ordered), sum(ordered)
    mean = min(max(total / rounds, ordered[0]), ordered[-1])  # rounding can push it outside
    stddev = statistics.stdev(ordered) if rounds > 1 else 0
    q1, q3 = map(float, np.quantile(ordered, [0.25, 0.75], method="hazen"))
    fenced = [s for s in ordered if q1 - 1.5 * (q3 - q1) <= s <= q3 + 1.5 * (q3 - q1)]
    beyond_stddev = sum(abs(s - mean) > stddev for s in ordered)
    return {
        **{"min": ordered[0], "max": ordered[-1], "median": statistics.median(ordered)},
        **{"mean": mean, "stddev": stddev, "rounds": rounds, "total": total},
        **{"q1": q1, "q3": q3, "iqr": q3 - q1, "ld15iqr": fenced[0], "hd15iqr": fenced[-1]},
        **{"iqr_outliers": rounds - len(fenced), "stddev_outliers": beyond_stddev},
        "outliers": f"{beyond_stddev};{rounds - len(fenced)}",
        "ops": rounds / total if total else 0,
        "sorted_data": ordered,
    }


class Metadata:
    """Read as `stats["mean"]`, `stats.stats.mean` or `stats.mean`, and likewise for its test."""

    def __init__(self, fixture: Any, iterations: int, options: dict[str, Any]) -> None:
        self.fixture, self.iterations, self.options = fixture, iterations, options
        self.stats, self.cprofile_stats = Stats(), None

    def __bool__(self) -> bool:
        return bool(self.stats)

    def update(self, duration: float) -> None:
        self.stats.update(duration / self.iterations)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.fixture if name in (*_ABOUT, "has_error") else self.stats, name)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def get(self, name: str, default: object = None) -> Any:
        return getattr(self, name, default)

    def as_dict(
        self,
        include_data: bool = True,
        flat: bool = False,
        stats: bool = True,
        cprofile: Any = None,
    ) -> dict[str, Any]:
        """The figures are always at the top too."""
        options = {name: getattr(v, "__name__", v) for name, v in self.options.items()}
        found = {name: self[name] for name in _ABOUT} | {"options": options}
        figures = self.stats.as_dict() | {"iterations": self.iterations}
        figures |= {"data": self.data, "sorted_data": self.sorted_data} if include_data else {}
        return found | (figures | ({} if flat else {"stats": figures}) if stats else {})
