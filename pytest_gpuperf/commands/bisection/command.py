"""From two ends to the first slow commit, saying each step."""

import math
import shlex
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ...checkout import git
from ...errors import GpuperfError
from ...formats.files import scratch_errors
from ...model import Key, Result
from ...processes.cleanup import Cleanup
from ...reports import table
from ...reports.rows import Row
from ...units import change, count
from .commits import Commits
from .comparison import Comparisons, Tests, Unusable
from .search import narrow

# A commit that explains less of the whole slowdown than this is one step of several.
_MOST_OF_IT = 0.7
_SEARCHES = 3


def bisect(good: str, bad: str, pytest_args: Sequence[str], say: Callable[[str], None]) -> bool:
    """Whether it found the commit."""
    if not (trees := git.enclosing_trees(Path())):
        raise GpuperfError("this is no git repository. Run gpuperf bisect in your project's.")
    commits = Commits(trees[0])
    first, last = commits.ends(good, bad)
    with scratch_errors(), closing(Cleanup()) as cleanup:
        say(f"good  {commits.describe(first)}")
        say(f"bad   {commits.describe(last)}")
        comparisons = Comparisons(trees[0], pytest_args, cleanup)
        results, left_out = _compare_the_ends(comparisons, first, last, say)
        if all(result.verdict == "failed" for result in results):
            raise GpuperfError("\n".join(["no test runs on both ends:", *left_out[:5]]))
        for cause in left_out:
            say(f"left out: {cause}")
        if not (slower := list(filter(_has_regressed, results))):
            for result in (r for r in results[:5] if r.verdict != "failed"):
                say(f"{result.key}: {result.verdict}, {_finding(result)}")
            say(f"{bad} is not shown to be slower than {good} here, so there is nothing to find")
            if not git.is_clean(trees[0], []):
                say("The working tree has changes that are not committed, and were not compared.")
            return False
        say(f"{slower[0].key}: {_finding(slower[0])}")
        if others := [str(result.key) for result in slower[1:]]:
            say(f"also slower, but not searched for: {table.some(others, 3)}")
        comparisons.only = slower[0].key
        search = Search(commits, comparisons, slower[0].key, pytest_args, say)
        return search.run(first, last, slower[0])


def _compare_the_ends(
    comparisons: Comparisons, good: str, bad: str, say: Callable[[str], None]
) -> tuple[list[Result], list[str]]:
    """The results, and why any test is left out. What shows a slowdown serves the whole search.

    If each commit got whichever tests ran on it, the one where that changed would be blamed.
    """

    def attempt(tests: Tests) -> tuple[list[Result], list[str]]:
        left_out = comparisons.select(bad, tests)
        results = table.worst_first(comparisons.compare(good, bad, with_causes=True))
        left_out += [f"{r.key}: {r.reason}" for r in results if r.verdict == "failed"]
        return results, left_out

    first = results, left_out = attempt("today")
    others: dict[Tests, str] = {}
    if left_out:
        others["helpers"] = "the tests need today's helpers, so each commit gets those too"
    if comparisons.tests_differ(good, bad):
        others["own"] = "the slowdown lies in the tests themselves, so each commit runs its own"
    for tests, why in () if any(map(_has_regressed, results)) else others.items():
        found = attempt(tests)
        if any(map(_has_regressed, found[0])):
            say(why)
            return found
        first = found if all(result.verdict == "failed" for result in first[0]) else first
    return first


def _finding(result: Result) -> str:
    reasons = (found.reason for found in result.comparisons if found.reason and not found.is_budget)
    return next(reasons, "") or result.reason.partition("\n")[0] or str(Row.of(result))


@dataclass(frozen=True)
class Search:
    commits: Commits
    comparisons: Comparisons
    key: Key
    pytest_args: Sequence[str]
    say: Callable[[str], None]

    def _compare(self, old: str, new: str, *, with_causes: bool) -> Result:
        results = self.comparisons.compare(old, new, with_causes=with_causes)
        result = next(result for result in results if result.key == self.key)
        if result.verdict in ("failed", "incomparable", "new") or result.shown is None:
            raise Unusable(result.reason)
        return result

    def run(self, good: str, bad: str, whole: Result) -> bool:
        """`whole` is the regression from `good` to `bad`."""
        line = self.commits.line(good, bad)
        self.say(f"searching {count(len(line) - 1, 'commit')}")
        known: dict[str, bool | None] = {}

        def is_slow(commit: str, *, anew: bool = False) -> bool | None:
            if anew or commit not in known:
                known[commit] = self._probe(good, commit)
            return known[commit]

        for _ in range(_SEARCHES):
            before, *untested, culprit = narrow(line, is_slow)
            if untested:
                self.say("these cannot be told apart, since only the last can be tested:")
                return self._list([*untested, culprit])
            is_whole = (before, culprit) == (good, bad)
            step = whole if is_whole else self._compare(before, culprit, with_causes=True)
            if _has_regressed(step):
                return self._found(before, culprit, step, whole, bad)
            # Noise may have sent the search the wrong way.
            ends = {at: known[at] for at in (before, culprit) if at in known}
            if all(is_slow(at, anew=True) == was_slow for at, was_slow in ends.items()):
                break
        self.say(f"{culprit[:12]} against its parent: {step.verdict}, {_finding(step)}")
        if step.verdict == "inconclusive":
            self.say("noise keeps the candidates from being told apart. The likeliest:")
        else:
            self.say("the slowdown built up in several steps, and no single one is shown to be")
            self.say("over the limit. Their sum passes it at:")
        return self._list([culprit])

    def _list(self, commits: Sequence[str]) -> bool:
        for commit in commits:
            self.say(f"  {self.commits.describe(commit)}")
        return False

    def _probe(self, good: str, commit: str) -> bool | None:
        name = self.commits.describe(commit)
        try:
            result = self._compare(good, commit, with_causes=False)
        except Unusable as error:
            self.say(f"  skip  {'':>7}  {name} ({str(error).splitlines()[0].rstrip(':')})")
            return None
        # Pairs that disagree show a commit near the limit, which has at least some of the slowdown.
        is_near = result.shown is not None and result.shown.outcome == "inconclusive"
        is_slow = _has_regressed(result) or is_near
        self.say(f"  {'slow' if is_slow else 'fast'}  {Row.of(result).cells['delta']:>7}  {name}")
        return is_slow

    def _found(self, before: str, culprit: str, step: Result, whole: Result, bad: str) -> bool:
        if _share(step, whole) < _MOST_OF_IT:
            self.say(
                f"the slowdown built up in several steps: this one is {change(step.ratio or 1)} of "
                f"{change(whole.ratio or 1)} in all."
            )
            if culprit != bad:
                command = ["gpuperf", "bisect", culprit[:12], bad[:12], "--", *self.pytest_args]
                self.say(f"Go on with: {shlex.join(command).removesuffix(' --')}")
        if branch := self._slow_branch(before, culprit):
            self.say(f"it came with the branch that {self.commits.describe(culprit)} merged")
            return self.run(*branch)
        self.say(f"against its parent: {_finding(step)}")
        for cause in step.causes:
            self.say(f"  {cause}")
        subject = self.commits.describe(culprit).partition(" ")[2]
        self.say(f"first slow commit: {culprit} {subject}")
        return True

    def _slow_branch(self, before: str, merge: str) -> tuple[str, str, Result] | None:
        """None if the merge itself is at fault, or if its branches cannot be tested."""
        for tip in self.commits.parents(merge):
            if (fork := self.commits.merge_base(before, tip)) in ("", tip):
                continue  # it brought no commit of its own, or shares no history
            try:
                if _has_regressed(result := self._compare(fork, tip, with_causes=True)):
                    return fork, tip, result
            except Unusable as error:
                self.say(f"the merged branch cannot be tested: {str(error).splitlines()[0]}")
        return None


def _has_regressed(result: Result) -> bool:
    """Against the other commit. A budget may be broken at both."""
    return any(not found.is_budget for found in result.regressions)


def _share(step: Result, whole: Result) -> float:
    """The most of the whole slowdown that the step may explain."""
    if not (whole.is_slower and step.ratio_interval and whole.ratio):
        return 1.0
    return max(math.log(end) / math.log(whole.ratio) for end in step.ratio_interval)
