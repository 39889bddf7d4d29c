"""Today's tests on the old code: a copy of the old side, with what those tests need."""

import os
import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path, PurePosixPath

from .side import Side, WorkingTree

_MODULE_SUFFIXES = (".py", ".pyc", ".so", ".pyd")


def copy_onto(
    old: Side,
    working: WorkingTree,
    test_files: Collection[Path],
    ini_file: Path | None,
    *,
    all_helpers: bool = False,
) -> Side:
    tree = working.new_folder() / old.tree.name
    skipped = shutil.ignore_patterns(".git", "__pycache__")
    shutil.copytree(old.tree, tree, symlinks=True, ignore=skipped, copy_function=_link_or_copy)
    given = [path.resolve() for path in (*test_files, *([ini_file] if ini_file else []))]
    names = {path.relative_to(working.path).as_posix() for path in given if working.holds(path)}
    copied = names | _needed_by(names, old, working, all_helpers)
    for name in copied:
        target = tree / name
        # A folder that gpuperf_build linked leads out of this copy, perhaps to the working tree.
        if target.parent.resolve().is_relative_to(tree) and not target.is_dir():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)  # it may be a link to the old side's own file
            shutil.copy(working.path / name, target, follow_symlinks=False)
    side = working.side(old.name, tree, old.site, old.views)
    Path(side.launch.cwd).mkdir(parents=True, exist_ok=True)
    shared = {tree / path.relative_to(old.tree): source for path, source in old.shared.items()}
    side = replace(side, files=old.files, copied=frozenset(copied), shared=shared, original=old)
    working.share_data(side)
    return side


def _needed_by(tests: set[str], old: Side, working: WorkingTree, all_helpers: bool) -> set[str]:
    """Their conftests; and helpers and data, if the old code has no such file.

    A file that the old code has may be what is being timed, so it stays the old one. With
    `all_helpers`, those in the tests' own folders are today's all the same.
    """
    above = {folder for name in tests for folder in PurePosixPath(name).parents}
    conftests = {(folder / "conftest.py").as_posix() for folder in above} & working.files
    homes = {PurePosixPath(name).parent for name in tests | conftests}
    homes = {folder for folder in homes if _holds_only_tests(folder, old, working)}
    packages = {(folder / "__init__.py").as_posix() for folder in above}
    added = {
        name
        for name in working.files - old.files
        if not name.endswith(_MODULE_SUFFIXES)
        or name in packages
        or not homes.isdisjoint(PurePosixPath(name).parents)
    }
    if all_helpers:
        helpers = (PurePosixPath(name) for name in working.files if name.endswith(".py"))
        added |= {str(h) for h in helpers if not homes.isdisjoint(h.parents) or _is_named_so(h)}
    return conftests | {name for name in added if not _replaces_a_module(name, old)}


def _is_named_so(module: PurePosixPath) -> bool:
    return any(word in module.stem for word in ("test", "helper", "fixture"))


def _holds_only_tests(folder: PurePosixPath, old: Side, working: WorkingTree) -> bool:
    """At the top, or in a package with code of its own, a new module may be the library's."""
    path = working.path / folder
    if path == working.path or (path / "pyproject.toml").exists():
        return False
    if not (path / "__init__.py").is_file():
        return True
    modules = [*(old.tree / folder).glob("*.py"), path / "__init__.py"]
    return not any("test" not in module.name and module.read_bytes().strip() for module in modules)


def _replaces_a_module(name: str, old: Side) -> bool:
    """A package hides a module of its name."""
    return any(f"{folder}.py" in old.files for folder in PurePosixPath(name).parents)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # a folder on another file system
        shutil.copy2(source, target)
