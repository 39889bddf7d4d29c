"""Which baseline entries this run should have visited, and which no longer have a test."""

import ast
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import pytest

from ..devices import registry
from ..model import DEFAULT_TIMER, Baseline, Key
from . import keys, options
from .outcomes import Outcomes
from .runner import Collection, Runner

_FILTERS = {"keyword": "-k", "lf": "--lf", "stepwise": "--stepwise", "pyargs": "--pyargs"}
# In `addopts`, these are part of what a full run means to the project.
_PARTIAL_IF_TYPED = ("-m", "--ignore", "--deselect")


def _under(id: str, paths: Iterable[str]) -> bool:
    file = id.partition("::")[0]
    return any(path in (".", file) or file.startswith(f"{path}/") for path in paths)


def _function(id: str) -> tuple[str, str]:
    """The test's file and the name of its function."""
    parts = id.partition("[")[0].split("::")
    return parts[0], parts[-1]


@cache
def _defined_in(file: Path) -> set[str]:
    nodes = ast.walk(ast.parse(file.read_bytes())) if file.suffix == ".py" else ()
    return {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}


class Scope:
    def __init__(self, config: pytest.Config, runner: Runner, outcomes: Outcomes) -> None:
        self._config, self._anchor, self._outcomes = config, runner.anchor, outcomes
        self.collection: Collection = runner.collection
        self._gone: dict[str, bool] = {}

    def timed(self) -> list[str]:
        """The timed tests that were selected."""
        return sorted(set(self.collection.timed))

    def is_part_of(self, baseline: Baseline) -> bool:
        is_selected = self.why_partial() or self.collection.deselected
        return bool(is_selected) and not {e.id for e in baseline.entries}.issubset(self.timed())

    @property
    def filter(self) -> str | None:
        """What makes this run take only some of the tests in its paths."""
        if any("::" in argument for argument in self._config.args):
            return "a test id"
        option = self._config.option
        return next((flag for name, flag in _FILTERS.items() if getattr(option, name, None)), None)

    def _paths(self) -> list[str]:
        start = self._config.invocation_params.dir
        files = (argument.partition("::")[0] for argument in self._config.args)
        return [keys.relative(start / file, self._anchor) for file in files]

    def _file(self, id: str) -> Path:
        return self._anchor / id.partition("::")[0]

    def _is_ignored(self, id: str) -> bool:
        start, option = self._config.invocation_params.dir, self._config.option
        paths = [keys.relative(start / path, self._anchor) for path in option.ignore or []]
        globs = [str(start / glob) for glob in option.ignore_glob or []]
        places = [self._file(id), *self._file(id).parents]
        return _under(id, paths) or any(fnmatch(str(p), glob) for glob in globs for p in places)

    def why_partial(self) -> str | None:
        config = self._config
        if self.filter:
            return self.filter
        for flag in _PARTIAL_IF_TYPED:
            if any(str(argument).startswith(flag) for argument in config.invocation_params.args):
                return flag
        paths = self._paths()
        root = keys.relative(config.rootpath, self._anchor)
        testpaths = (config.rootpath / path for path in config.getini("testpaths"))
        whole = [keys.relative(path, self._anchor) for path in testpaths]
        covered = root in paths or (whole and all(_under(path, paths) for path in whole))
        return None if covered or config.args_source.name == "TESTPATHS" else "a path"

    def _ran(self) -> set[str]:
        """Whether they measured anything or not."""
        return {r.id for r in self._outcomes.results} | {trial.id for trial in self._outcomes.idle}

    def _is_left_out(self, id: str) -> bool:
        return id in self.collection.left_out or _under(id, self.collection.left_out)

    def accounts_for(self) -> Callable[[str], bool]:
        """Whether it is no removal that a test of the old code has no result now."""
        present = {result.id for result in self._outcomes.results} | self._outcomes.failed_ids
        ran, is_narrowed = self._ran(), self.filter not in (None, "-k")
        dropped = set(self.collection.collected) - set(self.collection.deselected)

        def is_accounted_for(id: str) -> bool:
            if id in present or id in ran:
                return id in present
            return id in dropped or self._is_left_out(id) or (is_narrowed and self._is_defined(id))

        return is_accounted_for

    def _is_defined(self, id: str) -> bool:
        try:
            return self._file(id).is_file() and _function(id)[1] in _defined_in(self._file(id))
        except SyntaxError:  # in a file that this run did not collect
            return True

    def is_gone(self, id: str) -> bool:
        """As far as that can be told before the run is over."""
        if id not in self._gone:  # each new test asks about many entries
            known = self.collection.collected
            self._gone[id] = id not in known and (
                (not self.filter and _function(id) in map(_function, known))
                or not self._is_defined(id)
            )
        return self._gone[id]

    def missing(self, unvisited: Sequence[Key]) -> list[Key]:
        """Entries in the paths that were run, unless their test was deselected or ignored."""
        if self.filter:
            ran = self._ran()
            unvisited = [key for key in unvisited if key.id in ran]
        paths, excused = self._paths(), {*self.collection.deselected, *self._outcomes.failed_ids}
        measured = {(result.id, result.timer) for result in self._outcomes.results}
        named_device = options.value(self._config, "device") != "auto"
        # pytest drops a folder of `testpaths` that is gone.
        is_whole = self._config.args_source.name == "TESTPATHS"
        return [
            key
            for key in unvisited
            if (_under(key.id, paths) or (is_whole and not self._file(key.id).exists()))
            and key.id not in excused
            and not self._is_ignored(key.id)
            and not self._is_left_out(key.id)
            # One card's file may hold a test under several back ends, and a run uses one.
            and not (key[:2] in measured and (named_device or registry.is_usable(key.backend)))
        ]

    def idle(self, unvisited: Sequence[Key]) -> list[Key]:
        """Entries whose test ran, or was skipped, and gave no such result."""
        ran = self._ran() - self._outcomes.failed_ids
        return [key for key in unvisited if key.id in ran]

    def without_device(self) -> list[Key]:
        idle = self._outcomes.idle
        return sorted(
            {Key(t.id, DEFAULT_TIMER, t.absent_backend) for t in idle if t.absent_backend}
        )

    def absent_backends(self, unvisited: Sequence[Key]) -> list[str]:
        skipped = {(key.id, key.backend) for key in self.without_device()}
        return sorted({key.backend for key in unvisited if (key.id, key.backend) in skipped})

    def orphans(self, unvisited: Sequence[Key]) -> list[Key]:
        """Entries whose test is gone, or ran on their back end without their timer."""
        collection, files = self.collection, set(self.collection.files)
        known = set(collection.collected)
        functions = set(map(_function, known))
        ran = {(result.id, result.backend) for result in self._outcomes.results}

        def is_gone(id: str) -> bool:
            file, name = _function(id)
            if file not in files:
                return not self._file(id).exists()
            if (file, name) not in functions:  # a condition or a hook may be hiding it
                return name not in _defined_in(self._file(id))
            return id not in known and id.partition("[")[0] not in collection.empty

        unvisited = [key for key in unvisited if key[:2] not in self._outcomes.skipped]
        return [key for key in unvisited if (key.id, key.backend) in ran or is_gone(key.id)]
