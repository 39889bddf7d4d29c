"""The baseline file: sorted, rounded and laid out to be read in a pull request."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

from ..errors import GpuperfError
from ..model import VALUE, Baseline, Entry
from . import migrations
from .files import MAX_JSON_BYTES, decode_json, read_text

# git merges changes that an unchanged line lies between, so the first line of an entry and its last
# hold what an update hardly ever changes. Each line between them has figures of the entry's own:
# among lines that many entries share, git can lose its place.
_FIRST, _LAST = ("id", "timer", "backend"), ("method", "cache")


def read(path: Path) -> Baseline:
    return parse(read_text(path, MAX_JSON_BYTES), path)


def parse(text: str, path: Path) -> Baseline:
    baseline = decode_json(text, path, Baseline, migrations.OF_BASELINES)
    for key, times in Counter(entry.key for entry in baseline.entries).items():
        if times > 1:
            raise GpuperfError(f"{path}: `entries` has {key} on {key.backend} twice. Remove one.")
    return baseline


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
    entries = ",\n".join(map(_render_entry, sorted(baseline.entries, key=lambda e: e.key)))
    opening = json.dumps(head, indent=2, ensure_ascii=False).removesuffix("]\n}")
    return f"{opening}\n{entries}\n  ]\n}}\n"


def _render_entry(entry: Entry) -> str:
    """An entry shares no line with any other, so that branches which change two both merge."""
    fields = msgspec.to_builtins(entry)
    fields = {name: value for name, value in fields.items() if value or not name.endswith("_s")}
    for name, each in entry.values.items():
        fields["values"][name] = [value if value % 1 else int(value) for value in each]
    for part in (parts := fields.get("profile", {}).get("parts", {})):
        parts[part] = parts[part] if parts[part][-1] else parts[part][:-1]  # no empty detail
    if environment := fields.get("recording", {}).get("environment"):
        fields["recording"]["environment"] = dict(sorted(environment.items()))
    first, last = (_members({name: fields.pop(name) for name in line}) for line in (_FIRST, _LAST))
    leading = "values" if entry.metric else "seconds"
    figures = _members({leading: fields.pop(leading)})
    lines = [first, figures.replace('}, "', '},\n                 "')]  # a line for each clock
    if parts:
        lines.append(_members({"profile": fields.pop("profile")}))
    return "    {" + ",\n     ".join([*lines, _members(fields), last]) + "\n    }"


def _members(fields: dict[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False)[1:-1]
