"""Files of earlier formats, brought up to date as they are read. Nothing in them is dropped."""

from typing import Any

Json = dict[str, Any]
_ONLY_RECORDING = "format-1"


def baseline_from_1(baseline: Json) -> None:
    """Format 1 had one environment for the whole file."""
    environment = baseline.pop("environment", {})
    recording = {"cpu": baseline.get("hardware", {}).get("cpu"), "environment": environment}
    for entry in baseline.get("entries", []):
        _layers_to_profile(entry)
        if any(recording.values()):
            entry["recording"] = _ONLY_RECORDING
    if any(recording.values()):
        baseline["recordings"] = {_ONLY_RECORDING: recording}


def run_from_1(run: Json) -> None:
    for result in run.get("results", []):
        for holder in filter(None, (result.get("entry"), result.get("measurement"))):
            _layers_to_profile(holder)


def _layers_to_profile(holder: Json) -> None:
    if layers := holder.pop("layers_s", None):
        parts = {f"layer {name}": [1, seconds] for name, seconds in layers.items()}
        holder["profile"] = {"parts": parts}
