"""The packages that a side pins otherwise than the working tree, and its own copies of them."""

import json
import os
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..inputs import packages
from ..inputs.built import source_of
from . import pins
from .build import Builder
from .differences import Differences
from .proof.origins import Origins
from .side import Side, WorkingTree

_INSTALL_OLD = "Set the ini key gpuperf_install_old = true, and the old side installs its own"
_CONDA_NAMES = {"pytorch": "torch"}


class _Installed(NamedTuple):
    version: str
    # Where it came from, if not from an index.
    origin: dict[str, dict[str, str]]
    files: set[Path]

    def meets(self, rows: Collection[str]) -> bool:
        return any(map(self._meets, map(Requirement, rows)))

    def _meets(self, row: Requirement) -> bool:
        if row.url is None:
            with suppress(ValueError):  # a version of conda's may be no Python one
                return row.specifier.contains(self.version, prereleases=True)
            return False
        url, vcs = row.url.partition("#")[0], self.origin.get("vcs_info", {})
        ref = url.rpartition("@")[2]
        is_commit = vcs.get("commit_id", "").startswith(ref) or vcs.get("requested_revision") == ref
        return is_commit or url == str(self.origin.get("url"))


class _Change(NamedTuple):
    file: str
    before: set[str]
    now: set[str]


class Dependencies:
    def __init__(self, side: Side, working: WorkingTree, builder: Builder) -> None:
        self._side, self._working, self._builder = side, working, builder
        self._path = working.launch.sys_path
        # Those that it has got of its own, each with how it differs from the installed one.
        self.own: dict[str, str] = {}
        # Why the sides' packages are not what their trees ask for; and why it lacks one.
        self.unlike = self.lacking = ""

    @cached_property
    def _changes(self) -> dict[str, _Change]:
        """Over all the files that differ, since a pin may move from one to another."""
        old, new = self._side.original or self._side, self._working.own_side
        names = set(filter(pins.is_read, old.files | new.files))
        changed = Differences(new, old).among(names)
        before, now = ({n: pins.read(side.tree, n) for n in sorted(changed)} for side in (old, new))
        found = {}
        for file, pinned in before.items():
            for name, rows in pinned.items():
                elsewhere = {row for each in now.values() for row in each.get(name, ())}
                rows_now = now[file].get(name, elsewhere)
                if rows != rows_now and (name not in found or any(map(_is_exact, rows))):
                    found[name] = _Change(file, rows, rows_now)
        # A file that has not changed may be the one that this environment follows.
        for file in names - changed if found else ():
            for name, rows in pins.read(new.tree, file).items():
                installed = _installed(name, self._path) if name in found else None
                exact = list(filter(_is_exact, rows))
                if installed and installed.meets(exact) and not installed.meets(found[name].now):
                    del found[name]
        return found

    @cached_property
    def _installed(self) -> dict[str, _Installed | None]:
        return {name: _installed(name, self._path) for name in self._changes}

    def arrange(self, imported: Collection[str], log: Origins, other_log: Origins | None) -> bool:
        """True if it installed any. `other_log` is of the other side, if that has come as far."""
        unlike, wanted = [], []
        loaded = {origin.path for origin in log.loaded} if self._changes else set()
        for name, (file, before, now) in self._changes.items():
            if (installed := self._installed[name]) is None:
                continue
            is_used = packages.shown(name) in imported or (
                name not in packages.of_tools() and not loaded.isdisjoint(installed.files)
            )
            change = f"{file} changes {_shown(max(before))} to {_shown(max(now, default='none'))}"
            if is_used and now and not installed.meets(now):
                unlike.append(f"{change}, but {installed.version} is installed. Install that pin")
            elif is_used and not self._has_its_own(name, installed):
                wanted.append(name)
                unlike.append(f"{change}, but both sides ran {installed.version}. {_INSTALL_OLD}")
        dropped = self._dropped(log, other_log) if other_log else []
        if self._builder.installs_old and (names := {*wanted, *dropped} - self.own.keys()):
            for name in names:
                self._install(max(self._changes[name].before))
            return True
        needs = f"{self._side.name} needs {', '.join(dropped)}, which is no longer installed"
        self.lacking = f"{needs}. {_INSTALL_OLD}" if dropped else ""
        self.unlike = "\n".join(filter(None, [*unlike, self.lacking]))
        return False

    def _has_its_own(self, name: str, installed: _Installed) -> bool:
        """A first upper limit holds back a version that the old code would have had."""
        _, before, now = self._changes[name]
        is_held_back = any(map(_has_a_limit, now)) and not any(map(_has_a_limit, before))
        own = self._own(name)
        return own.meets(before) if own else installed.meets(before) and not is_held_back

    def _own(self, name: str) -> _Installed | None:
        """Its build may have installed it too."""
        return next(map(_described, distributions(name=name, path=[str(self._side.site)])), None)

    def _dropped(self, log: Origins, other_log: Origins) -> list[str]:
        """Those that it misses. A module's name says little of its package's."""
        gone = [n for n, found in self._installed.items() if not found and not self._own(n)]
        missing = log.missing if gone else set()
        modules = {canonicalize_name(origin.module) for origin in missing}
        own = {origin.module for origin in missing if origin.path.is_relative_to(self._side.tree)}
        own -= {origin.module for origin in other_log.missing | other_log.loaded}
        unlisted = [name for name in gone if not self._changes[name].now]
        return [name for name in unlisted if name in modules] or (unlisted if own else [])

    def _install(self, row: str) -> None:
        """With what it needs, where nothing provides that."""
        name = str(canonicalize_name(Requirement(row).name))
        installed = self._installed.get(name)
        self.own[name] = f"{_shown(row)} -> {installed.version if installed else 'none'}"
        tree, change = (self._side.original or self._side).tree, self._changes.get(name)
        options = pins.where_to_find(tree, change.file, name) if change else []
        cwd = (tree / change.file).parent if change else tree
        folder = self._builder.install(row, self._side, options, cwd)
        for needed in _requirements_in(folder):
            other = canonicalize_name(needed.name)
            if other not in self.own and not _installed(other, self._path):
                pinned = self._changes.get(other)
                self._install(max(pinned.before) if pinned else f"{other}{needed.specifier}")


def _shown(row: str) -> str:
    """An address may hold a token."""
    name, _, url = row.partition(" @ ")
    return f"{name} at {re.split('[@/]', url.partition('#')[0])[-1][:40]}" if url else name


def _is_exact(row: str) -> bool:
    return "==" in row or "@" in row


def _has_a_limit(row: str) -> bool:
    return _is_exact(row) or "<" in row or "~=" in row


def _requirements_in(folder: Path) -> Iterator[Requirement]:
    found = distributions(path=[str(folder)])
    rows = (Requirement(text) for each in found for text in each.requires or [])
    return (row for row in rows if row.marker is None or row.marker.evaluate())


def _described(found: Distribution) -> _Installed:
    files = {Path(os.path.realpath(str(file.locate()))) for file in found.files or []}
    return _Installed(found.version, source_of(found), files)


def _installed(name: str, path: list[str]) -> _Installed | None:
    for found in distributions(name=_CONDA_NAMES.get(name, name), path=path):
        return _described(found)
    for file in Path(sys.prefix, "conda-meta").glob(f"{name}-*.json"):  # such as a BLAS
        if (record := json.loads(file.read_bytes()))["name"] == name:
            files = {Path(sys.prefix, each).resolve() for each in record["files"]}
            return _Installed(record["version"], {}, files)
    return None
