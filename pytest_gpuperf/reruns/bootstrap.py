"""The script that starts a fresh pytest. It runs before anything else is imported.

It reads its launch settings from the first line of its input, moves its pipes out of pytest's
way, and, on the old side of a comparison, points imports at the old code.
"""

import json
import os
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

CHILD_VARIABLE = "GPUPERF_CHILD"


def in_working_tree(path: Path, tree: Path, old_tree: Path) -> bool:
    """A virtual environment, or the old code itself, may lie inside the tree without being it."""
    if not path.is_relative_to(tree):
        return False
    guests = [Path(os.path.realpath(p)) for p in (sys.prefix, sys.base_prefix, old_tree)]
    if any(path.is_relative_to(g) and not tree.is_relative_to(g) for g in guests):
        return False
    return not {"site-packages", "dist-packages"} & set(path.relative_to(tree).parts)


def moved(location: str, tree: Path, old_tree: Path) -> str:
    path = Path(os.path.realpath(location))
    inside = in_working_tree(path, tree, old_tree)
    return str(old_tree / path.relative_to(tree)) if inside else location


class OldCodeFinder:
    """Catches editable installs that work through an import hook instead of `sys.path`."""

    def __init__(self, tree: Path, old_tree: Path) -> None:
        self._trees = tree, old_tree

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "pytest_gpuperf":  # both sides are measured by one version of this plugin
            return PathFinder.find_spec(name, [str(Path(__file__).parents[2])])
        if name.startswith("pytest_gpuperf."):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
        spec = next(filter(None, specs), None)
        if not spec or not spec.has_location or not spec.origin:
            return spec
        origin = moved(spec.origin, *self._trees)
        if origin == spec.origin:
            return spec
        if not os.path.exists(origin):
            raise ModuleNotFoundError(
                f"No module named {name!r} in the old code. If it is built, set gpuperf_build.",
                name=name,
            )
        return spec_from_file_location(name, origin)


def main() -> None:
    launch = json.loads(sys.stdin.buffer.readline())
    launch["pipes"] = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path[:] = launch.pop("sys_path")
    if launch["old"]:
        sys.meta_path.insert(0, OldCodeFinder(Path(launch["old"][0]), Path(launch["old"][1])))
    sys.argv[1:] = launch.pop("args")
    os.environ[CHILD_VARIABLE] = json.dumps(launch)
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
