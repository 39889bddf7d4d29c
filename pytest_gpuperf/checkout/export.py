"""The old code: a git ref written out to a scratch folder, or a folder that the user names."""

import shlex
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import GpuperfError
from ..units import count
from . import commits, git
from .digest import VERSION_FILES
from .side import Side, WorkingTree


@dataclass(frozen=True)
class OldCode:
    name: str
    tree: Path  # the part of the working tree that the old code stands in for
    commit: str | None = None
    folder: Path | None = None
    # Why it is this commit, if that needs saying.
    note: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.commit[:8]})" if self.commit else self.name


def locate(name: str, rootdir: Path, cwd: Path) -> OldCode:
    """A name that is both a ref and a folder means the ref; `./name` means the folder."""
    rootdir = rootdir.resolve()
    trees = git.enclosing_trees(rootdir)
    # Tests may live in a submodule. The ref is of the repository that the command was typed in.
    top = next((t for t in trees if cwd.resolve().is_relative_to(t)), (trees or [rootdir])[0])
    if commit := git.commit_of(name, top):
        return _where_it_was_left(name, commit, top)
    if (folder := (cwd / name).resolve()).is_dir():
        tree = top if (folder / rootdir.relative_to(top)).is_dir() else rootdir
        if folder in (tree, rootdir):
            raise GpuperfError(f"{name} is the working tree itself. Name a ref or another folder.")
        return OldCode(name, tree, folder=folder)
    if not trees:
        cause = git.why_no_repository(rootdir)
        raise GpuperfError(f"{name!r} is no folder, and no ref either: {cause}")
    raise GpuperfError(
        f"{name!r} is neither a folder nor a ref in this clone. "
        f"To fetch it: {git.fetch_command(name, top)}"
    )


def _where_it_was_left(name: str, tip: str, tree: Path) -> OldCode:
    """What a branch has gained since is no part of this change. A tag or a hash is meant as is."""
    if git.is_ancestor(tip, "HEAD", tree):
        return OldCode(name, tree, tip)
    base = git.output(tree, "merge-base", tip, "HEAD")
    full_name = git.output(tree, "rev-parse", "--symbolic-full-name", name)
    if base and full_name.startswith(("refs/heads/", "refs/remotes/")):
        ahead = count(int(git.output(tree, "rev-list", "--count", f"{base}..{tip}")), "commit")
        note = (
            f"this branch is {ahead} behind {name}, so it is compared with their merge-base, "
            f"{base[:8]}. For the newest, pass {shlex.quote(f'--gpuperf-against={name}^0')}"
        )
        return OldCode(name, tree, base, note=note)
    note = f"{name} is no ancestor of HEAD here, so the deltas include whatever only it has"
    if base:
        note += f". To leave that out, pass their merge-base: --gpuperf-against={base[:12]}"
    elif git.is_shallow(tree):
        note += ". Their merge-base needs the history: git fetch --unshallow"
    return OldCode(name, tree, tip, note=note)


def write_out(old: OldCode, working: WorkingTree) -> Side:
    home = working.new_folder()
    tree, site = old.folder or home / old.tree.name, working.new_folder()
    if not old.commit:
        return working.side(str(old), tree, site)
    commits.write_out(old.tree, old.commit, tree, home.parent)
    (tree / working.rootdir.relative_to(working.path)).mkdir(parents=True, exist_ok=True)
    side = replace(working.side(str(old), tree, site), commit=old.commit)
    Path(side.launch.cwd).mkdir(parents=True, exist_ok=True)
    _copy_version_files(working, side)
    return side


def _copy_version_files(working: WorkingTree, side: Side) -> None:
    """Packaging tools generate `_version.py`, which git ignores. It holds no code to time."""
    for package in (Path(name).parent for name in side.files if name.endswith("/__init__.py")):
        for name in ((package / file).as_posix() for file in VERSION_FILES):
            is_ignored = (working.path / name).is_file() and name not in working.files
            if is_ignored and name not in side.files:
                shutil.copy(working.path / name, side.tree / name)
