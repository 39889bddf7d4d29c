"""The baseline file: sorted, rounded and laid out to be read in a pull request."""

import json
import re
from pathlib import Path

import msgspec

from ..errors import GpuperfError
from ..model import VALUE, Baseline, Entry, Key
from . import migrations
from .files import MAX_JSON_BYTES, decode_json, read_text, write_text

# Two branches often add entries in the same place. With this attribute git keeps the lines of both.
# It may pair any lines up, so an entry is one line, and the commas between them are put right here.
_ATTRIBUTE = "merge=union"
_COMMA = re.compile(r"^ {4},(?=\r?$)", re.MULTILINE)
_BEFORE_AN_ENTRY = re.compile(r'(?<=\})(?=\s*\n {4}\{"id": )')
_FIRST = ("id", "timer", "backend", "seconds")


def read(path: Path) -> Baseline:
    return parse(read_text(path, MAX_JSON_BYTES), path)


def parse(text: str, path: Path) -> Baseline:
    text = _BEFORE_AN_ENTRY.sub(",", _COMMA.sub("", text))
    baseline = decode_json(text, path, Baseline, migrations.OF_BASELINES)
    entries: dict[Key, Entry] = {}
    for entry in baseline.entries:  # a merge may have kept two of its versions
        if (other := entries.setdefault(entry.key, entry)) is entry:
            continue
        if not (other.recording or entry.recording):
            raise GpuperfError(
                f"{path}: `entries` has {entry.key} on {entry.backend} twice. Remove one."
            )
        entries[entry.key] = max(other, entry, key=_lateness)
    return msgspec.structs.replace(baseline, entries=list(entries.values()))


def _lateness(entry: Entry) -> tuple[float, int]:
    """An entry that has gained figures keeps its time."""
    time = entry.recording and entry.recording.time
    return time.timestamp() if time else 0, len(msgspec.json.encode(entry))


def write(path: Path, baseline: Baseline) -> None:
    write_text(path, render(baseline))
    name = f"/{path.name}"
    pattern = json.dumps(name, ensure_ascii=False) if " " in name else name
    attributes, line = path.with_name(".gitattributes"), f"{pattern} {_ATTRIBUTE}"
    lines = read_text(attributes, MAX_JSON_BYTES).splitlines() if attributes.exists() else []
    if line not in lines:
        write_text(attributes, "\n".join([*lines, line, ""]))


def rounded(entry: Entry) -> Entry:
    """Four digits are finer than any limit, and few enough to read. Counts stay exact."""

    def shorten(number: str) -> float:
        return float(f"{float(number):.4g}" if float(number) % 1 else number)

    fields = json.loads(json.dumps(msgspec.to_builtins(entry)), parse_float=shorten)
    fields["job"] = entry.job
    if entry.metric and len(set(entry.each_typical)) == 1:  # its tolerance may be zero
        fields["values"][VALUE] = entry.each_typical
    return msgspec.convert(fields, Entry)


def render(baseline: Baseline) -> str:
    head = msgspec.to_builtins(msgspec.structs.replace(baseline, entries=[]))
    lines = map(_render_entry, sorted(baseline.entries, key=lambda entry: entry.key))
    entries = "\n    ,\n    ".join(lines)
    opening = json.dumps(head, indent=2, ensure_ascii=False).removesuffix("]\n}")
    return f"{opening}\n    {entries}\n  ]\n}}\n"


def _render_entry(entry: Entry) -> str:
    """What a reader of a diff looks for comes first."""
    fields = msgspec.to_builtins(entry)
    fields = {name: value for name, value in fields.items() if value or not name.endswith("_s")}
    for name, each in entry.values.items():
        fields["values"][name] = [value if value % 1 else int(value) for value in each]
    for part in (parts := fields.get("profile", {}).get("parts", {})):
        parts[part] = parts[part] if parts[part][-1] else parts[part][:-1]  # no empty detail
    if environment := fields.get("recording", {}).get("environment"):
        fields["recording"]["environment"] = dict(sorted(environment.items()))
    first = {name: fields.pop(name) for name in _FIRST if name in fields}
    first |= {"values": fields.pop("values")} if entry.metric else {}
    return json.dumps(first | fields, ensure_ascii=False)
