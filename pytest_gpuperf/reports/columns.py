"""The figures of results that decide nothing, as plain cells."""

from collections.abc import Iterator, Mapping, Sequence

from ..causes import profiles
from ..model import KERNEL_FIGURES, Key, Result
from ..units import amount, count, percent, seconds, size, three_digits
from .table import Table


def rates(result: Result) -> dict[str, float]:
    """By unit, at the median over all the processes."""
    if (first := result.measurement) is None or first.metric:
        return {}
    found = {f"{first.unit}/s": first.items_per_s, "GFLOP/s": first.gflops, "GB/s": first.gbps}
    return {unit: rate * first.typical / result.typical for unit, rate in found.items() if rate}


def _rate(rate: float) -> str:
    return f"{float(f'{rate:.3g}'):,.0f}" if rate >= 1000 else three_digits(rate)


def details(result: Result) -> dict[str, str]:
    """By heading, those that it has."""
    if result.verdict == "failed" or (first := result.measurement) is None:
        return {}
    if not result.is_timer:
        kernel = KERNEL_FIGURES if first.compiler else {}
        known = ((name, first.figures.get(name), unit) for name, unit in kernel.items())
        return {name.removesuffix(" memory"): amount(n, unit) for name, n, unit in known if n}
    tail = {"p95": first.p95_s, "p99": first.p99_s, "p99.9": first.p999_s}
    cells = {name: seconds(taken) for name, taken in tail.items() if taken} | {
        "rate": ", ".join(f"{_rate(rate)} {unit}" for unit, rate in rates(result).items()),
        "of peak": percent(first.share_of_peak) if first.share_of_peak else "",
        # Where a median decided, `now` is that median.
        "median": result.text(result.typical) if result.statistic != "median" else "",
        "memory": size(first.peak_memory_bytes) if first.peak_memory_bytes else "",
        "counters": ", ".join(f"{name} {value:.4g}" for name, value in first.figures.items()),
    }
    if not first.is_reported:
        cells["spread"] = percent(first.spread) if first.spread >= 0.001 else "0%"
        cells["first call"] = seconds(first.first_call_s)
        cells["host time"] = seconds(first.host_median_s) if first.clock == "device" else ""
    return {title: text for title, text in cells.items() if text}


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


def what_another_compiler_changed(
    results: Sequence[Result], names: Mapping[Key, str]
) -> Iterator[Table]:
    found = {names[result.key]: result.recompiled for result in results if result.recompiled}
    versions = "; ".join(sorted({each.versions for each in found.values()}))
    rows = [[name, ", ".join(each.changes)] for name, each in found.items() if each.changes]
    title = f"another compiler ({versions}): {len(rows)} of {count(len(found), 'kernel')} changed"
    if found:
        yield Table("Kernels", title, [["kernel", "what changed"], *(rows or [["all", "nothing"]])])
