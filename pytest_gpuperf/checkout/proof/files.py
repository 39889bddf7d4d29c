"""The files that both sides open. Data is shared, and what a run writes is each side's own."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ...errors import GpuperfError
from ..differences import Differences, holding
from ..side import Side, WorkingTree
from ..views import owners_folder
from .origins import Origins

_WRITES = re.compile(rb"write|dump|save|connect")
_SCRIPT = re.compile(r"(?!.*test)(.*\.(py|sh|cmake|mk)|(.*/)?(Makefile|CMakeLists\.txt))")
_LARGEST_CACHE_BYTES, _MOST_SEARCHED = 2**24, 500
_OWN_PLACE = "Keep it in the tree, in tmp_path, or in a folder that HOME or TMPDIR leads to."


class Collides(Exception):
    """Both sides write one file, so they cannot be alive together."""


class SharedFiles:
    def __init__(self, working: WorkingTree, new: Side, old: Side) -> None:
        self._working, self._new, self._old = working, new, old
        self._differences = Differences(new, old)
        self._has_searched = False
        self._modules = 0, set[Path]()
        self._settled: set[Path] = set()
        # Files from before the run that may be caches, each with the test that opened it.
        self._on_trial: dict[Path, str] = {}
        self._data_folders: set[Path] = set()

    def arrange(self, new: Origins, old: Origins, test: str | None) -> bool:
        """Once both sides have run that test. True if they now have other files than they had."""
        found = [] if self._has_searched else self._written_caches()
        self._has_searched = True
        changes = [self._old.views.hide(file) for file in found]
        changes += [
            self._end_trial(file) for file, at in list(self._on_trial.items()) if at == test
        ]
        for path in old.opened.keys() - self._settled if test is not None else ():
            file = self._old.shared.get(path, path)
            if file in new.opened and not self._old.views.is_safe_to_share(file):
                was_read = old.opened[path] == "read"
                changes.append(self._keep_apart(file, path, was_read, self._code(old), test or ""))
                self._settled |= set() if changes[-1] else {path}
        return any(changes)

    def _code(self, old: Origins) -> set[Path]:
        """The project's modules that the old side has loaded."""
        if self._modules[0] != len(old.loaded):
            own = (str(self._old.tree), str(self._old.site))
            paths = {origin.path for origin in old.loaded if str(origin.path).startswith(own)}
            self._modules = len(old.loaded), {path for path in paths if path.suffix == ".py"}
        return self._modules[1]

    def _written_caches(self) -> list[Path]:
        """No log shows what compiled code opens."""
        environ = self._working.launch.environ
        home = Path(environ.get("XDG_CACHE_HOME") or f"{environ.get('HOME')}/.cache").resolve()
        folders = (
            folder for folder in home.glob("*") if not self._old.views.is_safe_to_share(folder)
        )
        return [file for folder in folders for file in self._written_in(folder)]

    def _written_in(self, folder: Path) -> Iterator[Path]:
        files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
        for file in islice(files, _MOST_SEARCHED):
            if self._working.is_written(file) and not self._working.is_in_a_side(file):
                yield file

    def _keep_apart(
        self, file: Path, opened_as: Path, was_read: bool, code: set[Path], test: str
    ) -> bool:
        working = self._working
        if working.is_written(file):
            is_output = file.suffix in (".log", ".pid") or not file.stat().st_size
            if is_output or (opened_as != file and not was_read):
                return False
            if (is_hidden := self._hide(file)) or opened_as != file:
                return is_hidden
            if not was_read:
                self._settled.add(file)
                raise Collides(f"both sides write {file}")
            raise GpuperfError(f"the old code reads {file}, which this run wrote. {_OWN_PLACE}")
        if working.holds(file) and self._differences.among([working.name_of(file)]):
            raise GpuperfError(
                f"both sides read {file}, which differs. Open it by a path relative to the code."
            )
        is_suspect = file.parent not in self._data_folders and _may_be_a_cache(file, code)
        if is_suspect and self._hide(file):
            self._on_trial[file] = test
            if not working.holds(file):
                self._new.views.hide(file)  # it may hold the old code's answers
            return True
        if any(self._old.tree / name in self._old.shared for name in _with_parents(file, working)):
            self._refuse_if_generated(file, code)
        return False

    def _hide(self, file: Path) -> bool:
        """From the old side, with all that was written beside it."""
        if self._working.holds(file):
            return self._working.unshare(file, self._old)
        views = self._old.views
        if not views.hide(file):
            return False
        *_, root = views.leading_to(file).values()
        for other in self._written_in(owners_folder(file, root)):
            views.hide(other)
        return True

    def _end_trial(self, file: Path) -> bool:
        """What the old code did not make for itself is data after all."""
        del self._on_trial[file]
        is_in_tree, old = self._working.holds(file), self._old
        place = Path(self._working.moved(file, old.tree)) if is_in_tree else old.views.place(file)
        if place.exists():
            return False
        self._data_folders.add(file.parent)
        if is_in_tree:
            self._working.share(file, old)
        for side in (self._new, old):
            side.views.show(file)
        return True

    def _refuse_if_generated(self, file: Path, code: set[Path]) -> None:
        changed = self._differences.among(filter(_SCRIPT.fullmatch, self._new.files))
        scripts = (self._new.tree / name for name in changed if self._old.tree / name not in code)
        for script in holding(file.name, scripts):
            name = self._working.name_of(file)
            raise GpuperfError(
                f"both sides read {name}, which git ignores, and {script.name} has changed, which "
                "may make it. Have the ini key gpuperf_build make the old code's or, if it is the "
                f'same, link it: ln -s "$GPUPERF_TREE/{name}" {name}'
            )

    def refuse_what_is_lacking(self, new: Origins, old: Origins) -> None:
        """Old code may well make do without a generated file, and then does another job."""
        working, had = self._working, {path.name for path in old.opened}
        for file, how in new.opened.items() if self._new.tree == working.path else ():
            if how != "read" or file.name in had or not working.holds(file):
                continue
            name = working.name_of(file)
            is_absent = name not in working.files and not (self._old.tree / name).exists()
            if is_absent and not working.is_written(file) and holding(file.name, self._code(old)):
                raise GpuperfError(
                    f"the working tree reads {name}, which {self._old.name} has not built. Have "
                    "the ini key gpuperf_build build it."
                )


def _with_parents(file: Path, working: WorkingTree) -> list[Path]:
    name = Path(working.name_of(file)) if working.holds(file) else None
    return [name, *name.parents] if name else []


def _may_be_a_cache(file: Path, code: set[Path]) -> bool:
    """By where it lies, or since code that names it writes files."""
    if not file.is_file() or file.stat().st_size > _LARGEST_CACHE_BYTES:
        return False
    naming = holding(file.name, code)
    is_named_so = "cache" in "/".join(file.parts[-4:]).lower()
    return is_named_so or any(_WRITES.search(path.read_bytes()) for path in naming)
