"""The compiled files that this process has used: libraries, programs and kernels."""

import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache, lru_cache, wraps
from importlib.metadata import Distribution, distributions
from operator import itemgetter
from pathlib import Path
from typing import Any

from ..errors import GpuperfError

_SYSTEM = ("/usr/", "/lib", "/bin/", "/sbin/", "/opt/", "/nix/", "/dev/", "/memfd:")
# `dlpi_adds` is the fifth word of the dynamic linker's record.
_READ_LOAD_COUNT = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_size_t))(itemgetter(4))
_MAPPED_AS_CODE = re.compile(rb"xp \w+ \w+:\w+ \d+ +(/.*)")
_trees: set[str] = set()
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
    linked = {library for file in list(_named) for library in _libraries_of(file)}
    return _named | linked | (_mapped(_times_loaded()) if sys.platform == "linux" else set())


@lru_cache(maxsize=1)
def _mapped(_times_loaded: int) -> set[str]:
    """The list takes milliseconds to read, so that waits until a library has been loaded."""
    paths = _MAPPED_AS_CODE.findall(Path("/proc/self/maps").read_bytes())
    return {os.fsdecode(path).removesuffix(" (deleted)") for path in paths}


def _times_loaded() -> int:
    """How often the dynamic linker has loaded anything."""
    return int(ctypes.pythonapi.dl_iterate_phdr(_READ_LOAD_COUNT, None))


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
        if f"{source_of(distribution).get('url')}/".startswith(f"{tree.as_uri()}/"):
            found |= {os.path.realpath(str(file.locate())) for file in distribution.files or []}
    return found


def source_of(distribution: Distribution) -> dict[str, Any]:
    """Where it was installed from, if not from an index."""
    return dict(json.loads(distribution.read_text("direct_url.json") or "{}"))


@cache
def follow_programs(
    trees: tuple[str, ...], prepare: Callable[[Any, dict[str, Any]], Any] | None = None
) -> None:
    """From now on, the project's programs count too.

    `prepare` gives the command to start in place of Popen's, and may change Popen's keywords.
    """
    _trees.update(trees)
    start = subprocess.Popen.__init__

    @wraps(start)
    def start_and_note(self: Any, args: Any, *rest: Any, **options: Any) -> None:
        start(self, prepare(args, options) if prepare else args, *rest, **options)
        self.args = args
        note_program(args, options)

    subprocess.Popen.__init__ = start_and_note  # type: ignore[method-assign]


def note_program(args: Any, options: dict[str, Any]) -> None:
    """It takes what Popen does."""
    program = _program(args, options)
    if program and any(may_be_the_projects(program, Path(tree)) for tree in _trees):
        _named.add(program)


def _program(args: Any, options: dict[str, Any]) -> str | None:
    words = args if isinstance(args, list | tuple) else [args]
    if not words or not isinstance(words[0], str | bytes | os.PathLike):
        return None
    first = os.fsdecode(words[0])
    name = first.partition(" ")[0] if options.get("shell") else first
    if os.sep in name:
        return os.path.realpath(os.path.join(os.fsdecode(options.get("cwd") or ""), name))
    found = shutil.which(name, path=os.pathsep.join(os.get_exec_path(options.get("env"))))
    return found and os.path.realpath(found)
