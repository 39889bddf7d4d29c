"""A side is a tree, its build, and the way to start it. The working tree is one; a ref another."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ..processes.messages import Launch
from . import git, ignored
from .proof.builds import Builds
from .proof.startup import sitecustomize
from .views import Views

_STARTUP = str(Path(sitecustomize.__file__).parent)


@dataclass(frozen=True, eq=False)
class Side:
    name: str
    tree: Path
    # Where its build installs. The working tree has none.
    site: Path | None
    views: Views
    start: Launch
    # The source files of its tree, by their path in it; and those that today's tests brought.
    files: frozenset[str]
    copied: frozenset[str] = frozenset()
    commit: str | None = None
    # The side that it is a copy of, if any.
    original: "Side | None" = None
    # The ignored data in its tree, each with its original in the working tree.
    shared: dict[Path, Path] = field(default_factory=dict)

    @property
    def launch(self) -> Launch:
        return replace(self.start, environ=self.start.environ | self.views.variables)


class WorkingTree:
    """The code that the run itself tests. Every side is started as it was, from its own tree."""

    def __init__(
        self, path: Path, rootdir: Path, launch: Launch, scratch: Path, others: Sequence[Path]
    ) -> None:
        """`others` are folders of old code, which may lie inside this tree."""
        self.path, self.rootdir, self.launch = path, rootdir.resolve(), launch
        self._scratch = scratch
        nested = (sys.prefix, sys.base_prefix, scratch, *others)
        self.nested_trees = [os.path.realpath(str(tree)) for tree in nested]
        self.files = frozenset(n for n in git.listing(path) if self.holds(path / n))
        self.builds = Builds(path, self.files)
        # The files that every other side must make for itself.
        self.caches: set[Path] = set()

    def holds(self, path: Path) -> bool:
        return sitecustomize.in_tree(str(path), str(self.path), self.nested_trees)

    def is_in_a_side(self, path: Path) -> bool:
        return any(path.is_relative_to(tree) for tree in (str(self.path), *self.nested_trees))

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def is_written(self, file: Path) -> bool:
        """Since the run began."""
        return file.is_file() and self.launch.began <= file.stat().st_mtime <= time.time() + 1

    def built_outside(self) -> list[Path]:
        """The compiled files that the run's own tests used from outside the tree."""
        outside = (f for f in map(Path, self.launch.built) if not self.holds(f) and f.exists())
        return [file for file in outside if not self.own_side.views.is_safe_to_share(file)]

    @cached_property
    def _ignored_data(self) -> dict[Path, bool]:
        """Each file or folder, with whether it is cheap to copy."""
        return ignored.data_in(self.path, self.holds)

    def share_data(self, side: Side) -> None:
        """After its build, which has the first say. A folder that the user named is left alone."""
        if not side.tree.is_relative_to(self._scratch):
            return
        for original, is_copied in self._ignored_data.items():
            if original.exists() and not self.is_written(original):
                self._share(original, side, is_copied=is_copied)
        # What lies beside the tree, which a relative path or a committed link may lead to.
        for folder in ignored.folders_beside(self.path):
            if not os.path.lexists(link := side.tree.parent / folder.name):
                link.symlink_to(folder)

    def _share(self, original: Path, side: Side, *, is_copied: bool) -> None:
        target = self.place(original, side)
        is_free = not os.path.lexists(target) or (original.is_dir() and not target.is_symlink())
        # A folder that the build linked leads out of that tree.
        if is_free and target.parent.resolve().is_relative_to(side.tree):
            with suppress(FileExistsError, NotADirectoryError):  # the old code has a file there
                target.parent.mkdir(parents=True, exist_ok=True)
                ignored.share(original, target, is_copied=is_copied)
                side.shared[target] = original

    def place(self, file: Path, side: Side) -> Path:
        """Where that side has a file of its own in place of this one."""
        return side.tree / self.name_of(file) if self.holds(file) else side.views.place(file)

    def hide(self, file: Path, side: Side) -> bool:
        """False if that side does not see it, or cannot be kept from it."""
        if not self.holds(file):
            return side.views.hide(file)
        if is_shared := bool(side.shared.pop(target := self.place(file, side), None)):
            target.unlink(missing_ok=True)
        return is_shared

    def show(self, file: Path, side: Side) -> None:
        if not self.holds(file):
            side.views.show(file)
        elif side.site:
            self._share(file, side, is_copied=True)

    def moved(self, location: object, tree: Path) -> str:
        return sitecustomize.moved(str(location), str(self.path), str(tree), self.nested_trees)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch, prefix=""))

    @cached_property
    def own_side(self) -> Side:
        return self.side("the working tree", self.path, None)

    def side(self, name: str, tree: Path, site: Path | None, views: Views | None = None) -> Side:
        launch, log = self.launch, str(self.new_folder() / "imports")
        views = views or Views(launch.environ, self.new_folder())
        if site:
            views.variables.setdefault("TORCH_EXTENSIONS_DIR", str(self.new_folder()))
            views.variables |= {"GPUPERF_SITE": str(site), "GPUPERF_TREE": str(self.rootdir)}
        first = [_STARTUP, *([str(site)] if site else [])]
        sys_path = [self.moved(entry, tree) for entry in launch.sys_path]
        environ = {key: self._variable(key, text, tree) for key, text in launch.environ.items()}
        # For any Python that a test starts.
        inherited = [entry for entry in environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        own = [entry for entry in sys_path if entry not in launch.sys_path]
        environ["PYTHONPATH"] = os.pathsep.join(first + own + inherited)
        finder = {"working_tree": str(self.path), "tree": str(tree), "site": str(site or "")}
        told = finder | {"nested_trees": self.nested_trees, "log": log}
        environ[sitecustomize.SIDE_VARIABLE] = json.dumps(told)
        cwd = self.moved(launch.cwd, tree)
        launch = replace(
            launch,
            args=[self._argument(text, tree) for text in launch.args],
            cwd=cwd if os.path.isdir(cwd) or tree.is_relative_to(self._scratch) else str(tree),
            sys_path=first[1:] + sys_path,
            environ=git.outside_a_hook(environ),
            anchor=self.moved(launch.anchor, tree),
            trees=[self.moved(launch.trees[0], tree), launch.trees[0]],
            import_log=log,
        )
        files = self.files if tree == self.path else git.walk(tree)
        return Side(name, tree, site, views, launch, files)

    def _argument(self, text: str, tree: Path) -> str:
        option, equals, value = text.partition("=") if text.startswith("-") else ("", "", text)
        return option + equals + (self.moved(value, tree) if os.path.isabs(value) else value)

    def _variable(self, name: str, text: str, tree: Path) -> str:
        """Code is never found in the working tree. Data that only it has still is."""

        def there(part: str) -> str:
            path = self.moved(part, tree) if os.path.isabs(part) else part
            is_search_path = name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
            return path if is_search_path or os.path.exists(path) else part

        is_tools_own = name.startswith(("GIT", "GPUPERF_", "TMP", "TEMP", "HOME"))
        return text if is_tools_own else os.pathsep.join(map(there, text.split(os.pathsep)))
