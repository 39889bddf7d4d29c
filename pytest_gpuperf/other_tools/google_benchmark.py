"""Google Benchmark: the JSON of every version, and the options that run a program."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from ..model import Hardware
from ..units import count
from .report import Benchmark, Report, time_of

NAME = "Google Benchmark"
_UNITS_S = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
# A row's other numbers are its counters.
_NO_COUNTERS = {
    *("family_index", "per_family_instance_index", "repetitions", "repetition_index"),
    *("threads", "iterations", "real_time", "cpu_time"),
}


def read(content: Any) -> list[Report]:
    rows, context = content["benchmarks"], content["context"]
    names = {row["name"] for row in rows}
    # By benchmark and aggregate, which is empty for the rows of its repetitions.
    grouped: dict[str, dict[str, list[Any]]] = {}
    for row in rows:
        name, aggregate = _place_of(row, names)
        if aggregate in ("", "median", "mean"):
            grouped.setdefault(name, {}).setdefault(aggregate, []).append(row)
    benchmarks = [
        _benchmark(name, own.get("") or own.get("median") or own["mean"])
        for name, own in grouped.items()
    ]
    # Its host name and clock rate change from run to run on one kind of machine.
    caches = [cache["size"] for cache in context.get("caches", [])]
    cpu = count(int(context.get("num_cpus", 0)), "CPU")
    cpu += f", {max(caches) / 2**20:.3g} MiB of cache" if caches else ""
    return [Report(NAME, benchmarks, Hardware(cpu=cpu), time=time_of(context.get("date")))]


def _place_of(row: Any, names: set[str]) -> tuple[str, str]:
    """Early versions mark an aggregate only by a suffix, which a benchmark may have too."""
    name = str(row["name"])
    stem, _, suffix = name.rpartition("_")
    is_early_one = suffix in ("BigO", "RMS") or f"{stem}_stddev" in names
    if row.get("run_type", "aggregate" if is_early_one else "") != "aggregate":
        return name, ""
    return str(row.get("run_name", stem)), str(row.get("aggregate_name", suffix))


def _benchmark(name: str, rows: list[Any]) -> Benchmark:
    for row in rows:
        if row.get("error_occurred"):
            return Benchmark(name, error=str(row.get("error_message") or "it gave no reason"))
        if row.get("skipped"):
            return Benchmark(name, skipped=str(row.get("skip_message") or "it gave no reason"))
    counters = {
        key: median(values)
        for key in rows[0]
        if key not in _NO_COUNTERS and (values := [r[key] for r in rows if _is_finite(r.get(key))])
    }
    # With manual timing, this field holds the time that the benchmark reported.
    seconds = [float(row["real_time"]) * _UNITS_S[row.get("time_unit", "ns")] for row in rows]
    return Benchmark(name, seconds, counters=counters, is_manual="/manual_time" in name)


def _is_finite(value: object) -> bool:
    return type(value) in (int, float) and math.isfinite(value)  # type: ignore[arg-type]


def listed(ask: Callable[[Sequence[str]], str], given: Sequence[str]) -> Callable[[str], bool]:
    """Whether the program has a benchmark of some name. `ask` runs it, and gives its output."""
    return set(ask([*given, "--benchmark_list_tests=true"]).splitlines()).__contains__


def arguments(
    given: Sequence[str], names: Sequence[str], seconds: float, repetitions: int, out: Path
) -> list[str]:
    """With no `names`, all that `given` selects. Of two equal options, the later counts."""
    # Version 1.8 added a suffix to the time, and still takes a bare number.
    effort = [f"--benchmark_min_time={seconds / repetitions:f}"]
    effort.append(f"--benchmark_repetitions={repetitions}")
    escaped = (re.sub(r"[.\[\\()*+?{|^$]", r"\\\g<0>", name) for name in names)
    chosen = [f"--benchmark_filter=^({'|'.join(escaped)})$"] if names else []
    return [*effort, *given, *chosen, f"--benchmark_out={out}", "--benchmark_out_format=json"]
