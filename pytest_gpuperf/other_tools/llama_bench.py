"""llama-bench: the rows of `-o json` and `-o jsonl`, which have no names."""

from collections import defaultdict
from pathlib import PureWindowsPath
from typing import Any

from ..model import Hardware
from .report import Benchmark, Report, time_of

NAME = "llama-bench"
_NO_SETTINGS = {
    *("build_commit", "build_number", "cpu_info", "gpu_info", "test_time", "model_filename"),
    *("model_type", "model_size", "model_n_params", "n_prompt", "n_gen", "n_depth"),
    *("avg_ns", "stddev_ns", "avg_ts", "stddev_ts", "samples_ns", "samples_ts"),
}


def read(rows: list[Any]) -> list[Report]:
    """People append to one file, so each build on each machine is a report."""
    runs = defaultdict(list)
    for row in rows:
        runs[row.get("build_commit"), row.get("gpu_info"), row.get("cpu_info")].append(row)
    reports = []
    for (build, gpu, cpu), own in runs.items():
        hardware = Hardware((gpu or "").removeprefix("NVIDIA ") or None, cpu or None)
        commit = str(build) if build and build != "unknown" else None
        time = time_of(own[0].get("test_time"))
        reports.append(Report(NAME, _benchmarks(own), hardware, commit, time))
    return reports


def _benchmarks(rows: list[Any]) -> list[Benchmark]:
    """A name holds only the settings that tell its row from another of the same test."""
    found, by_test = {}, defaultdict(list)
    for row in rows:
        by_test[_test_of(row)].append(row)
    for test, own in by_test.items():
        each = list(map(_settings, own))
        varied = [key for key in each[0] if any(job.get(key) != each[0][key] for job in each)]
        for row, job in zip(own, each, strict=True):
            name = " ".join([test, *(f"{key}={job.get(key)}" for key in varied)])
            rate = row.get("avg_ts") or (row["n_prompt"] + row["n_gen"]) / row["avg_ns"] * 1e9
            found[name] = Benchmark(name, tokens_per_s=float(rate), job=job)
    return list(found.values())


def _test_of(row: Any) -> str:
    """As its own table names it, such as `pp512` or `tg128 @ d4096`, after the model."""
    model = PureWindowsPath(row.get("model_filename") or "").name.removesuffix(".gguf")
    parts = (f"{kind}{row[key]}" for kind, key in (("pp", "n_prompt"), ("tg", "n_gen")) if row[key])
    depth = f" @ d{row['n_depth']}" if row.get("n_depth") else ""
    return f"{model or row.get('model_type', '')} {'+'.join(parts)}{depth}".strip()


def _settings(row: Any) -> dict[str, float | str]:
    """Some are booleans in one version, and numbers in the next."""
    return {
        key: int(value) if isinstance(value, int) else str(value)
        for key, value in row.items()
        if key not in _NO_SETTINGS
    }
