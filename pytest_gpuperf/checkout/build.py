"""Building old code, and installing its packages, with the Python that runs the tests."""

import hashlib
import os
import shlex
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from ..errors import GpuperfError
from ..formats.files import cache_folder
from ..processes import process
from ..processes.cleanup import Cleanup
from . import git
from .differences import Differences
from .side import Side, WorkingTree
from .views import owners_folder


@dataclass(frozen=True)
class Builder:
    # The ini keys gpuperf_build and gpuperf_install_old.
    command: str
    installs_old: bool
    timeout_s: float
    cleanup: Cleanup
    say: Callable[[str], None]

    def prepare(self, side: Side, working: WorkingTree) -> None:
        self.say(f"{'building' if self.command else 'preparing'} {side.name}")
        self.hide_builds(side, working)
        if self.command:
            self._build(side, working)
        working.share_data(side)

    def hide_builds(self, side: Side, working: WorkingTree) -> bool:
        """Those outside the tree, which it would run or overwrite. True if there were more."""
        differences, builds = Differences(working.own_side, side), working.builds
        found = []
        for file in working.built_outside():
            is_cached = builds.made_from(file) and (".so" in file.name or working.is_written(file))
            is_rebuilt = self.command and differences.may_be_in(file, builds)
            if (is_cached or is_rebuilt) and (roots := side.views.leading_to(file)):
                name, root = roots.popitem()
                is_build = "BUILD" in name or (root / "CMakeCache.txt").exists()
                is_whole = is_build and not working.path.is_relative_to(root)
                found.append(side.views.hide(root if is_whole else owners_folder(file, root)))
        return any(found)

    def _build(self, side: Side, working: WorkingTree) -> None:
        folder = Path(working.moved(working.rootdir, side.tree))
        if not folder.is_dir():
            raise GpuperfError(f"the old code has no folder {folder.name} to run gpuperf_build in")
        # The old tree is no repository, so nothing there can work out a version from its tags.
        version = {"SETUPTOOLS_SCM_PRETEND_VERSION": git.last_version(working.path, side.commit)}
        environ = version | working.launch.environ | side.views.variables
        self._run("gpuperf_build", self.command, folder, environ, working.new_folder())

    def install(self, requirement: str, side: Side, options: Sequence[str], cwd: Path) -> Path:
        """Into the side's own folder. Returns where it is kept for later runs."""
        assert side.site
        key = f"{requirement} {sys.implementation.cache_tag} {sysconfig.get_platform()}"
        cache = cache_folder()
        kept = cache / hashlib.sha256(key.encode()).hexdigest()[:16]
        if not kept.is_dir():
            name = requirement.partition(" @ ")[0]  # an address may hold a token
            self.say(f"installing {name} for {side.name}")
            cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache) as unfinished:
                target = Path(unfinished, "site")
                pip = ["pip", "install", "--no-deps", "--target", str(target), *options]
                command = shlex.join([*pip, requirement])
                self._run(f"installing {name}", command, cwd, os.environ, Path(unfinished))
                if not kept.is_dir():  # or another run has been quicker
                    target.rename(kept)
        shutil.copytree(kept, side.site, copy_function=_link, dirs_exist_ok=True)
        return kept

    def _run(
        self, what: str, command: str, cwd: Path, given: Mapping[str, str], tools: Path
    ) -> None:
        environ = _with_own_python(git.outside_a_hook(given), tools)
        if failure := process.run_shell(command, cwd, environ, self.timeout_s, self.cleanup):
            raise GpuperfError(f"{what} failed in the old code: it {failure}")


def _link(source: str, target: str) -> None:
    if not os.path.lexists(target):
        os.symlink(source, target)


def _with_own_python(environ: dict[str, str], tools: Path) -> dict[str, str]:
    """Another Python compiles with other flags. In an environment made by uv, `pip` is uv's."""
    for name, command in (("python", [sys.executable]), ("pip", _installer())):
        for script in (tools / name, tools / f"{name}3"):
            script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', encoding="utf-8")
            script.chmod(0o755)
    is_virtual = sys.prefix != sys.base_prefix
    # The system's own folder must not move in front of the compilers that the user has chosen.
    is_private = is_virtual or Path(sys.prefix, "conda-meta").is_dir()
    path = [*[os.path.dirname(sys.executable)] * is_private, str(tools), environ.get("PATH", "")]
    own = {"PATH": os.pathsep.join(path), "UV_PYTHON": sys.executable}
    return environ | own | ({"VIRTUAL_ENV": sys.prefix} if is_virtual else {})


def _installer() -> list[str]:
    uv, pip = os.environ.get("UV") or shutil.which("uv"), shutil.which("pip")
    if find_spec("pip") or not (uv or pip):
        return [sys.executable, "-m", "pip"]
    return [uv, "pip"] if uv else [str(pip), "--python", sys.executable]
