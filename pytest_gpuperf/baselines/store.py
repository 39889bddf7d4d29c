"""The baseline file: sorted, rounded and laid out to be read in a pull request."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

from ..errors import GpuperfError
from ..records import Baseline, Entry
from ..storage.files import read_json
from ..storage.migrations import baseline_from_1


def read(path: Path) -> Baseline:
    baseline = read_json(path, Baseline, [baseline_from_1])
    for key, times in Counter(entry.key for entry in baseline.entries).items():
        if times > 1:
            raise GpuperfError(f"{path}: `entries` has {key} on {key.backend} twice. Remove one.")
    return baseline


def rounded(entry: Entry) -> Entry:
    """Four digits are finer than any limit, and few enough to read."""

    def shorten(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: shorten(part) for name, part in value.items()}
        if isinstance(value, list | tuple):
            return [shorten(part) for part in value]
        return float(f"{value:.4g}") if isinstance(value, float) else value

    return msgspec.convert(shorten(msgspec.to_builtins(entry)), Entry)


def render(baseline: Baseline) -> str:
    head = msgspec.to_builtins(msgspec.structs.replace(baseline, entries=[]))
    used = {entry.recording for entry in baseline.entries}
    recordings = {name: r for name, r in head.pop("recordings", {}).items() if name in used}
    if recordings:
        head["recordings"] = json.loads(json.dumps(recordings, sort_keys=True))
    head["entries"] = head.pop("entries")
    entries = ",\n".join(map(_render_entry, sorted(baseline.entries, key=lambda e: e.key)))
    opening = json.dumps(head, indent=2, ensure_ascii=False).removesuffix("]\n}")
    return f"{opening}\n{entries}\n  ]\n}}\n"


def _render_entry(entry: Entry) -> str:
    """One line says what was timed; each clock's figures, and the rest, get their own."""
    fields = msgspec.to_builtins(entry)
    clocks = [_members({clock: times}) for clock, times in fields.pop("seconds").items()]
    for part in (parts := fields.get("profile", {}).get("parts", {})):
        parts[part] = parts[part] if parts[part][-1] else parts[part][:-1]  # no empty detail
    bulky = [name for name in ("noise", "watched", "profile") if name in fields]
    extras = [_members({name: fields.pop(name)}) for name in bulky]
    seconds = '"seconds": {' + ",\n                 ".join(clocks) + "}"
    return "    {" + ",\n     ".join([_members(fields), seconds, *extras]) + "}"


def _members(fields: dict[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False)[1:-1]
