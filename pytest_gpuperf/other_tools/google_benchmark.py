"""Google Benchmark: the JSON of every version, and the options that run a program."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any, ClassVar

from ..model import Hardware
from ..units import count
from .report import Benchmark, Report, number, numbered, time_of, unnumbered

NAME = "Google Benchmark"
_UNITS_S = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
# A row's other numbers are its counters.
_NO_COUNTERS = {
    *("family_index", "per_family_instance_index", "repetitions", "repetition_index"),
    *("threads", "iterations", "real_time", "cpu_time"),
}


def read(content: Any) -> list[Report]:
    rows, context = content["benchmarks"], content.get("context") or {}
    names = {row["name"] for row in rows}
    # By benchmark and aggregate, which is empty for the rows of its repetitions.
    grouped: dict[tuple[int, int, str], dict[str, list[Any]]] = {}
    begun = Counter[str]()
    for row in rows:
        name, aggregate = _place_of(row, names)
        # Before rows had a family, only a first repetition showed that another one had begun.
        begun[name] += not aggregate and row.get("repetition_index") == 0
        family = row.get("family_index", begun[name])
        instance = row.get("per_family_instance_index", 0)
        if aggregate in ("", "median", "mean", "stddev"):
            own = grouped.setdefault((int(family), int(instance), name), {})
            own.setdefault(aggregate, []).append(row)
    # In the order of their source, which the rows leave if the repetitions are interleaved.
    places = sorted(grouped, key=lambda place: place[:2])
    benchmarks = numbered(_benchmark(place[2], grouped[place], context) for place in places)
    return [Report(NAME, benchmarks, _hardware(context), time=time_of(context.get("date")))]


def _hardware(context: Any) -> Hardware:
    """Its host name and clock rate change from run to run on one kind of machine."""
    caches = [float(cache["size"]) for cache in context.get("caches") or []]
    cache = f", {max(caches) / 2**20:.3g} MiB of cache" if caches else ""
    cpus = int(context.get("num_cpus") or 0)
    return Hardware(cpu=count(cpus, "CPU") + cache if cpus else None)


def _place_of(row: Any, names: set[str]) -> tuple[str, str]:
    """Early versions mark an aggregate only by a suffix, which a benchmark may have too."""
    name = str(row["name"])
    stem, _, suffix = name.rpartition("_")
    is_early_one = suffix in ("BigO", "RMS") or f"{stem}_stddev" in names
    if row.get("run_type", "aggregate" if is_early_one else "") != "aggregate":
        return name, ""
    return str(row.get("run_name", stem)), str(row.get("aggregate_name", suffix))


def _benchmark(name: str, by_aggregate: dict[str, list[Any]], context: Any) -> Benchmark:
    rows = by_aggregate.get("") or by_aggregate.get("median") or by_aggregate["mean"]
    for row in rows:  # a counter may be called `skipped` too, but is a number
        if row.get("error_occurred") is True or row.get("error_message"):
            return Benchmark(name, error=str(row.get("error_message") or "it gave no reason"))
        if row.get("skipped") is True or row.get("skip_message"):
            return Benchmark(name, skipped=str(row.get("skip_message") or "it gave no reason"))
    counters = {
        key: median(row[key] for row in rows)
        for key in rows[0]
        if key not in _NO_COUNTERS and all(type(row.get(key)) in (int, float) for row in rows)
    }
    seconds = list(map(_seconds, rows))
    found = Benchmark(name, seconds, counters=counters, is_manual="/manual_time" in name)
    if "" not in by_aggregate and "stddev" in by_aggregate and seconds[0]:
        found.noise = _seconds(by_aggregate["stddev"][0]) / seconds[0]
    if re.search(r"/threads:(?!1\b)", name):
        found.job = _timing_of_threads(context)
    return found


def _seconds(row: Any) -> float:
    """With manual timing, this field holds the time that the benchmark reported."""
    return number(row["real_time"]) * _UNITS_S[row.get("time_unit", "ns")]


def _timing_of_threads(context: Any) -> dict[str, float | str]:
    """Before 1.9, a time was divided by the threads once more. Files name their version from 1.8.4.

    A build that does not know its own version gives none, or 0.0.0.
    """
    named = str(context.get("library_version", "1.8" if context else ""))
    if not (version := re.match(r"v?([1-9]\d*)\.(\d+)", named)):
        return {}
    is_divided = (int(version[1]), int(version[2])) < (1, 9)
    return {"timing of threads": f"that of {NAME} {'before' if is_divided else 'from'} 1.9"}


@dataclass
class CommandLine:
    """Our options follow the user's, whose first words may be for an interpreter."""

    given: Sequence[str]
    # Runs the program, and gives its output.
    ask: Callable[[Sequence[str]], str]

    tool, card = NAME, 0
    # One untimed iteration, which may load something. Before 1.6.2 the option is an error.
    environ: ClassVar = {"BENCHMARK_MIN_WARMUP_TIME": "1e-9"}

    @cached_property
    def _listed(self) -> set[str]:
        how = ["--benchmark_format=console", f"--benchmark_out={os.devnull}"]
        return set(self.ask([*self.given, *how, "--benchmark_list_tests=true"]).splitlines())

    def has(self, name: str) -> bool:
        return not self._listed.isdisjoint([name, unnumbered(name)])

    def arguments(
        self, names: Sequence[str], seconds: float, repetitions: int, out: Path
    ) -> list[str]:
        """With no `names`, all that the user selects. Of two equal options, the later counts."""
        # Version 1.8 added a suffix to the time, and still takes a bare number.
        effort = {"--benchmark_min_time": f"{seconds / repetitions:f}"}
        effort["--benchmark_repetitions"] = str(repetitions)
        users = {word.partition("=")[0] for word in self.given}
        ours = [f"{option}={value}" for option, value in effort.items() if option not in users]
        if chosen := dict.fromkeys([*names, *map(unnumbered, names)]):
            escaped = (re.sub(r"[.\[\\()*+?{|^$]", r"\\\g<0>", name) for name in chosen)
            ours.append(f"--benchmark_filter=^({'|'.join(escaped)})$")
        return [*self.given, *ours, f"--benchmark_out={out}", "--benchmark_out_format=json"]

    def progress(self, out: Path, log: Path) -> int:
        """It adds to its file after each benchmark."""
        return out.stat().st_size if out.exists() else 0
