"""Baselines and runs on disk: old samples, other editors' habits, damage, and crashes."""

import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.baselines.update import merge, update
from pytest_gpuperf.commands.saved import compare, sources
from pytest_gpuperf.commands.saved.sources import read_run
from pytest_gpuperf.formats import files, store
from pytest_gpuperf.judge.inputs import GateOptions
from pytest_gpuperf.model import Recording

from . import engine, records
from .project import ROOT

DATA = Path(__file__).with_name("data")
SAMPLES = [
    (DATA / f"{kind}-{version}.json", read)
    for kind, read in (("baseline", store.read), ("run", read_run))
    for version in (1, 2, 3, 4)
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
    version = written.pop("format")
    for result in written.get("results", []):
        result.pop("noisy", None)  # it follows from other fields, and nothing read it
    if version < 3:
        as_format_2(opened, written)
    if version < 2:
        as_format_1(opened)
    assert holds(opened, written)


def as_format_2(opened, written):
    """Put back what the migration moved."""
    entries = opened.get("entries") or [result["entry"] for result in opened["results"]]
    for entry in filter(None, entries):
        entry["watched"] = entry.get("values", {})
    for entry, original in zip(entries, written.get("entries", []), strict=False):
        name = original.get("recording")
        opened.setdefault("recordings", {})[name], entry["recording"] = entry["recording"], name


def as_format_1(opened):
    if "recordings" in opened:
        (recording,) = opened["recordings"].values()
        opened["environment"] = recording["environment"]
    results = opened.get("results", [])
    holders = [result[name] for result in results for name in ("entry", "measurement")]
    for holder in filter(None, opened.get("entries", holders)):
        parts = (holder.get("profile") or {}).get("parts", {})
        holder["layers_s"] = {name.removeprefix("layer "): p[1] for name, p in parts.items()}


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_run_is_judged_by_its_earlier_baseline(version):
    base = sources.read(DATA / f"baseline-{version}.json", "baseline")
    run = compare.judge(
        sources.read(DATA / f"run-{version}.json", "run"), base, GateOptions("compare")
    )
    assert {result.judged_by for result in run.results} <= {"screen", "entry"}


CHANGES = st.dictionaries(st.integers(0, 8), st.sampled_from(["recorded", "pruned"]), max_size=4)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.sets(st.integers(0, 8), min_size=1), CHANGES, CHANGES)
def test_branches_that_add_change_and_prune_entries_merge(tmp_path_factory, base, ours, theirs):
    def write(name, changes, day):
        def entry(n, changed):
            time = datetime(2026, 1, day if changed else 1, tzinfo=UTC)
            recording = Recording(name if changed else "base", time=time)
            return records.entry(n + 1 + day / 10 * changed, id=f"test_{n}", recording=recording)

        kept = {n: entry(n, n in changes) for n in {*base, *changes} if changes.get(n) != "pruned"}
        store.write(folder / name, records.baseline(*kept.values()))
        return kept

    folder = tmp_path_factory.mktemp("merge")
    theirs = {n: change for n, change in theirs.items() if change == "recorded" or n not in ours}
    before, mine, other = write("base", {}, 1), write("ours", ours, 2), write("theirs", theirs, 3)
    subprocess.run(
        ["git", "merge-file", "--union", "ours", "base", "theirs"], cwd=folder, check=True
    )
    merged = {entry.key: entry for entry in store.read(folder / "ours").entries}
    for n in {*before, *ours, *theirs}:
        found = merged.get(records.entry(1, id=f"test_{n}").key)
        expected = (other if n in theirs else mine).get(n)
        # Beside another branch's change, a pruned entry may come back. It is never another's.
        assert found == expected or (expected is None and found == before.get(n))
    assert "/ours merge=union" in (folder / ".gitattributes").read_text()


def test_adding_an_entry_leaves_what_the_others_were_measured_on(tmp_path):
    path, old = tmp_path / "b.json", store.read(DATA / "baseline-1.json")
    path.write_bytes((DATA / "baseline-1.json").read_bytes())
    today = Recording("c0ffee", cpu=old.hardware.cpu, environment={"numpy": "9.9"})
    run = records.run(hardware=old.hardware, commit=today.commit, environment=today.environment)
    update(path, run, [engine.result(0.001, hardware=old.hardware)])
    new = store.read(path)
    *others, added = new.entries
    assert (others, added.recording) == (old.entries, today)
    assert {entry.recording.environment["numpy"] for entry in others} == {"2.4.6"}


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
        ('"format": 4', '"format": 5', "Upgrade it"),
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
    merged, changes = merge(imported, records.run(), [engine.result(0.001)])
    assert list(changes.replaced.values()) == ["was imported"]
    assert not merged.entries[0].imported


UPDATER = """
import itertools, os, resource, signal, sys
from datetime import UTC, datetime
from pathlib import Path
from pytest_gpuperf.formats import store
from pytest_gpuperf.baselines.update import update
from tests import engine, records

path, DISK = Path(sys.argv[1]), ("open", "write", "flush", "fsync", "replace", "close")
versions = [[engine.result(s, id=f"test_{n}") for n in range(9)] for s in (0.001, 0.002)]
def write(version): update(path, records.run(mode="update"), version)
def medians(): return [entry.typical for entry in store.read(path).entries]
write(versions[0])
"""


def run_updater(script, tmp_path):
    command = [sys.executable, "-c", UPDATER + script, tmp_path / "b.json"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_an_update_killed_at_any_moment_leaves_the_old_file_or_the_new(tmp_path):
    """Each child is killed at another of the calls by which its update reaches the disk."""
    script = """
seen = []
for fatal in range(1, 10**4):
    if not (child := os.fork()):
        calls = itertools.count(1)
        def die_at_the_disk(frame, event, function):
            if event.startswith("c_") and function.__name__ in DISK and next(calls) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.setprofile(die_at_the_disk)
        write(versions[1])
        os._exit(0)
    was_killed = os.wait()[1]
    if not was_killed:
        break
    seen.append(set(medians()))
    write(versions[0])
assert all(found in ({0.001}, {0.002}) for found in seen), seen
assert {0.001} in seen and {0.002} in seen, seen
"""
    done = run_updater(script, tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_full_disk_leaves_the_old_file(tmp_path):
    done = run_updater(
        "resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)); write(versions[1])", tmp_path
    )
    assert "It is unchanged" in done.stderr
    assert [entry.typical for entry in store.read(tmp_path / "b.json").entries] == [0.001] * 9
    assert {path.name for path in tmp_path.iterdir()} == {".gitattributes", "b.json"}


def test_an_update_gives_an_entry_of_format_1_the_figures_that_it_lacks():
    old = records.entry(seconds={"host": {"min": [0.001] * 3, "median": [0.001] * 3}})
    now = engine.result(0.00102, dtype="float32")
    (entry,) = merge(records.baseline(old), records.run(mode="update"), [now])[0].entries
    assert (entry.dtype, entry.typical, entry.seconds["host"]["mean"]) == (
        "float32",
        0.001,
        [0.00102],
    )


def test_counts_and_the_size_of_the_job_are_not_rounded():
    exact = records.entry(0.001, job={"flops": 15103548.5}, values={"launches": [12345.0]})
    assert store.rounded(exact) == exact
