"""The files that both sides open. Data is shared, and what a run writes is each side's own."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice, product
from pathlib import Path

from ...errors import GpuperfError
from ..differences import Differences, holding, same_content
from ..side import Side, WorkingTree
from ..views import owners_folder
from .builds import is_source
from .origins import Origins

_WRITES = re.compile(rb"""write|dump|\bsave|connect\(|["'][wa]b?\+?["']""")
_KEY = re.compile(r"(?:[0-9a-f]{8,}|\d)+")
_NO_INPUT = re.compile(r"\.(md|rst|py|toml|lock)$|requirements")
_SCRIPT = re.compile(r"(?!.*test)(.*\.(py|sh|cmake|mk)|(.*/)?(Makefile|CMakeLists\.txt))")
_LARGEST_CACHE_BYTES, _MOST_SEARCHED = 2**24, 500
_OWN_PLACE = "Keep it in the tree, in tmp_path, or in a folder that HOME or TMPDIR leads to."


class Collides(Exception):
    """Both sides write one file, so they cannot be alive together."""


class SharedFiles:
    def __init__(self, working: WorkingTree, new: Side, old: Side) -> None:
        self._working, self._new, self._old = working, new, old
        self._differences = Differences(new, old)
        self._settled: set[Path] = set()
        # Files from before the run that may be caches: the test that opened each, and its like.
        self._on_trial: dict[Path, tuple[str, list[Path]]] = {}
        self._data: set[Path] = set()

    def arrange(self, new: Origins, old: Origins, test: str | None) -> bool:
        """Once both sides have run that test. True if they now have other files than they had."""
        if test is None:
            self._working.caches.update(self._written_caches())
            return self._hide(self._working.caches)
        due = [file for file, (at, _) in self._on_trial.items() if at == test]
        changes = list(map(self._end_trial, due))
        theirs = {self._new.shared.get(path, path) for path in new.opened}
        for path in old.opened.keys() - self._settled:
            file = self._old.shared.get(path, path)
            is_hidden_now = any(file in like for _, like in self._on_trial.values())
            if file in theirs and not is_hidden_now and not self._old.views.is_safe_to_share(file):
                changes.append(self._keep_apart(file, path, old, test, any(changes)))
                self._settled |= set() if any(changes) else {path}
        return any(changes)

    def _written_caches(self) -> list[Path]:
        """No log shows what compiled code opens."""
        environ = self._working.launch.environ
        home = Path(environ.get("XDG_CACHE_HOME") or f"{environ.get('HOME')}/.cache").resolve()
        folders = (each for each in home.glob("*") if not self._old.views.is_safe_to_share(each))
        return [file for folder in folders for file in self._written_in(folder)]

    def _written_in(self, folder: Path) -> Iterator[Path]:
        files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
        for file in islice(files, _MOST_SEARCHED):
            if self._working.is_written(file) and not self._working.is_in_a_side(file):
                yield file

    def _keep_apart(self, file: Path, path: Path, old: Origins, test: str, is_void: bool) -> bool:
        """The old side opened it as `path`. Processes that are void will start again anyway."""
        working, was_read = self._working, old.opened[path] == "read"
        if working.is_written(file):
            is_output = file.suffix in (".log", ".pid") or path != file
            if (is_output and not was_read) or not file.stat().st_size:
                return False
            roots = {} if working.holds(file) else self._old.views.leading_to(file)
            beside = [*self._written_in(owners_folder(file, roots.popitem()[1]))] if roots else []
            working.caches.update([file, *beside])
            if (is_hidden := self._hide([file, *beside])) or is_void or path != file:
                return is_hidden
            if was_read:
                raise GpuperfError(f"the old code reads {file}, which this run wrote. {_OWN_PLACE}")
            self._settled.add(file)
            raise Collides(f"both sides write {file}")
        if working.holds(file) and self._differences.among([working.name_of(file)]):
            raise GpuperfError(
                f"both sides read {file}, which differs. Open it by a path relative to the code."
            )
        if file not in self._data and self._may_be_a_cache(file, path, old):
            like = _like(file)
            if self._hide(like, stale_too=True):
                self._on_trial[file] = test, like
                return True
        name = Path(working.name_of(file)) if working.holds(file) else None
        if name and any(self._old.tree / at in self._old.shared for at in (name, *name.parents)):
            self._refuse_if_generated(file, old)
        return False

    def _hide(self, files: Iterable[Path], *, stale_too: bool = False) -> bool:
        """The working tree wrote them itself, unless they are stale: the old code may have."""
        sides = [side for side in (self._old, self._new) if side.site or stale_too]
        changes = [self._working.hide(file, side) for file in files for side in sides]
        return any(changes)

    def _may_be_a_cache(self, file: Path, path: Path, old: Origins) -> bool:
        """By where it lies, or since the code that opens or names it writes files."""
        if not file.is_file() or file.stat().st_size > _LARGEST_CACHE_BYTES:
            return False
        modules = [*holding(file.name, self._modules(old)), old.openers.get(path)]
        sources = (module.read_bytes() for module in modules if module and module.is_file())
        return "cache" in "/".join(file.parts[-4:]).lower() or any(map(_WRITES.search, sources))

    def _modules(self, old: Origins) -> set[Path]:
        own = (str(self._old.tree), str(self._old.site))
        paths = (origin.path for origin in old.loaded if str(origin.path).startswith(own))
        return {path for path in paths if path.suffix == ".py"}

    def _end_trial(self, file: Path) -> bool:
        """What the old code did not make for itself is data after all."""
        _, like = self._on_trial.pop(file)
        if self._working.place(file, self._old).exists():
            self._working.caches.update(like)
            return False
        self._data.update(like)
        for each, side in product(like, (self._new, self._old)):
            self._working.show(each, side)
        return True

    def _refuse_if_generated(self, file: Path, old: Origins) -> None:
        """By a script that no test loads, if that or a file which it names has changed."""
        tree, loaded = self._new.tree, self._modules(old)
        names = filter(_SCRIPT.fullmatch, self._new.files)
        unloaded = (tree / name for name in names if self._old.tree / name not in loaded)
        for script in holding(file.name, unloaded):
            words = set(re.findall(r"[\w.-]+\.\w+", script.read_text(errors="replace")))
            named = (name for name in self._new.files if Path(name).name in words)
            inputs = (name for name in named if not _NO_INPUT.search(name) and not is_source(name))
            if changed := self._differences.among([script.relative_to(tree).as_posix(), *inputs]):
                name = self._working.name_of(file)
                raise GpuperfError(
                    f"both sides read {name}, which git ignores and {script.name} may make, and "
                    f"{min(changed)} has changed. Have the ini key gpuperf_build make the old "
                    f'code\'s or, if it is the same, link it: ln -s "$GPUPERF_TREE/{name}" {name}'
                )

    def refuse_what_is_lacking(self, new: Origins, old: Origins) -> None:
        """Old code may well make do without a generated file, and then does another job."""
        working, had = self._working, {path.name for path in old.opened}
        for file, how in new.opened.items() if self._new.tree == working.path else ():
            if how != "read" or file.name in had or not working.holds(file):
                continue
            name, opener = working.name_of(file), new.openers.get(file)
            is_there = name in working.files or (self._old.tree / name).exists()
            if is_there or working.is_written(file) or ".pytest_cache" in file.parts:
                continue
            is_same_code = opener and same_content(opener, working.place(opener, self._old))
            if is_same_code or holding(file.name, self._modules(old)):
                raise GpuperfError(
                    f"the working tree reads {name}, which {self._old.name} has not built. Have "
                    "the ini key gpuperf_build build it."
                )


def _like(file: Path) -> list[Path]:
    """With those whose names differ only in a shape or a hash, in its folder or beside that."""
    folder, name = (_KEY.sub("*", glob.escape(part)) for part in file.parts[-2:])
    others = islice(file.parent.parent.glob(f"{folder}/{name}"), _MOST_SEARCHED)
    return list({file, *(each for each in others if each.is_file())})
