"""The compiled files that this process has used: libraries, programs and kernels."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache, wraps
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from ..errors import GpuperfError

_SYSTEM = ("/usr/", "/lib", "/bin/", "/sbin/", "/opt/", "/nix/", "/dev/", "/memfd:")
_named: set[str] = set()


def use(path: Path) -> Path:
    """For a file that a fixture runs or reads, and that is therefore not mapped."""
    if not path.is_file():
        raise GpuperfError(
            f"there is no file {path}. A relative path starts at the test's folder. If it is "
            "built, build it first, and have the ini key gpuperf_build build the old code's."
        )
    _named.add(os.path.realpath(path))
    return path.absolute()


def files() -> set[str]:
    """With those that are mapped as code. Mapped data is not, whatever its name."""
    maps = Path("/proc/self/maps")
    lines = maps.read_bytes().splitlines() if maps.exists() else []
    rows = (line.split(maxsplit=5) for line in lines if b"xp " in line)
    paths = (os.fsdecode(row[5]) for row in rows if b"x" in row[1] and row[-1].startswith(b"/"))
    linked = {library for file in list(_named) for library in _libraries_of(file)}
    return _named | linked | {path.removesuffix(" (deleted)") for path in paths}


@cache
def _libraries_of(program: str) -> list[str]:
    """Its code may lie in a library, which only the program's own process maps."""
    if not shutil.which("ldd") or not os.access(program, os.X_OK):
        return []
    listed = subprocess.run(["ldd", program], capture_output=True).stdout
    return [os.path.realpath(os.fsdecode(p)) for p in re.findall(rb"=> (/.*) \(0x", listed)]


@cache
def may_be_the_projects(path: str, tree: Path) -> bool:
    """What the system or a package brought is not, unless that was installed from the tree."""
    packages, found, _ = path.partition("-packages/")
    if found:
        return path in _installed_from(tree, packages + found)
    if path.startswith((f"{sys.prefix}/", f"{sys.base_prefix}/")):
        return tree.is_relative_to(sys.prefix) and path.startswith(f"{tree}/")
    return path.startswith(f"{tree}/") or not path.startswith(_SYSTEM)


@cache
def _installed_from(tree: Path, packages: str) -> set[str]:
    found = set()
    for distribution in distributions(path=[packages]):
        url = json.loads(distribution.read_text("direct_url.json") or "{}").get("url", "")
        if f"{url}/".startswith(f"{tree.as_uri()}/"):
            found |= {os.path.realpath(str(file.locate())) for file in distribution.files or []}
    return found


@cache
def follow_programs(trees: tuple[str, ...], prepare: Callable[[Any], None] | None = None) -> None:
    """From now on, the project's programs count too. `prepare` may change Popen's keywords."""
    start = subprocess.Popen.__init__

    @wraps(start)
    def start_and_note(self: Any, args: Any, *rest: Any, **options: Any) -> None:
        if prepare:
            prepare(options)
        start(self, args, *rest, **options)
        program = _program(self.args, options)
        if program and any(may_be_the_projects(program, Path(tree)) for tree in trees):
            _named.add(program)

    subprocess.Popen.__init__ = start_and_note  # type: ignore[method-assign]


def _program(args: Any, options: dict[str, Any]) -> str | None:
    words = args if isinstance(args, list | tuple) else [args]
    if not words or not isinstance(words[0], str | bytes | os.PathLike):
        return None
    name = (
        os.fsdecode(words[0]).partition(" ")[0] if options.get("shell") else os.fsdecode(words[0])
    )
    if os.sep in name:
        return os.path.realpath(os.path.join(os.fsdecode(options.get("cwd") or ""), name))
    found = shutil.which(name, path=os.pathsep.join(os.get_exec_path(options.get("env"))))
    return found and os.path.realpath(found)
