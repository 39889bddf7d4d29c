"""Against a baseline: finding the code that an entry recorded, and taking turns with it."""

import pytest
from msgspec.structs import replace

from pytest_gpuperf.checkout import git
from pytest_gpuperf.checkout.history import History, NoHistory
from pytest_gpuperf.formats import store
from pytest_gpuperf.model import Recording

from . import records
from .test_neighbours import HOLDS

A, B = (records.entry(0.001, id=name) for name in "ab")
ON_A_CARD = "{} * float(os.environ.get('CARD', 1))"


def commit(project, *entries):
    if entries:
        project.write("baselines/local.json", store.render(records.baseline(*entries)))
    project.git("init", "--initial-branch=main")
    project.git("add", "--all")
    project.git("commit", "--allow-empty", "--message=state")
    return project.git("rev-parse", "HEAD").strip()


def commit_of(folder, entry):
    return History(folder, folder / "baselines" / "local.json").candidates(entry)[0]


def test_the_named_commit_counts_only_if_the_tree_was_clean(project):
    first = commit(project)
    clean, dirty = (
        replace(A, recording=Recording(first, True)),
        replace(B, recording=Recording(first)),
    )
    second = commit(project, clean, dirty)
    commit(project)
    assert [commit_of(project.path, entry) for entry in (clean, dirty)] == [first, second]


@pytest.mark.parametrize("how", ["--squash", "--no-ff"])
def test_an_entry_is_followed_through_a_merge_and_later_updates_of_others(project, how):
    first = commit(project, A, B)
    project.git("switch", "--create", "topic")
    slower = records.entry(
        0.002, id="a", recording=Recording(commit(project), clean=how == "--squash")
    )
    on_branch = commit(project, slower, B)
    project.git("switch", "main")
    commit(project, A, B, records.entry(0.001, id="c"))
    project.git("merge", how, "--no-commit", "topic")
    merged = commit(project)
    commit(project, slower, B, records.entry(0.003, id="c"))
    assert commit_of(project.path, slower) == (merged if how == "--squash" else on_branch)
    assert commit_of(project.path, B) == first


def test_a_change_of_format_brings_no_entry_in(project):
    project.write("baselines/local.json", (records.DATA / "baseline-1.json").read_text())
    first, entries = commit(project), store.read(project.baseline).entries
    commit(project, *entries)
    assert commit_of(project.path, entries[0]) == first


def test_with_no_history_the_reason_says_how_to_get_it(project):
    with pytest.raises(NoHistory, match="no git repository"):
        commit_of(project.path, A)
    commit(project, A)
    commit(project)
    with pytest.raises(NoHistory, match="Commit the baseline"):
        commit_of(project.path, B)
    project.git("clone", "--depth=1", project.path.as_uri(), "../clone")
    with pytest.raises(NoHistory, match="fetch-depth: 0"):
        commit_of(project.scratch / "clone", A)


def test_a_tree_is_clean_whatever_the_update_itself_writes(project):
    commit(project)
    project.write("baselines/local.json", "")
    project.write("__pycache__/a.pyc", "")
    assert git.is_clean(project.path, [project.path / "baselines"])
    project.write("test_new.py", "")
    assert not git.is_clean(project.path, [project.path / "baselines"])


@pytest.mark.slow
def test_each_timer_meets_its_own_commit_on_a_slower_card(project):
    source = "def test_a(gpu_timer):\n" + "".join(
        f"    gpu_timer(lambda: spend({ON_A_CARD}), name='{name}')\n" for name in "xy"
    )
    project.record(source.format(1, 1))
    first = commit(project)
    project.record(source.format(1, 2))
    second = commit(project)
    project.tests(source.format(1.1, 2))
    outcome = project.gate(CARD="1.2")
    assert outcome.verdicts == {"a x": "regressed", "a y": "pass"}
    assert [result["old_commit"] for result in outcome.results.values()] == [first, second]
    assert f"gpuperf bisect {first[:12]}" in outcome
    unpaired = project.gate("-o", "gpuperf_pairing=false", CARD="1.4")
    assert {result["judged_by"] for result in unpaired.results.values()} == {"entry"}


@pytest.mark.slow
def test_the_recorded_code_is_built_once_or_else_the_entry_decides(project):
    project.write(".gitignore", "built.py")
    project.write("source.txt", "MS = 1")
    project.write("built.py", "MS = 1")
    project.record("import built", a="built.MS")
    project.commit()
    for name in ("source.txt", "built.py"):
        project.write(name, "MS = 2")
    unbuilt = project.gate()
    assert (unbuilt.verdicts["a"], unbuilt.results["a"]["judged_by"]) == ("regressed", "entry")
    assert "has not built. Have the ini key gpuperf_build" in unbuilt
    project.ini(gpuperf_build=f"cp source.txt built.py; echo >> {project.scratch}/builds")
    result = project.gate().results["a"]
    assert (result["verdict"], result["judged_by"]) == ("regressed", "pairs")
    assert (project.scratch / "builds").read_text() == "\n"


@pytest.mark.slow
def test_a_fixture_that_only_one_process_can_hold_still_gets_its_verdict(project):
    source = HOLDS.format(lock=project.scratch / "held", flags="fcntl.LOCK_EX | fcntl.LOCK_NB")
    later = "def test_b(service): pass\n"
    project.recorded(a=1)
    project.tests(source + later)
    project.commit()
    project.tests(source.replace("spend(1)", "spend(2)") + later)
    result = project.gate("-x").results["a"]
    assert (result["verdict"], result["judged_by"]) == ("regressed", "pairs")


def test_only_a_commit_of_this_branchs_history_is_ever_run(project):
    commit(project)
    project.git("switch", "--create", "unreviewed")
    theirs = commit(project)
    project.git("switch", "main")
    for name in (theirs, "unreviewed", "main"):
        with pytest.raises(NoHistory):
            commit_of(project.path, replace(A, recording=Recording(name, clean=True)))


def test_only_the_very_code_can_blame_the_machine_and_an_update_ties_an_entry_again(project):
    project.write("work.py", "MS = 1")
    project.record("import work", a=ON_A_CARD.format("work.MS"))
    project.write("work.py", "MS = 1  # a comment changes no code")
    project.write("README.md", "Nor does a file that the test never reads.")
    project.commit()
    assert project.gate(CARD="1.3").verdicts == {"a": "pass"}

    project.write("work.py", "MS = 1.3")
    project.git("commit", "--all", "--amend", "--no-edit")
    outcome = project.gate()
    assert (outcome.status, outcome.results["a"]["judged_by"]) == (1, "entry")
    assert "only stands in for the code that was recorded" in outcome

    project.write("work.py", "MS = 1.02")
    project.git("commit", "--all", "--amend", "--no-edit")
    assert "it is tied to today's code" in project.update()
    assert project.recorded_ms() == {"a": 1}
    project.commit()
    assert project.gate(CARD="1.3").verdicts == {"a": "pass"}


def test_a_portable_entry_of_another_file_is_missed_when_its_test_is_skipped(project):
    source = "def test_q(gpu_metric): {}; gpu_metric('accuracy', 1, portable=True)"
    project.tests(source.format("pass"))
    project.gate("--gpuperf-update", "--gpuperf-baseline=quality")
    project.recorded(a=1)
    project.tests(source.format("pytest.skip()"), a=1)
    assert "did not run: test_it.py::test_q" in project.gate("--gpuperf-strict")
