"""The digest of each test's code, for the entries that this run may give."""

import time
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

import pytest

from ..checkout import git
from ..checkout.digest import Digests
from ..checkout.side import walk
from ..schedule.case import Case
from . import options
from .ids import tree_of


class CodeDigests:
    def __init__(self, config: pytest.Config, anchor: Path) -> None:
        self._anchor, self._began = anchor.resolve(), time.time()
        self._tree = tree_of(config.rootpath)
        self._baselines = options.baseline_dir(config).resolve()
        mode = options.mode(config)
        # `gpuperf accept` can make entries of a run file.
        self._is_needed = mode == "update" or (mode == "gate" and config.option.gpuperf_json)

    def of_tree(self, tree: Path, files: Collection[str], began: float = float("inf")) -> Digests:
        """The baselines are no part of the code that they record."""
        code = (name for name in files if not self._is_a_baseline(name))
        return Digests(tree, code, began)

    def _is_a_baseline(self, name: str) -> bool:
        is_ours = name.endswith((".json", ".gitattributes"))
        return is_ours and (self._tree / name).parent == self._baselines

    @cached_property
    def _today(self) -> Digests:
        return self.of_tree(self._tree, git.listing(self._tree) or walk(self._tree), self._began)

    def of(self, case: Case) -> str | None:
        return self._today.of_test(self._anchor, case.trial.id) if self._is_needed else None
