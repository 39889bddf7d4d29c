"""The old code: a git ref written out to a scratch folder, or a folder that the user names."""

import os
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import GpuperfError
from .bootstrap import moved
from .cleanup import Cleanup
from .worker import Launch


@dataclass(frozen=True)
class OldCode:
    name: str
    tree: Path  # the part of the working tree that the old code stands in for
    commit: str | None = None
    folder: Path | None = None

    def __str__(self) -> str:
        return f"{self.name} ({self.commit[:8]})" if self.commit else self.name


def _git(repository: Path, *args: str, **environ: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["git", "-C", str(repository), *args],
            capture_output=True,
            encoding="utf-8",
            env=os.environ | environ,
        )
    except FileNotFoundError:
        return subprocess.CompletedProcess(args, 127, "", "git is not installed")


def head_commit(folder: Path) -> str | None:
    found = _git(folder, "rev-parse", "--verify", "--quiet", "HEAD")
    return found.stdout.strip() if found.returncode == 0 else None


def locate(name: str, rootdir: Path, cwd: Path) -> OldCode:
    """A name that is both a ref and a folder means the ref; `./name` means the folder."""
    rootdir = rootdir.resolve()
    toplevel = _git(rootdir, "rev-parse", "--show-toplevel")
    top = Path(toplevel.stdout.strip()).resolve() if toplevel.returncode == 0 else rootdir
    verified = _git(
        top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"
    )
    if verified.returncode == 0:
        return OldCode(name, top, commit=verified.stdout.strip())
    if (folder := (cwd / name).resolve()).is_dir():
        tree = top if (folder / rootdir.relative_to(top)).is_dir() else rootdir
        if folder in (tree, rootdir):
            raise GpuperfError(f"{name} is the working tree itself. Name a ref or another folder.")
        return OldCode(name, tree, folder=folder)
    if toplevel.returncode:
        raise GpuperfError(f"{name!r} is no folder, and no ref either: {toplevel.stderr.strip()}")
    raise GpuperfError(
        f"{name!r} is neither a folder nor a ref in this clone. "
        f"To fetch it: {_fetch_command(name, top)}"
    )


def _fetch_command(name: str, repository: Path) -> str:
    shallow = _git(repository, "rev-parse", "--is-shallow-repository").stdout.strip() == "true"
    remotes = _git(repository, "remote").stdout.split() or ["origin"]
    remote, _, branch = name.partition("/")
    if "~" in name or "^" in name:
        return shlex.join(["git", "fetch", *["--unshallow"] * shallow, remotes[0]])
    if remote in remotes and branch:
        wanted = f"{branch}:refs/remotes/{name}"
    else:
        is_hash = len(name) == 40 and not name.strip("0123456789abcdef")
        remote, wanted = remotes[0], name if is_hash else f"{name}:{name}"
    return shlex.join(["git", "fetch", *["--depth=1"] * shallow, remote, wanted])


def _write_out(repository: Path, commit: str, target: Path, scratch: Path) -> None:
    """Through an index of our own, so that the repository keeps no trace, even after a crash."""
    index = str(Path(tempfile.mkdtemp(dir=scratch)) / "index")
    target.mkdir(parents=True, exist_ok=True)
    for args in (["read-tree", commit], ["checkout-index", "--all", f"--prefix={target}/"]):
        done = _git(repository, *args, GIT_INDEX_FILE=index)
        if done.returncode:
            raise GpuperfError(
                f"cannot check out {commit[:8]} of {repository}: {done.stderr.strip()}. "
                "Run `git fetch` there."
            )
    for line in _git(repository, "ls-tree", "-r", "-z", commit).stdout.split("\0"):
        details, _, path = line.partition("\t")
        if " commit " in details and (repository / path / ".git").exists():
            _write_out(repository / path, details.split()[2], target / path, scratch)


def prepare(old: OldCode, new: Launch, build: str, rootdir: Path, cleanup: Cleanup) -> Launch:
    """Write the old code out, build it, and say how to start pytest in it."""
    old_tree = old.folder or cleanup.folder / "old" / old.tree.name
    site = cleanup.folder / "site"
    if old.commit:
        _write_out(old.tree, old.commit, old_tree, cleanup.folder)

    def there(location: object) -> str:
        return moved(str(location), old.tree, old_tree)

    def argument(text: str) -> str:
        option, equals, value = text.partition("=") if text.startswith("-") else ("", "", text)
        return option + equals + (there(value) if os.path.isabs(value) else value)

    cwd = Path(there(new.cwd))
    if old.commit:
        cwd.mkdir(parents=True, exist_ok=True)
    sys_path = [str(site), *map(there, new.sys_path)]
    # For any Python that an old test starts.
    inherited = [there(p) for p in new.environ.get("PYTHONPATH", "").split(os.pathsep) if p]
    ours = [entry for entry in sys_path if entry not in new.sys_path]
    environ = new.environ | {"GPUPERF_SITE": str(site), "GPUPERF_TREE": str(rootdir)}
    if build:
        _build(build, Path(there(rootdir)), environ, cleanup)
    return replace(
        new,
        args=[argument(text) for text in new.args],
        cwd=cwd if cwd.is_dir() else old_tree,
        sys_path=sys_path,
        environ=environ | {"PYTHONPATH": os.pathsep.join(ours + inherited)},
        anchor=Path(there(new.anchor)),
        old=(old.tree, old_tree, site),
    )


def _build(command: str, folder: Path, environ: dict[str, str], cleanup: Cleanup) -> None:
    if not folder.is_dir():
        raise GpuperfError(f"the old code has no folder {folder.name} to run gpuperf_build in")
    log = cleanup.folder / "build.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=folder,
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    cleanup.watch(process.pid)
    try:
        status = process.wait()
    finally:
        cleanup.kill(process.pid)
        process.wait()
    if status:
        tail = "\n".join(log.read_text(errors="replace").splitlines()[-15:])
        raise GpuperfError(f"gpuperf_build failed in the old code, with status {status}:\n{tail}")
