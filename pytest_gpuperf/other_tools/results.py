"""Another tool's report as a `Run`."""

from statistics import median

from ..model import DEFAULT_TIMER, VALUE, Clock, Entry, Hardware, Metric, Result, Run, Statistic
from .report import Benchmark, Report

SHORTEST_S = 1e-12


def clock_of(benchmark: Benchmark) -> Clock:
    return "device" if benchmark.gpu else "host"


def times_of(benchmark: Benchmark) -> dict[Statistic, float]:
    fastest_s = min(benchmark.seconds) if benchmark.fastest_s is None else benchmark.fastest_s
    return {"min": max(fastest_s, SHORTEST_S), "median": max(median(benchmark.seconds), SHORTEST_S)}


def run_of(report: Report) -> Run:
    skipped = [found for found in report.benchmarks if found.skipped]
    return Run(
        commit=report.commit,
        time=report.time,
        hardware=report.hardware,
        environment=report.environment,
        results=[_result(found, report) for found in report.benchmarks if not found.skipped],
        notes=[f"warning: {found.name} was skipped: {found.skipped}" for found in skipped],
    )


def _result(benchmark: Benchmark, report: Report) -> Result:
    clock = clock_of(benchmark)
    hardware = Hardware(benchmark.gpu) if benchmark.gpu else report.hardware
    if benchmark.error:
        return Result(
            id=benchmark.name,
            timer=DEFAULT_TIMER,
            backend="host",
            verdict="failed",
            reason=benchmark.error,
            is_final=True,
            clock=clock,
            median_s=None,
            now_s=None,
            hardware=hardware,
        )
    rate = benchmark.tokens_per_s
    times = {} if rate else times_of(benchmark)
    if len(benchmark.seconds) == 1 and benchmark.fastest_s is None:
        del times["min"]  # its one figure is an average
    entry = Entry(
        id=benchmark.name,
        timer=DEFAULT_TIMER,
        backend="host",
        method="reported",
        cache="warm",
        clock=clock,
        job=benchmark.job,
        seconds={} if rate else {clock: {n: [s] for n, s in times.items()}},
        values={VALUE: [rate]} if rate else {},
        metric=Metric(VALUE, "rate", "figure", "token/s", "higher") if rate else None,
    )
    return Result.of_entry(entry, hardware)
