"""What the plugin asks of git. It never changes a repository."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

# Git sets these for a hook, and would then take any folder for the top of that repository.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


def outside_a_hook(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if name not in _OF_A_HOOK}


# As it is before any test has run, and perhaps changed PATH.
_ENVIRON = outside_a_hook(os.environ)


def run(folder: Path, *args: str, **environ: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["git", "-C", str(folder), *args],
            capture_output=True,
            encoding=sys.getfilesystemencoding(),
            errors="surrogateescape",
            env=_ENVIRON | environ,
        )
    except FileNotFoundError:
        return subprocess.CompletedProcess(args, 127, "", "git is not installed")


def output(folder: Path, *args: str, **environ: str) -> str:
    return run(folder, *args, **environ).stdout.removesuffix("\n")


def _rows(folder: Path, command: str, *args: str, **environ: str) -> list[str]:
    return output(folder, command, "-z", *args, **environ).split("\0")[:-1]


def commit_of(name: str, folder: Path) -> str | None:
    options = ["--verify", "--quiet", "--end-of-options"]
    found = run(folder, "rev-parse", *options, f"{name}^{{commit}}")
    return found.stdout.strip() if found.returncode == 0 else None


def is_ancestor(earlier: str, later: str, repository: Path) -> bool:
    """Or the same commit."""
    return run(repository, "merge-base", "--is-ancestor", earlier, later).returncode == 0


def is_shallow(repository: Path) -> bool:
    return output(repository, "rev-parse", "--is-shallow-repository") == "true"


def is_clean(folder: Path, excused: Collection[Path]) -> bool:
    """Whether the working tree is its commit, apart from bytecode and what lies in `excused`."""
    options = ["--porcelain", "-z", "--untracked-files=all", "--no-renames"]
    status = run(folder, "--no-optional-locks", "status", *options)
    if status.returncode:
        return False
    top, places = enclosing_trees(folder)[0], [path.resolve() for path in excused]
    changed = (top / line[3:] for line in status.stdout.split("\0") if line)
    return all(path.suffix == ".pyc" or any(map(path.is_relative_to, places)) for path in changed)


def is_cut_off(repository: Path, commit: str) -> bool:
    """Whether the commit has a parent that this shallow clone does not know."""
    header = run(repository, "cat-file", "commit", commit).stdout.partition("\n\n")[0]
    return "\nparent " in header and commit_of(f"{commit}^", repository) is None


def enclosing_trees(folder: Path) -> list[Path]:
    """The working tree that holds the folder, then each that has the last as a submodule."""
    trees, question = [], "--show-toplevel"
    while top := output(folder, "rev-parse", question):
        folder, question = Path(top).resolve(), "--show-superproject-working-tree"
        trees.append(folder)
    return trees


def listing(tree: Path) -> frozenset[str]:
    """The files that git tracks or would, with those of submodules. Outside a repository, all."""
    names = set()
    for name in _rows(tree, "ls-files", "--cached", "--others", "--exclude-standard"):
        if (tree / name / ".git").exists():
            names |= {f"{name.rstrip('/')}/{inner}" for inner in listing(tree / name)}
        elif os.path.lexists(tree / name):
            names.add(name)
    return frozenset(names) or walk(tree)


def walk(tree: Path) -> frozenset[str]:
    """The files of a tree that is no repository."""
    names = set()
    for parent, folders, files in os.walk(tree):
        kept = set(folders) - {".git", "__pycache__"}
        folders[:] = [name for name in kept if not os.path.exists(f"{parent}/{name}/pyvenv.cfg")]
        names |= {(Path(parent) / name).relative_to(tree).as_posix() for name in files}
    return frozenset(names)


def tracked(tree: Path) -> set[str]:
    return set(_rows(tree, "ls-files", "--recurse-submodules"))


def unchanged_since(commit: str, tree: Path) -> set[str]:
    """The files that are as they were. Those of a submodule change along with it."""
    diff = run(tree, "diff", "-z", "--name-only", "--no-renames", commit, "--")
    changed = tuple(f"{name}/" for name in diff.stdout.split("\0"))
    same = {name for name in tracked(tree) if not f"{name}/".startswith(changed)}
    return set() if diff.returncode else same


def fetch_command(name: str, repository: Path) -> str:
    """It brings the history too, which a merge base and a bisection need."""
    remotes = run(repository, "remote").stdout.split() or ["origin"]
    ref = re.split(r"[~^]", name)[0]
    remote, _, branch = ref.partition("/")
    if remote in remotes and branch:
        wanted = [remote, f"{branch}:refs/remotes/{ref}"]
    elif re.fullmatch(r"[0-9a-f]{40,}", ref):
        wanted = [remotes[0], ref]
    elif re.fullmatch(r"[0-9a-f]{7,}", ref):  # a server cannot be asked for a short hash
        wanted = [remotes[0], f"+refs/heads/*:refs/remotes/{remotes[0]}/*"]
    else:
        wanted = [remotes[0], *([] if commit_of(ref, repository) else [f"{ref}:{ref}"])]
    return shlex.join(["git", "fetch", *["--unshallow"] * is_shallow(repository), *wanted])


def why_no_repository(folder: Path) -> str:
    """In git's own words, which name the remedy if it distrusts the folder's owner."""
    return " ".join(run(folder, "rev-parse").stderr.removeprefix("fatal:").split())


def ignored(tree: Path) -> list[str]:
    """Files, and folders that are ignored as a whole, with those of submodules."""
    names = _rows(tree, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    # Git lists a folder that holds nothing but ignored files, and then those too.
    folders = tuple(name for name in names if name.endswith("/"))
    names = [name for name in names if not name.rstrip("/").startswith(folders)]
    for path in submodules(tree, "HEAD"):
        if (tree / path / ".git").exists():
            names += [f"{path}/{name}" for name in ignored(tree / path)]
    return names


def submodules(repository: Path, commit: str, **environ: str) -> dict[str, str]:
    """The commit of each, by its path."""
    rows = _rows(repository, "ls-tree", "-r", commit, **environ)
    found = (row.partition("\t") for row in rows if row.startswith("160000"))
    return {path: details.split()[2] for details, _, path in found}


def last_version(repository: Path, commit: str | None) -> str:
    tag = run(repository, "describe", "--tags", "--abbrev=0", commit or "HEAD").stdout
    return found[0] if (found := re.search(r"\d+(\.\d+)*", tag)) else "0"
