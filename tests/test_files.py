"""Baselines and runs on disk: old samples, other editors' habits, damage, and crashes."""

import json
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.baselines import store
from pytest_gpuperf.baselines.update import merge, update
from pytest_gpuperf.commands.saved.sources import read_run
from pytest_gpuperf.records import Recording
from pytest_gpuperf.storage import files

from . import records
from .project import ROOT

DATA = Path(__file__).with_name("data")
SAMPLES = [
    (DATA / f"{kind}-{version}.json", read)
    for kind, read in (("baseline", store.read), ("run", read_run))
    for version in (1, 2)
]


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole[name], value) for name, value in part.items())
    if isinstance(part, list):
        return all(holds(*pair) for pair in zip(whole[: len(part)], part, strict=True))
    return whole == part


@pytest.mark.parametrize(("sample", "read"), SAMPLES)
def test_every_released_format_opens_whole(sample, read):
    opened, written = msgspec.to_builtins(read(sample)), json.loads(sample.read_bytes())
    if written.pop("format") == 1:
        as_format_1(opened)
    assert holds(opened, written)


def as_format_1(opened):
    """Put back what the migration moved."""
    if "recordings" in opened:
        (recording,) = opened["recordings"].values()
        opened["environment"] = recording["environment"]
    results = opened.get("results", [])
    holders = [result[name] for result in results for name in ("entry", "measurement")]
    for holder in filter(None, opened.get("entries", holders)):
        parts = (holder.get("profile") or {}).get("parts", {})
        holder["layers_s"] = {name.removeprefix("layer "): p[1] for name, p in parts.items()}


def test_adding_an_entry_leaves_what_the_others_were_measured_on(tmp_path):
    path, old = tmp_path / "b.json", store.read(DATA / "baseline-1.json")
    path.write_bytes((DATA / "baseline-1.json").read_bytes())
    today = Recording(old.hardware.cpu, "c0ffee", {"numpy": "9.9"})
    run = records.run(hardware=old.hardware, commit=today.commit, environment=today.environment)
    update(path, run, [records.result(0.001, hardware=old.hardware)])
    new = store.read(path)
    *others, added = new.entries
    assert (others, new.recording_of(added)) == (old.entries, today)
    assert {new.recording_of(entry).environment["numpy"] for entry in others} == {"2.4.6"}


@pytest.mark.parametrize(("sample", "read"), SAMPLES)
def test_crlf_a_byte_order_mark_and_key_order_make_no_difference(sample, read, tmp_path):
    text = json.dumps(json.loads(sample.read_bytes()), indent=1, sort_keys=True)
    (tmp_path / "é b.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read(tmp_path / "é b.json") == read(sample)


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.dictionaries(st.text(), st.lists(st.floats(1e-9, 1e3), min_size=1, max_size=5), max_size=4)
)
def test_a_baseline_survives_the_round_trip(tmp_path_factory, timings):
    entries = [store.rounded(records.entry(*times, id=id)) for id, times in sorted(timings.items())]
    path = tmp_path_factory.getbasetemp() / "round-trip.json"
    files.write_text(path, store.render(records.baseline(*entries)))
    assert store.read(path) == records.baseline(*entries)


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('"format": 2', '"format": 3', "Upgrade it"),
        ('"cache"', '"cash"', "unknown field `cash`"),
        ('"warm"', '"tepid"', r"entries\[0\].cache"),
        ("0.001", "NaN", r"\.json:\d+ is not .* malformed"),
        ("0.001", "0", r"entries\[0\].seconds"),
        ("test_b", "test_a", "twice"),
        ('"entries"', '\n<<<<<<< HEAD\n"entries"', r"\.json:\d+: merge-conflict marker"),
        ("{", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_damage_is_named(tmp_path, old, new, told):
    both = records.baseline(records.entry(0.001), records.entry(0.001, id="test_it.py::test_b"))
    (tmp_path / "b.json").write_text(store.render(both).replace(old, new))
    with pytest.raises(GpuperfError, match=told) as refused:
        store.read(tmp_path / "b.json")
    assert "b.json" in str(refused.value)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(files.MAX_JSON_BYTES + 1)
    with pytest.raises(GpuperfError, match="limit of 512 MiB"):
        store.read(tmp_path / "huge.json")


def test_a_measurement_replaces_an_imported_entry():
    imported = records.baseline(records.entry(0.001, imported=True))
    merged, changes = merge(imported, records.run(), [records.result(0.001)])
    assert list(changes.replaced.values()) == ["was imported"]
    assert not merged.entries[0].imported


UPDATER = """
import os, random, resource, signal, sys, time
from pathlib import Path
from pytest_gpuperf.baselines import store
from pytest_gpuperf.baselines.update import update
from tests import records

path = Path(sys.argv[1])
versions = [[records.result(s, id=f"test_{n}") for n in range(50)] for s in (0.001, 0.002)]
def write(version): update(path, records.run(mode="update"), version)
def medians(): return [entry.median_s for entry in store.read(path).entries]
write(versions[0])
"""


def run_updater(script, tmp_path):
    command = [sys.executable, "-c", UPDATER + script, tmp_path / "b.json"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_an_update_killed_200_times_leaves_the_old_file_or_the_new(tmp_path):
    script = """
chance, seen = random.Random(0), set()
began = time.monotonic(); write(versions[1]); update_s = time.monotonic() - began
for _ in range(200):
    if not (child := os.fork()):
        while True:
            write(versions[medians()[0] == 0.001])
    time.sleep(chance.uniform(0, min(4 * update_s, 0.2)))
    os.kill(child, signal.SIGKILL); os.wait()
    seen.add(tuple(medians()))
assert seen <= {(0.001,) * 50, (0.002,) * 50}, seen
"""
    done = run_updater(script, tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_full_disk_leaves_the_old_file(tmp_path):
    done = run_updater(
        "resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)); write(versions[1])", tmp_path
    )
    assert "It is unchanged" in done.stderr
    assert [entry.median_s for entry in store.read(tmp_path / "b.json").entries] == [0.001] * 50
    assert [path.name for path in tmp_path.iterdir()] == ["b.json"]


def test_an_update_gives_an_entry_of_format_1_the_figures_that_it_lacks():
    old = records.entry(seconds={"host": {"min": [0.001] * 3, "median": [0.001] * 3}})
    now = records.result(0.00102, dtype="float32")
    (entry,) = merge(records.baseline(old), records.run(mode="update"), [now])[0].entries
    assert (entry.dtype, entry.median_s, entry.seconds["host"]["mean"]) == (
        "float32",
        0.001,
        [0.00102],
    )
