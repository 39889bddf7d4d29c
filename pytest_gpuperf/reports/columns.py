"""The columns of a table of results, as plain cells."""

from collections.abc import Callable, Sequence

from ..causes import profiles
from ..model import KERNEL_FIGURES, Measurement, Result
from ..units import amount, percent, seconds, size, three_digits

# From this ratio on, percentages stop being readable.
_FACTOR = 10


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
    if result.ratio_interval is None:
        return ""
    ends = (
        _factor(end) if as_factors else f"{100 * (end - 1):+z.1f}" for end in result.ratio_interval
    )
    return " to ".join(ends)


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


def _measured(cell: Callable[[Measurement], str]) -> Callable[[Result], str]:
    return lambda result: cell(result.measurement) if result.measurement and result.is_timer else ""


def _spread(found: Measurement) -> str:
    return "" if found.is_reported else percent(found.spread) if found.spread >= 0.001 else "0%"


def _of_a_kernel(name: str) -> Callable[[Result], str]:
    def cell(result: Result) -> str:
        first = result.measurement
        value = first.figures.get(name) if first and first.compiler else None
        return amount(value, KERNEL_FIGURES[name]) if value else ""

    return cell


def _counters(found: Measurement) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in found.figures.items())


DETAILS: dict[str, Callable[[Result], str]] = {
    **{name.removesuffix(" memory"): _of_a_kernel(name) for name in KERNEL_FIGURES},
    "rate": lambda r: ", ".join(f"{_rate(rate)} {unit}" for unit, rate in rates(r).items()),
    "of peak": _measured(lambda m: percent(m.share_of_peak) if m.share_of_peak else ""),
    # Where a median decided, `now` is that median.
    "median": lambda r: "" if r.statistic in ("median", None) else r.text(r.typical),
    "spread": _measured(_spread),
    "first call": _measured(lambda m: "" if m.is_reported else seconds(m.first_call_s)),
    "p95": _measured(lambda m: seconds(m.p95_s) if m.p95_s else ""),
    "p99": _measured(lambda m: seconds(m.p99_s) if m.p99_s else ""),
    "p99.9": _measured(lambda m: seconds(m.p999_s) if m.p999_s else ""),
    "host time": _measured(
        lambda m: seconds(m.host_median_s) if m.clock == "device" and not m.is_reported else ""
    ),
    "memory": _measured(lambda m: size(m.peak_memory_bytes) if m.peak_memory_bytes else ""),
    "counters": _measured(_counters),
}


def details(results: Sequence[Result]) -> dict[str, list[str]]:
    return {heading: list(map(cell, results)) for heading, cell in DETAILS.items()}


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
        [
            name,
            f"x{part.count}" if part.count else "",
            seconds(part.seconds),
            f"{part.seconds / whole_s:.0%}",
        ]
        for name, part in parts[:most]
        if part.seconds >= whole_s / 100
    ]
