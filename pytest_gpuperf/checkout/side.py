"""A side is a tree, its build, and the way to start it. The working tree is one; a ref another."""

import json
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ..processes.messages import Launch
from . import caches, git
from .proof.builds import Builds
from .proof.startup import sitecustomize

_STARTUP = str(Path(sitecustomize.__file__).parent)


@dataclass(frozen=True, eq=False)
class Side:
    name: str
    tree: Path
    # Where its build installs, if it has one.
    site: Path | None
    launch: Launch
    # The source files of its tree, by their path in it; and those that today's tests brought.
    files: frozenset[str]
    copied: frozenset[str] = frozenset()


class WorkingTree:
    """The code that the run itself tests. Every side is started as it was, from its own tree."""

    def __init__(
        self, path: Path, rootdir: Path, launch: Launch, scratch: Path, others: Sequence[Path]
    ) -> None:
        """`others` are folders of old code, which may lie inside this tree."""
        self.path, self.rootdir, self.launch, self._scratch = (
            path,
            rootdir.resolve(),
            launch,
            scratch,
        )
        self.nested_trees = [
            os.path.realpath(str(p)) for p in (sys.prefix, sys.base_prefix, scratch, *others)
        ]
        listed = git.listing(path)
        self.files = frozenset(n for n in listed or walk(path) if self.holds(path / n))
        self.builds = Builds(path, self.files)
        self._variables: dict[Path, dict[str, str]] = {}

    def holds(self, path: Path) -> bool:
        return sitecustomize.in_tree(str(path), str(self.path), self.nested_trees)

    def moved(self, location: object, tree: Path) -> str:
        return sitecustomize.moved(str(location), str(self.path), str(tree), self.nested_trees)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def variables(self, site: Path) -> dict[str, str]:
        """For the side that builds into `site`."""
        if site not in self._variables:
            outside = (Path(file) for file in self.launch.built if not self.holds(Path(file)))
            cached = [file for file in outside if self.builds.made_from(file)]
            own = caches.private_variables(self.launch.environ, cached, self.new_folder())
            self._variables[site] = own | {
                "GPUPERF_SITE": str(site),
                "GPUPERF_TREE": str(self.rootdir),
            }
        return self._variables[site]

    @cached_property
    def own_side(self) -> Side:
        return self.side("the working tree", self.path, None)

    def side(self, name: str, tree: Path, site: Path | None) -> Side:
        launch, log = self.launch, str(self.new_folder() / "imports")
        first = [_STARTUP, *([str(site)] if site else [])]
        sys_path = [self.moved(entry, tree) for entry in launch.sys_path]
        environ = {key: self._variable(key, text, tree) for key, text in launch.environ.items()}
        # For any Python that a test starts.
        inherited = [entry for entry in environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        own = [entry for entry in sys_path if entry not in launch.sys_path]
        environ["PYTHONPATH"] = os.pathsep.join(first + own + inherited)
        finder = {"working_tree": str(self.path), "tree": str(tree), "site": str(site or "")}
        environ[sitecustomize.SIDE_VARIABLE] = json.dumps(
            finder | {"nested_trees": self.nested_trees, "log": log}
        )
        cwd = self.moved(launch.cwd, tree)
        launch = replace(
            launch,
            args=[self._argument(text, tree) for text in launch.args],
            cwd=cwd if os.path.isdir(cwd) or tree.is_relative_to(self._scratch) else str(tree),
            sys_path=first[1:] + sys_path,
            environ=environ | (self.variables(site) if site else {}),
            anchor=self.moved(launch.anchor, tree),
            trees=[self.moved(launch.trees[0], tree), launch.trees[0]],
            import_log=log,
        )
        return Side(name, tree, site, launch, self.files if tree == self.path else walk(tree))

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


def walk(tree: Path) -> frozenset[str]:
    names = set()
    for parent, folders, files in os.walk(tree):
        folders[:] = [
            name
            for name in folders
            if name not in (".git", "__pycache__")
            and not os.path.exists(f"{parent}/{name}/pyvenv.cfg")
        ]
        names |= {(Path(parent) / name).relative_to(tree).as_posix() for name in files}
    return frozenset(names)
