"""Files of earlier formats, brought up to date as they are read. Nothing in them is dropped."""

from typing import Any

import msgspec

from ..model import COLD_FIRST_CALL, COUNTS, Comparison, Metric, without_versions

Json = dict[str, Any]
_ONLY_RECORDING = "format-1"


def _baseline_from_1(baseline: Json) -> None:
    """Format 1 had one environment for the whole file."""
    environment = baseline.pop("environment", {})
    recording = {"cpu": baseline.get("hardware", {}).get("cpu"), "environment": environment}
    for entry in baseline.get("entries", []):
        _layers_to_profile(entry)
        entry["recording"] = _ONLY_RECORDING
    baseline["recordings"] = {_ONLY_RECORDING: recording} if any(recording.values()) else {}


def _run_from_1(run: Json) -> None:
    for result in run.get("results", []):
        for holder in filter(None, (result.get("entry"), result.get("measurement"))):
            _layers_to_profile(holder)


def _layers_to_profile(holder: Json) -> None:
    if layers := holder.pop("layers_s", None):
        parts = {f"layer {name}": [1, seconds] for name, seconds in layers.items()}
        holder["profile"] = {"parts": parts}


def _baseline_from_2(baseline: Json) -> None:
    """Format 2 listed the recordings apart, where the updates of any two branches conflicted."""
    recordings = baseline.pop("recordings", {})
    for entry in baseline.get("entries", []):
        _gather_values(entry)
        if recording := recordings.get(entry.pop("recording", None)):
            entry["recording"] = recording


def _run_from_2(run: Json) -> None:
    for result in run.get("results", []):
        if result.get("entry"):
            _gather_values(result["entry"])
            result["entry"].pop("recording", None)
        result["value"], result["baseline_value"] = result["now_s"], result.get("baseline_s")
        if result.get("baseline_s"):
            result["comparisons"] = [msgspec.to_builtins(_comparison(result, run.get("mode")))]
            result["judged_by"] = result["comparisons"][0].get("judged_by")


def _gather_values(entry: Json) -> None:
    profile = entry.get("profile") or {}
    figures = {name: profile.get("totals", {}).get(name) for name in COUNTS}
    figures[COLD_FIRST_CALL] = profile.get("first_call_s")
    profiled = {name: [value] for name, value in figures.items() if value is not None}
    entry["values"] = entry.pop("watched", {}) | profiled


def _comparison(result: Json, mode: str | None) -> Comparison:
    """Of the one latency that the earlier formats kept."""
    clock, statistic, limit = result["clock"], result.get("statistic", "min"), result.get("limit")
    metric = Metric.of_latency(clock, statistic, limit or 0.0, result.get("floor_s", 0.0))
    found = Comparison(metric, result["baseline_s"], result["now_s"])
    found.old_values, found.new_values = (
        result.get(side, {}).get(clock, {}).get(statistic, [])
        for side in ("old_seconds", "new_seconds")
    )
    if limit is not None:
        found.judged_by = "pairs" if mode == "against" else "entry"
        found.interval = result.get("ratio_interval")
    verdict = result.get("verdict")
    is_over = metric.is_worse(found.old, found.new)
    if verdict == "improved" or (verdict in ("regressed", "inconclusive") and is_over):
        found.outcome = verdict
    return found


def _baseline_from_3(baseline: Json) -> None:
    """Format 4 adds an entry's `code`, which no earlier entry can be given."""
    for entry in baseline.get("entries", []):
        _rename_kernel(entry)


def _rename_kernel(holder: Json) -> None:
    """Format 3 kept the versions of CUB and its kin in a kernel's name."""
    if holder.get("compiler"):
        holder["timer"] = holder["metric"]["title"] = without_versions(holder["timer"])


def _run_from_3(run: Json) -> None:
    for result in run.get("results", []):
        result.pop("noisy", None)  # it follows from the comparison's `old_values`
        for holder in filter(None, map(result.get, ("entry", "unrecorded", "measurement"))):
            _rename_kernel(holder)
            result["timer"] = holder["timer"]


OF_BASELINES = (_baseline_from_1, _baseline_from_2, _baseline_from_3)
OF_RUNS = (_run_from_1, _run_from_2, _run_from_3)
