"""gpuperf bisect: its search on scripted comparisons, and the whole of it on a repository."""

import pytest

from pytest_gpuperf.commands.bisection.command import Search
from pytest_gpuperf.commands.bisection.commits import Commits
from pytest_gpuperf.commands.bisection.comparison import Unusable
from pytest_gpuperf.commands.bisection.search import narrow

from . import records
from .engine import gated


@pytest.mark.parametrize("culprit", [1, 2, 17, 31, 32])
def test_32_commits_take_five_looks(culprit):
    looks = []
    assert narrow(range(33), lambda at: looks.append(at) or at >= culprit) == [culprit - 1, culprit]
    assert len(looks) == 5


class Repository:
    """Commits whose subject is their name, and whose times are scripted."""

    def __init__(self, project):
        self.project, self.milliseconds, self.lies = project, {}, {}
        project.commit()

    def add(self, name, milliseconds, *command):
        self.project.git(*command or ("commit", "--allow-empty"), f"--message={name}")
        commit = self.project.git("rev-parse", "HEAD").strip()
        self.milliseconds[commit] = milliseconds
        return commit

    def compare(self, old, new, *, with_causes):
        times = [self.milliseconds[old], self.lies.pop(new, self.milliseconds[new])]
        if None in times:
            raise Unusable("it does not build")
        pair = [records.measurement(ms / 1000, turns_s={"host": [ms] * 9}) for ms in times]
        return [gated([pair] * 20, mode="against")]

    def search(self):
        good, *_, bad = self.milliseconds
        said, (whole,) = [], self.compare(good, bad, with_causes=True)
        search = Search(Commits(self.project.path), self, whole.key, ["-k", "a b"], said.append)
        return search.run(good, bad, whole), said

    def line(self, *times):
        return [self.add(f"c{number}", ms) for number, ms in enumerate(times)]


@pytest.fixture
def repository(project):
    return Repository(project)


def test_broken_commits_are_skipped(repository):
    commits = repository.line(1, 1, None, None, None, 1, 2, 2)
    found, said = repository.search()
    assert (found, said[-1]) == (True, f"first slow commit: {commits[6]} c6")


def test_a_broken_parent_leaves_candidates(repository):
    repository.line(1, 1, None, 2, 2)
    found, said = repository.search()
    assert not found
    assert "cannot be told apart" in said[-3]
    assert [line.split()[-1] for line in said[-2:]] == ["c2", "c3"]


def test_a_wrong_turn_is_noticed_and_undone(repository):
    commits = repository.line(1, 1, 1, 1, 1, 1, 1, 2, 2)
    repository.lies[commits[4]] = 2
    assert repository.search()[1][-1].endswith("c7")


@pytest.mark.parametrize(
    ("times", "is_found"), [((1, 1.2, 1.2, 2), True), ((1, 1.03, 1.06, 1.09, 1.12), False)]
)
def test_several_steps_are_said_to_be(repository, times, is_found):
    repository.line(*times)
    found, said = repository.search()
    assert found == is_found
    assert any("built up in several steps" in line for line in said)


def test_the_command_for_the_next_step_selects_the_same_tests(repository):
    commits = repository.line(1, 1.2, 1.2, 2)
    _, said = repository.search()
    assert f"Go on with: gpuperf bisect {commits[1][:12]} {commits[3][:12]} -- -k 'a b'" in said


@pytest.mark.parametrize(("on_branch", "culprit"), [(2, "b1"), (1, "merge")])
def test_it_follows_a_merge_into_its_branch(repository, on_branch, culprit):
    repository.line(1, 1)
    repository.project.git("switch", "--create", "topic")
    for number, ms in enumerate([1, on_branch, on_branch]):
        repository.add(f"b{number}", ms)
    repository.project.git("switch", "main")
    repository.add("beside", 1)
    repository.add("merge", 2, "merge", "--no-ff", "topic")
    repository.add("after", 2)
    found, said = repository.search()
    assert (found, said[-1].split()[-1]) == (True, culprit)


@pytest.mark.slow
def test_the_suggested_command_finds_the_commit_and_leaves_the_tree_alone(project):
    def library(source):
        project.write("lib.py", f"from scripted import spend\ndef work():\n    return {source}\n")
        project.commit()

    project.tests("import lib", a="lib.work() and 0.5")
    library("spend(1)")
    project.update()
    library("spend(1) +")
    library("spend(1.0)")
    library("spend(3)")
    culprit = project.git("rev-parse", "HEAD").strip()
    advice = next(line for line in project.gate().output.splitlines() if "Find the commit" in line)
    project.write("lib.py", "def work(): 1 / 0\n")
    before = sorted(project.path.rglob("*"))
    outcome = project.call("sh", "-c", advice.partition(": ")[2])
    assert outcome.status == 0, outcome
    assert outcome.output.splitlines()[-1] == f"first slow commit: {culprit} state"
    assert "skip" in outcome
    assert "SyntaxError" in outcome
    assert "after --" in project.gpuperf("bisect", "HEAD^", "test_it.py")
    assert "function spend (scripted.py)" in outcome
    assert sorted(project.path.rglob("*")) == before
    assert "must be an ancestor" in project.gpuperf("bisect", "HEAD", "HEAD^")


@pytest.mark.slow
def test_todays_helpers_and_the_tests_before_are_used_where_they_are_needed(project):
    library = (
        "from scripted import spend\nseen = set()\ndef work(n): return seen.add(n) or spend({})"
    )
    project.ini(pythonpath=".", gpuperf_min_time="30ms")
    project.write("tests/helpers.py", "")
    for cost in ("1", "len(seen)"):
        project.write("lib.py", library.format(cost))
        project.commit()
    project.write("tests/helpers.py", "SIZE = 1")
    source = "import lib\nfrom helpers import SIZE\ndef test_first(): lib.work(2)"
    project.tests(source, "tests/test_it.py", a="lib.work(SIZE)")
    outcome = project.gpuperf("bisect", "HEAD~")
    assert outcome.status == 0, outcome
    assert "the tests need today's helpers" in outcome


def test_the_advice_works_in_a_shallow_clone_for_a_slowdown_in_the_test_itself(project):
    for ms in (1, 2):
        project.tests(a=ms)
        project.commit()
    good = project.git("rev-parse", "--short", "HEAD~").strip()
    project.git("clone", "--depth=1", f"file://{project.path}", "../clone")
    advice = project.gpuperf("bisect", good, cwd="../clone").output.partition("To fetch it: ")[2]
    assert project.call("sh", "-c", advice, cwd="../clone").status == 0
    outcome = project.gpuperf("bisect", good, cwd="../clone")
    assert outcome.status == 0, outcome
    assert "each commit runs its own" in outcome
