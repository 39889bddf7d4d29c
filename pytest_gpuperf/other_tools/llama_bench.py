"""llama-bench: the rows of `-o json` and `-o jsonl`, which have no names."""

import math
from collections import defaultdict
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from ..model import Hardware
from .report import Benchmark, Report, number, time_of

NAME = "llama-bench"
_NO_SETTINGS = {
    *("build_commit", "build_number", "cpu_info", "gpu_info", "test_time", "model_filename"),
    *("model_type", "model_size", "n_prompt", "n_gen", "n_depth"),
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
    found, by_test, models = {}, defaultdict(list), set(map(_model_of, rows))
    for row in rows:
        by_test[f"{_name_of(_model_of(row), models)} {_test_of(row)}".strip()].append(row)
    for test, own in by_test.items():
        each = list(map(_settings, own))
        keys = dict.fromkeys(key for job in each for key in job)
        varied = [key for key in keys if len({job.get(key) for job in each}) > 1]
        for row, job in zip(own, each, strict=True):
            name = " ".join([test, *(f"{key}={job.get(key)}" for key in varied)])
            found[name] = Benchmark(name, tokens_per_s=_rates(row), job=job)
    return list(found.values())


def _rates(row: Any) -> list[float]:
    """Of each repetition, unless the mean shows that something went wrong."""
    if "avg_ts" in row:
        mean = number(row["avg_ts"])
    else:
        mean = (int(row["n_prompt"]) + int(row["n_gen"])) / float(row["avg_ns"]) * 1e9
    return list(map(number, row.get("samples_ts") or [mean])) if 0 < mean < math.inf else [mean]


class _Model(NamedTuple):
    file: str
    kind: str
    folders: tuple[str, ...]


def _model_of(row: Any) -> _Model:
    path, kind = PureWindowsPath(row.get("model_filename") or ""), str(row.get("model_type", ""))
    return _Model(path.name.removesuffix(".gguf") or kind, kind, path.parent.parts)


def _name_of(model: _Model, models: set[_Model]) -> str:
    """Its file, with its kind or its last folders if another's file is called the same."""
    others = [other for other in models - {model} if other.file == model.file]
    if not others:
        return model.file
    alike, depth = [other.folders for other in others if other.kind == model.kind], 1
    if not alike:
        return f"{model.file} ({model.kind})"
    while any(folders[-depth:] == model.folders[-depth:] for folders in alike):
        depth += 1
    return f"{'/'.join([*model.folders[-depth:], model.file])} ({model.kind})"


def _test_of(row: Any) -> str:
    """As its own table names it, such as `pp512` or `tg128 @ d4096`."""
    prompt, generated, depth = (int(row.get(f"n_{key}") or 0) for key in ("prompt", "gen", "depth"))
    parts = (f"{kind}{tokens}" for kind, tokens in (("pp", prompt), ("tg", generated)) if tokens)
    return "+".join(parts) + (f" @ d{depth}" if depth else "")


def _settings(row: Any) -> dict[str, float | str]:
    """Some are booleans in one version, and numbers in the next."""
    return {
        key: str(int(value) if isinstance(value, bool) else value)
        for key, value in row.items()
        if key not in _NO_SETTINGS
    }
