"""Another tool's report as a `Run`."""

import math

from ..model import DEFAULT_TIMER, SHORTEST_S, VALUE, Entry, Hardware, Metric, Result, Run, Times
from .report import Benchmark, Report, skipped_notes


def run_of(report: Report) -> Run:
    return Run(
        commit=report.commit,
        time=report.time,
        hardware=report.hardware,
        environment=report.environment,
        results=[_result(found, report) for found in report.benchmarks if not found.skipped],
        notes=[f"warning: {note}" for note in skipped_notes(report.benchmarks)],
    )


def _result(benchmark: Benchmark, report: Report) -> Result:
    clock, rates = benchmark.clock, benchmark.tokens_per_s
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
    entry = Entry(
        id=benchmark.name,
        timer=DEFAULT_TIMER,
        backend="host",
        method="reported",
        cache="warm",
        clock=clock,
        job=benchmark.job,
        seconds={} if rates else {clock: _times(benchmark)},
        values={VALUE: rates} if rates else {},
        metric=Metric(VALUE, "rate", "figure", "token/s", "higher") if rates else None,
        noise={"median": _noise(benchmark)},
    )
    return Result.of_entry(entry, hardware)


def _times(benchmark: Benchmark) -> Times:
    """Each repetition counts as a process of ours does. A single one is only an average."""
    each = benchmark.seconds
    if benchmark.fastest_s is not None:
        return {"min": [max(benchmark.fastest_s, SHORTEST_S)], "median": each}
    return {"min": each, "median": each} if len(each) > 1 else {"median": each}


def _noise(benchmark: Benchmark) -> float:
    """How far its repetitions lie from their best, without the worst quarter of them."""
    times = sorted([1 / rate for rate in benchmark.tokens_per_s] or benchmark.seconds)
    if len(times) < 2 or times[0] == SHORTEST_S:
        return benchmark.noise if math.isfinite(benchmark.noise) else 0.0
    slow = times[max(3 * (len(times) - 1) // 4, 1)]
    return 1 - times[0] / slow if benchmark.tokens_per_s else slow / times[0] - 1
