"""--gpuperf-against, from outside."""

import shutil

import pytest

AGAINST = "--gpuperf-against=main"


def test_paired_verdicts_leave_the_working_tree_alone(project):
    project.write(".gitignore", ".pytest_cache")
    project.tests(same=1, slower=1, faster=1)
    project.commit()
    project.tests(same=1.01, slower=1.1, faster=0.8)
    before = project.git("status", "--porcelain"), project.git("worktree", "list")
    outcome = project.gate(AGAINST)
    assert outcome.verdicts == {"same": "pass", "slower": "regressed", "faster": "improved"}
    assert outcome.results["slower"]["ratio"] == pytest.approx(1.1, rel=1e-3)
    assert (project.git("status", "--porcelain"), project.git("worktree", "list")) == before
    assert not list((project.scratch / "tmp").glob("gpuperf-*"))


def test_a_folder_works_and_one_unlucky_pair_is_outvoted(project):
    project.tests(a=1)
    shutil.copytree(project.path, project.scratch / "old")
    project.tests(a="1.3 if PROCESS < 3 else 1")
    assert project.gate("--gpuperf-against=../old").verdicts == {"a": "pass"}
    assert "is the working tree itself" in project.gate("--gpuperf-against=.")


@pytest.mark.slow
def test_tests_that_only_one_side_runs(project):
    project.tests(
        same=1, removed=1, was_broken="1 / 0", crashed="os.abort()", was_skipped="pytest.skip()"
    )
    project.commit()
    project.tests(same=1, added=1, was_broken=1, crashed=1, was_skipped=1)
    outcome = project.gate(AGAINST)
    assert outcome.status == 0
    assert outcome.verdicts == {
        "same": "pass",
        "added": "pass",
        "was_skipped": "new",
        "was_broken": "inconclusive",
        "crashed": "inconclusive",
    }
    strict = project.gate(AGAINST, "--gpuperf-strict")
    assert "2 failed, 3 passed" in strict
    assert "did not run: test_it.py::test_removed" in strict


def test_timers_added_removed_or_reordered_never_deadlock(project):
    source = "def test_a(gpu_timer):\n for name in {!r}: gpu_timer(lambda: spend(1), name=name)"
    project.tests(source.format("wxyz"))
    project.commit()
    project.tests(source.format("vxzy"))
    outcome = project.gate(AGAINST)
    assert (outcome.verdicts["a v"], outcome.verdicts["a x"]) == ("new", "pass")
    assert {outcome.verdicts["a y"], outcome.verdicts["a z"]} == {"pass", "inconclusive"}
    assert outcome.run["missing"] == [["test_it.py::test_a", "w", "host"]]


def test_a_build_that_fails_shows_its_output(project):
    project.tests(a=1)
    project.commit()
    project.ini(gpuperf_build="echo no compiler; exit 3")
    outcome = project.gate(AGAINST)
    assert outcome.status != 0
    assert "with status 3 | no compiler" in outcome


def test_a_shallow_clone_gets_a_fetch_command_that_works(project):
    project.tests(a=1)
    project.commit()
    project.git("branch", "topic")
    project.git("clone", "--depth=1", "--branch=topic", project.path.as_uri(), "../clone")
    refused = project.gate("--gpuperf-against=origin/main", cwd="../clone")
    command = refused.output.partition("To fetch it: ")[2].strip()
    assert project.call("sh", "-c", command, cwd="../clone").status == 0
    assert project.gate("--gpuperf-against=origin/main", cwd="../clone").verdicts == {"a": "pass"}


def test_a_pair_shares_its_hash_seed_and_the_next_has_another(project):
    project.env.pop("PYTHONHASHSEED", None)
    project.tests(a="1 + hash('key') % 10**6 / 10**6")
    project.commit()
    result = project.gate(AGAINST).results["a"]
    old, new = (result[side]["host"]["min"] for side in ("old_seconds", "new_seconds"))
    assert new == pytest.approx(old)
    assert old[0] != old[1]


def test_the_sides_must_do_the_same_job(project):
    source = """
    @pytest.mark.parametrize("shape", {})
    def test_shape(gpu_timer, shape): gpu_timer(lambda: spend(shape[0]))
    def test_items(gpu_timer): gpu_timer(lambda: spend(1), items={})
    """
    project.record(source.format([(1, 1), (2, 1)], 200))
    project.commit()
    project.tests(source.format([(3, 1), (2, 1)], 100))
    for mode in ("--gpuperf", AGAINST):
        outcome = project.gate(mode)
        changed = dict.fromkeys(["shape[shape0]", "items"], "incomparable")
        assert outcome.verdicts == changed | {"shape[shape1]": "pass"}
        assert "its items changed from 200 to 100" in outcome
