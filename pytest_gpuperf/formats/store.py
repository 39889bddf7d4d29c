"""The baseline file: sorted, rounded and laid out to be read in a pull request."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from ..errors import GpuperfError
from ..model import VALUE, Baseline, Entry, Key, Recording
from . import migrations
from .files import MAX_JSON_BYTES, decode_json, read_text, write_text

# Two branches often add entries in the same place, or change neighbours. With this attribute git
# keeps the lines of both, and each entry is laid out so that it stays whole.
_ATTRIBUTE = "merge=union"
# git counts the lines that both branches add alike only once, if they come first or last. So the
# first line of an entry is its own, and closes the entry before it; its last has its own figures.
_FIRST, _SECOND = ("id", "timer", "backend"), ("method", "cache")
# What git's joining can leave: an entry that is not closed, or the figures of one entry twice.
_UNCLOSED = re.compile(r'(?<=[^\[,\s])(\s*\n    )(?=\{"id": )')
_CLOSES_NOTHING = re.compile(r'("entries": \[\s*)\}, ')
_FIGURES_AGAIN = re.compile(r'(?<=\})(?=\r?\n     ")')


def read(path: Path) -> Baseline:
    return parse(read_text(path, MAX_JSON_BYTES), path)


def parse(text: str, path: Path) -> Baseline:
    text = _CLOSES_NOTHING.sub(r"\1", _UNCLOSED.sub(r"\1}, ", _FIGURES_AGAIN.sub(",", text)))
    baseline = decode_json(text, path, Baseline, migrations.OF_BASELINES)
    entries: dict[Key, Entry] = {}
    for entry in baseline.entries:  # two branches may both have recorded one: the later counts
        other = entries.setdefault(entry.key, entry)
        if other is not entry and _recorded_at(other) == _recorded_at(entry):
            raise GpuperfError(
                f"{path}: `entries` has {entry.key} on {entry.backend} twice. Remove one."
            )
        entries[entry.key] = max(other, entry, key=_recorded_at)
    return msgspec.structs.replace(baseline, entries=list(entries.values()))


def _recorded_at(entry: Entry) -> tuple[float, str]:
    recording = entry.recording or Recording()
    return recording.time.timestamp() if recording.time else 0, recording.commit or ""


def write(path: Path, baseline: Baseline) -> None:
    write_text(path, render(baseline))
    pattern = (
        json.dumps(f"/{path.name}", ensure_ascii=False) if " " in path.name else f"/{path.name}"
    )
    attributes, line = path.with_name(".gitattributes"), f"{pattern} {_ATTRIBUTE}"
    lines = read_text(attributes, MAX_JSON_BYTES).splitlines() if attributes.exists() else []
    if line not in lines:
        write_text(attributes, "\n".join([*lines, line, ""]))


def rounded(entry: Entry) -> Entry:
    """Four digits are finer than any limit, and few enough to read. Counts stay exact."""

    def shorten(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: shorten(part) for name, part in value.items()}
        if isinstance(value, list | tuple):
            return [shorten(part) for part in value]
        return float(f"{value:.4g}") if isinstance(value, float) and value % 1 else value

    fields = shorten(msgspec.to_builtins(entry)) | {"job": entry.job}
    if entry.metric and len(set(entry.each_typical)) == 1:  # its tolerance may be zero
        fields["values"][VALUE] = entry.each_typical
    return msgspec.convert(fields, Entry)


def render(baseline: Baseline) -> str:
    head = msgspec.to_builtins(msgspec.structs.replace(baseline, entries=[]))
    entries = ", ".join(map(_render_entry, sorted(baseline.entries, key=lambda e: e.key)))
    opening = json.dumps(head, indent=2, ensure_ascii=False).removesuffix("]\n}")
    return f"{opening}\n    {entries}\n  ]\n}}\n"


def _render_entry(entry: Entry) -> str:
    """Its second line and its empty last one keep changes to it apart from its neighbours'."""
    fields = msgspec.to_builtins(entry)
    fields = {name: value for name, value in fields.items() if value or not name.endswith("_s")}
    for name, each in entry.values.items():
        fields["values"][name] = [value if value % 1 else int(value) for value in each]
    for part in (parts := fields.get("profile", {}).get("parts", {})):
        parts[part] = parts[part] if parts[part][-1] else parts[part][:-1]  # no empty detail
    if environment := fields.get("recording", {}).get("environment"):
        fields["recording"]["environment"] = dict(sorted(environment.items()))
    lines = [_members({name: fields.pop(name) for name in line}) for line in (_FIRST, _SECOND)]
    leading = "values" if entry.metric else "seconds"
    figures = _members({leading: fields.pop(leading)})
    lines.append(figures.replace('}, "', '},\n                 "'))  # a line for each clock
    if parts:
        lines.append(_members({"profile": fields.pop("profile")}))
    return "{" + ",\n     ".join([*lines, _members(fields)]) + "\n\n    }"


def _members(fields: dict[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False)[1:-1]
