"""The figures of a result that decide nothing, as plain cells."""

from collections.abc import Iterator, Sequence

from ..causes import profiles
from ..model import KERNEL_FIGURES, Measurement, Result
from ..units import amount, percent, seconds, size, three_digits
from .table import Table

_DETAILS = (
    *("registers", "shared", "local", "spills", "rate", "of peak", "median", "spread"),
    *("first call", "p95", "p99", "p99.9", "host time", "memory", "counters"),
)


def filled(cells: Sequence[dict[str, str]]) -> dict[str, list[str]]:
    """From rows to columns, each with its heading. Those that are empty are left out."""
    return {
        title: [title, *(row[title] or "-" for row in cells)]
        for title in next(iter(cells), ())
        if any(row[title] for row in cells)
    }


def rates(result: Result) -> dict[str, float]:
    """By unit, at the median over all the processes."""
    if (first := result.measurement) is None or first.metric:
        return {}
    scale = first.typical / result.typical
    found = {f"{first.unit}/s": first.items_per_s, "GFLOP/s": first.gflops, "GB/s": first.gbps}
    return {unit: rate * scale for unit, rate in found.items() if rate}


def _rate(rate: float) -> str:
    return f"{float(f'{rate:.3g}'):,.0f}" if rate >= 1000 else three_digits(rate)


def details(result: Result) -> dict[str, str]:
    cells = dict.fromkeys(_DETAILS, "")
    if result.verdict == "failed":
        return cells
    cells["rate"] = ", ".join(f"{_rate(rate)} {unit}" for unit, rate in rates(result).items())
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


def where_the_time_goes(name: str, result: Result) -> Iterator[Table]:
    if result.profile is None:
        return
    totals = ", ".join(
        f"{what} {size(number) if what.startswith('bytes') else number}"
        for what, number in result.profile.totals.items()
    )
    parts = profiles.longest(result.profile, result.typical)
    # Kernels can overlap, and a profiler slows what it watches.
    whole_s = max(result.typical, sum(part.seconds for _, part in parts))
    rows = [
        [part, f"x{p.count}" if p.count else "", seconds(p.seconds), f"{p.seconds / whole_s:.0%}"]
        for part, p in parts
        if p.seconds >= whole_s / 100
    ]
    if rows:
        title = f"{name}: {totals or 'where the time goes'}"
        yield Table("Profiles", title, [["part", "count", "time", "share"], *rows])
