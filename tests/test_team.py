"""Branches, renames, shards and ceilings: what a team's pull requests meet."""

import json
from datetime import UTC, datetime
from itertools import repeat

import pytest
from msgspec.structs import replace

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.baselines.renames import Renames
from pytest_gpuperf.checkout import export
from pytest_gpuperf.commands.saved.accept import accept
from pytest_gpuperf.commands.saved.merge import merge
from pytest_gpuperf.formats import store
from pytest_gpuperf.model import Recording
from pytest_gpuperf.reports import failures

from . import engine, records
from .engine import gated

SPLITTER = """
import os
def pytest_ignore_collect(collection_path):
    return collection_path.name == "test_far.py" and "GPUPERF_SIDE" not in os.environ or None
def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=items[2:])
    del items[2:]
"""


def test_a_branch_is_compared_where_it_left_and_a_tag_as_it_is(project):
    project.commit()
    fork = project.git("rev-parse", "HEAD").strip()
    project.git("commit", "--allow-empty", "--message=faster")
    project.git("tag", "v1")
    tip = project.git("rev-parse", "HEAD").strip()
    project.git("switch", "--create", "topic", fork)
    branch, tag, newest = (
        export.locate(n, project.path, project.path) for n in ("main", "v1", "main^0")
    )
    assert (branch.commit, tag.commit, newest.commit) == (fork, tip, tip)
    assert "1 commit behind main" in branch.note
    assert f"--gpuperf-against={fork[:12]}" in tag.note


def test_only_what_the_change_skipped_or_deleted_is_removed(project):
    project.write("splitter.py", SPLITTER)
    project.env["PYTHONPATH"] += f":{project.path}"
    project.tests(file="test_far.py", far=1)
    project.tests(deleted=1, skipped=1, kept=1, other_shard=1)
    project.commit()
    project.tests("@pytest.mark.skip", skipped=1, kept=1, other_shard=1)
    outcome = project.gate("--gpuperf-against=HEAD", "-p", "splitter", "-k", "test")
    assert outcome.verdicts == {"kept": "pass"}, outcome
    assert not outcome.results["kept"]["notes"]
    assert [id for id, *_ in outcome.run["missing"]] == [
        f"test_it.py::test_{n}" for n in ("deleted", "skipped")
    ]


@pytest.mark.parametrize(
    ("now", "allow", "is_allowed"),
    [
        (1.1, "test_a<=20%", True),
        (1.3, "test_a <= 20%", False),
        (100, "test_a<=20%", False),
        (2.5, "test_a<=3x", True),
        (100, "test_a", True),
        (records.measurement(1.1, mean=9), "test_a<=20%", False),
        (records.measurement(1, settings=records.Settings(cache="cold")), "test_a<=20%", False),
    ],
)
def test_an_allowance_has_its_ceiling(now, allow, is_allowed):
    result = gated(repeat(now), records.entry(1, 1, 1), allow=[allow])
    assert (result.allowed, result.fails) == (is_allowed, not is_allowed)


def test_the_hint_has_a_ceiling_that_allows_it():
    slower = [engine.result(1.1, 1)]
    hint = str(failures.Failure.of(slower, slower, failures.Context("gate", "local")))
    assert hint.endswith("'--gpuperf-allow=test_it.py::test_a<=20%'")
    with pytest.raises(GpuperfError, match="a unit"):
        gated(repeat(2), records.entry(1, 1, 1), allow=["test_a<=20"])


def test_a_likely_rename_is_pointed_out_with_its_delta(project):
    entries = [records.entry(1, id=f"t.py::test_{n}") for n in ("add[1]", "add[2]", "kept[2]")]
    new = records.entry(2, id="t.py::test_sum[2]")
    said = Renames(entries).note(new, lambda key: "add" in key.id)
    assert "test_add[2], renamed: 1.00 s -> 2.00 s, +100.0%" in said
    project.recorded(old=1, kept=1)
    project.tests(new=2, kept=1)
    assert "it may be test_it.py::test_old, renamed: 1.00 ms -> 2.00 ms" in project.gate(CI="1")


def test_shards_of_different_commits_are_refused():
    shards = {"a": records.run(engine.result(1, 1), commit="1"), "b": records.run(commit="2")}
    with pytest.raises(GpuperfError, match="differ in their commit: 1 in a, 2 in b"):
        merge(shards)


def test_a_run_older_than_its_entry_is_refused(tmp_path):
    then = Recording(time=datetime(2026, 2, 1, tzinfo=UTC))
    text = store.render(records.baseline(records.entry(1, 1, 1, recording=then)))
    (path := tmp_path / "local.json").write_text(text)
    run = records.run(engine.result(2, 1), time=datetime(2026, 1, 1, tzinfo=UTC))
    with pytest.raises(GpuperfError, match="older than the entry"):
        accept(run, path, [], False)
    assert path.read_text() == text
    accept(replace(run, time=datetime(2026, 3, 1, tzinfo=UTC)), path, [], False)
    assert json.loads(path.read_text())["entries"][0]["seconds"]["host"]["min"][0] == 2
