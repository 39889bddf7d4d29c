"""Writing a commit out, with its submodules. The repository keeps no trace, even after a crash."""

import re
import shlex
import tempfile
from pathlib import Path

from ..errors import GpuperfError, as_log
from . import git
from .differences import holding
from .proof.builds import is_build_file, is_source

_OF_PYTHON = (".py", ".toml", ".cfg", ".ini")
_SETTINGS = ["-c", "core.sparseCheckout=false", "-c", "core.fsmonitor=false"]


def write_out(repository: Path, commit: str, target: Path, scratch: Path) -> None:
    git_dir = git.output(repository, "rev-parse", "--absolute-git-dir")
    _write(Path(git_dir), repository, commit, target, scratch)


def _write(git_dir: Path, tree: Path, commit: str, target: Path, scratch: Path) -> None:
    """`tree` is where that repository is checked out today, or was."""
    target.mkdir(parents=True, exist_ok=True)
    place = {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(target)}
    command = f"git --git-dir={shlex.quote(str(git_dir))} --work-tree=."
    if git.run(target, "cat-file", "-e", commit, **place).returncode:
        fetch = f"{command} fetch origin {commit}"
        raise GpuperfError(f"{tree} lacks the commit {commit[:8]}. To get it, run `{fetch}`")
    # What a partial clone lacks comes in one request, and goes into a store of our own.
    own = Path(tempfile.mkdtemp(dir=scratch))
    objects = git.output(target, "rev-parse", "--git-path", "objects", **place)
    (own / "info").mkdir()
    (own / "info/alternates").write_text(f"{objects}\n", errors="surrogateescape")
    private = place | {"GIT_INDEX_FILE": str(own / "index"), "GIT_OBJECT_DIRECTORY": str(own)}
    reading = ["read-tree", "-u", "--reset", "--no-recurse-submodules", commit]
    if (done := git.run(target, *_SETTINGS, *reading, **private)).returncode:
        remedy = f"If {scratch.parent} is short of space, point TMPDIR at another folder"
        if re.search("promisor|fetch|lfs", done.stderr):
            fetch = f"{command} archive --output=/dev/null {commit}"
            remedy = f"This clone lacks some of its files. With access to the remote, run `{fetch}`"
        raise GpuperfError(f"cannot write out {commit[:8]}. {remedy}{as_log(done.stderr)}")
    for path, wanted in git.submodules(target, commit, **private).items():
        name, url = _described(target, path)
        found = git.output(tree / path, "rev-parse", "--absolute-git-dir")
        # One that has been moved or removed is still kept under its name.
        inner = Path(found) if (tree / path / ".git").exists() else git_dir / "modules" / name
        if inner.is_dir():
            _write(inner, tree / path, wanted, target / path, scratch)
        elif path not in git.submodules(tree, "HEAD") and _is_used(path, target):
            if url.startswith("."):
                origin = git.output(target, "remote", "get-url", "origin", **place)
                url = _resolved(url, origin or str(tree))
            clone = shlex.join(["git", "clone", "--bare", url, str(inner)])
            raise GpuperfError(f"the old code needs its submodule {path}. To get it, run `{clone}`")


def _described(tree: Path, path: str) -> tuple[str, str]:
    """A submodule's name and address."""
    rows = git.run(tree, "config", "-z", "--list", "--file=.gitmodules").stdout.split("\0")
    values = {key: value for key, _, value in (row.partition("\n") for row in rows)}
    keys = (key for key, value in values.items() if key.endswith(".path") and value == path)
    name = next(keys, path).removeprefix("submodule.").removesuffix(".path")
    return name, values.get(f"submodule.{name}.url", "")


def _resolved(relative: str, origin: str) -> str:
    ups = relative.count("../")
    return f"{origin.rstrip('/').rsplit('/', ups)[0]}/{relative.lstrip('./')}"


def _is_used(path: str, tree: Path) -> bool:
    names = (name for name in git.walk(tree) if not name.startswith(("doc/", "docs/")))
    code = (n for n in names if n.endswith(_OF_PYTHON) or is_source(n) or is_build_file(n))
    return bool(holding(Path(path).name, (tree / name for name in code)))
