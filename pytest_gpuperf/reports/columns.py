"""The columns of a table of results, as plain cells."""

from collections.abc import Sequence

from ..causes import profiles
from ..model import KERNEL_FIGURES, Measurement, Result
from ..units import amount, percent, seconds, size, three_digits

# From this ratio on, percentages stop being readable.
_FACTOR = 10
_DETAILS = (
    *("registers", "shared", "local", "spills", "rate", "of peak", "median", "spread"),
    *("first call", "p95", "p99", "p99.9", "host time", "memory", "counters"),
)


def judged(results: Sequence[Result]) -> dict[str, list[str]]:
    """The figures of the verdicts, by heading. A cell with nothing to say is empty."""
    as_factors = needs_factors(results)
    return {
        "baseline": [r.text(r.baseline_value) for r in results],
        "now": [r.text(r.value) for r in results],
        "delta": [delta(r, as_factors) for r in results],
        "interval": [interval(r, as_factors) for r in results],
        "limit": list(map(limit, results)),
        "by": [result.judged_by or "" for result in results],
        "error": [f"{r.error:.0e}" if r.error else "0" if r.error == 0 else "" for r in results],
        "verdict": list(map(outcome, results)),
    }


def headed(title: str, cells: Sequence[str]) -> list[str]:
    return [title, *(cell or "-" for cell in cells)]


def needs_factors(results: Sequence[Result]) -> bool:
    """One notation serves a whole column."""
    return any(result.ratio and result.ratio >= _FACTOR for result in results)


def _factor(ratio: float) -> str:
    return f"{three_digits(ratio)}x"


def delta(result: Result, as_factor: bool = False) -> str:
    if result.baseline_value is None:
        return ""
    if result.ratio is None:  # one side is zero or negative
        difference = result.value - result.baseline_value
        return f"{'-' if difference < 0 else '+'}{result.text(abs(difference))}"
    return _factor(result.ratio) if as_factor else f"{result.ratio - 1:+z.1%}"


def interval(result: Result, as_factors: bool) -> str:
    ends = result.ratio_interval or ()
    return " to ".join(_factor(end) if as_factors else f"{100 * (end - 1):+z.1f}" for end in ends)


def limit(result: Result) -> str:
    return result.shown.limit_text if result.shown else ""


def outcome(result: Result) -> str:
    return f"{result.verdict} (allowed)" if result.allowed else result.verdict


def rates(result: Result) -> dict[str, float]:
    """By unit, at the median over all the processes."""
    if (first := result.measurement) is None or first.metric:
        return {}
    scale = first.typical / result.typical
    found = {f"{first.unit}/s": first.items_per_s, "GFLOP/s": first.gflops, "GB/s": first.gbps}
    return {unit: rate * scale for unit, rate in found.items() if rate}


def _rate(rate: float) -> str:
    return f"{float(f'{rate:.3g}'):,.0f}" if rate >= 1000 else three_digits(rate)


def details(results: Sequence[Result]) -> dict[str, list[str]]:
    """The figures that decide nothing, by heading."""
    each = list(map(_details_of, results))
    return {title: [cells.get(title, "") for cells in each] for title in _DETAILS}


def _details_of(result: Result) -> dict[str, str]:
    cells = {"rate": ", ".join(f"{_rate(rate)} {unit}" for unit, rate in rates(result).items())}
    if result.statistic not in ("median", None):  # where a median decided, `now` is that median
        cells["median"] = result.text(result.typical)
    if (first := result.measurement) is None:
        return cells
    for name, unit in KERNEL_FIGURES.items() if first.compiler else ():
        if value := first.figures.get(name):
            cells[name.removesuffix(" memory")] = amount(value, unit)
    return cells | _of_a_timer(first) if result.is_timer else cells


def _of_a_timer(found: Measurement) -> dict[str, str]:
    tail = {"p95": found.p95_s, "p99": found.p99_s, "p99.9": found.p999_s}
    cells = {name: seconds(taken) for name, taken in tail.items() if taken}
    cells["of peak"] = percent(found.share_of_peak) if found.share_of_peak else ""
    cells["memory"] = size(found.peak_memory_bytes) if found.peak_memory_bytes else ""
    cells["counters"] = ", ".join(f"{name} {value:.4g}" for name, value in found.figures.items())
    if not found.is_reported:
        cells["spread"] = percent(found.spread) if found.spread >= 0.001 else "0%"
        cells["first call"] = seconds(found.first_call_s)
        cells["host time"] = seconds(found.host_median_s) if found.clock == "device" else ""
    return cells


def where_the_time_goes(result: Result, most: int) -> tuple[str, list[list[str]]]:
    """A line of totals, and a row for each of the longest parts: its name, count, time, share."""
    if result.profile is None:
        return "", []
    totals = ", ".join(
        f"{name} {size(number) if name.startswith('bytes') else number}"
        for name, number in result.profile.totals.items()
    )
    parts = profiles.longest(result.profile, result.typical)
    # Kernels can overlap, and a profiler slows what it watches.
    whole_s = max(result.typical, sum(part.seconds for _, part in parts))
    return totals, [
        [name, f"x{p.count}" if p.count else "", seconds(p.seconds), f"{p.seconds / whole_s:.0%}"]
        for name, p in parts[:most]
        if p.seconds >= whole_s / 100
    ]
