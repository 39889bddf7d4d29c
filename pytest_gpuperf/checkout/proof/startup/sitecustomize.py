"""Runs as any Python of one side starts: a worker, and every process that its tests start.

It points imports from the working tree at that side's code, and logs where each module came
from and which files were opened. Only the standard library is certain to be there.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from types import FrameType, ModuleType
from typing import Any

SIDE_VARIABLE = "GPUPERF_SIDE"
# Python's name, and those of its options that take no value.
PYTHON, FLAGS = r"python[\d.]*", "-[bBdEiIOPqRsSuvx]*"
# Where each event that starts a program has its command.
_COMMANDS = {"subprocess.Popen": 1, "os.exec": 1, "os.posix_spawn": 1, "os.system": 0}
# The events that concern a file, each as if it were opened so. Appending alone is not logged.
_OPEN_FLAGS = {"open": 0, "os.rename": os.O_WRONLY, "sqlite3.connect": os.O_RDWR}
_OPEN_FLAGS.update(dict.fromkeys(["shutil.rmtree", "os.truncate"], os.O_WRONLY | os.O_APPEND))
# These flags keep our own look at a script out of the log.
_OWN_LOOK = os.O_NOCTTY | os.O_CLOEXEC
# A database is opened for writing even to be read, and may be vast.
_LARGEST_COPY_BYTES = 2**32
_FOLDER = os.path.dirname(os.path.abspath(__file__))


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def in_tree(path: str, tree: str, nested_trees: Sequence[str]) -> bool:
    """A virtual environment, or the old code itself, may lie inside a tree without being it."""
    if not is_under(path, tree):
        return False
    if any(is_under(path, nested) and not is_under(tree, nested) for nested in nested_trees):
        return False
    return not {"site-packages", "dist-packages"} & set(path[len(tree) :].split(os.sep))


def moved(location: str, working_tree: str, tree: str, nested_trees: Sequence[str]) -> str:
    path = os.path.realpath(location)
    if tree == working_tree or not in_tree(path, working_tree, nested_trees):
        return location
    return os.path.normpath(os.path.join(tree, os.path.relpath(path, working_tree)))


def append(log: str, events: Sequence[tuple[str, str, str]]) -> None:
    """Each is what happened, a module's name and a file. One write keeps processes apart."""
    with open(log, "ab", buffering=0) as file:
        file.write("".join(json.dumps(event) + "\n" for event in events).encode())


class SideFinder:
    def __init__(
        self, working_tree: str, tree: str, site: str, nested_trees: list[str], log: str
    ) -> None:
        self._trees, self._site, self._log = (working_tree, tree, nested_trees), site, log

    def moved(self, location: str) -> str:
        return moved(location, *self._trees)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "pytest_gpuperf":  # both sides are measured by one version of this plugin
            return PathFinder.find_spec(name, [os.path.normpath(f"{_FOLDER}/../../../..")])
        if name.startswith("pytest_gpuperf."):
            return None
        spec = self._built(name, path) or self._found(name, path, target)
        if spec and spec.has_location and spec.origin:
            spec = self._in_this_side(name, spec, spec.origin)
            if spec is None:  # or a later finder would load the working tree's after all
                append(self._log, [("missing", name, _importer())])
                raise ModuleNotFoundError(f"No module named {name!r} in the old code", name=name)
        if name.partition(".")[0] not in getattr(sys, "stdlib_module_names", ()):
            if spec is None:
                append(self._log, [("missing", name, _importer())])
            elif spec.has_location and spec.origin:
                append(self._log, [("loaded", name, os.path.realpath(spec.origin))])
        return spec

    def _built(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        """What the side's build installed comes first, even before an editable install's hook."""
        places = [self._site] if path is None else [p for p in path if is_under(p, self._site)]
        spec = PathFinder.find_spec(name, places) if self._site and places else None
        return spec if spec and spec.has_location else None

    def _found(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None
    ) -> ModuleSpec | None:
        places = None if path is None else [self.moved(place) for place in path]
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, places, target)):
                return spec
        return None

    def _in_this_side(self, name: str, spec: ModuleSpec, origin: str) -> ModuleSpec | None:
        """An editable install may find a file of the working tree through an import hook."""
        there = self.moved(origin)
        if there == origin:
            return spec
        if os.path.exists(there):
            return spec_from_file_location(name, there)
        folder = os.path.dirname(there)
        is_package = spec.submodule_search_locations is not None
        return PathFinder.find_spec(name, [os.path.dirname(folder) if is_package else folder])


def file_hook(log: str, tree: str, scratch: str) -> Callable[[str, tuple[Any, ...]], None]:
    """An audit hook. It logs how each file was first opened, and by which of the tree's modules."""
    seen: set[tuple[str, bool]] = set()
    installed = (sys.prefix + os.sep, sys.base_prefix + "/lib", "/proc/", "/sys/", "/etc/", log)

    def note(event: str, args: tuple[Any, ...]) -> None:
        if event not in _OPEN_FLAGS:
            return
        name, flags = args[event == "os.rename"], args[2] if event == "open" else _OPEN_FLAGS[event]
        if not isinstance(name, (str, bytes, os.PathLike)) or flags == _OWN_LOOK:
            return
        name = os.fsdecode(name)
        if event == "sqlite3.connect" and name.startswith("file:"):
            name = name[len("file:") :].partition("?")[0]
        key = name, bool(flags & (os.O_WRONLY | os.O_RDWR))
        if key in seen or name.endswith((".py", ".pyc")) or name.startswith(installed):
            return
        with suppress(OSError, ValueError):  # the test's own call will fail in the same way
            if key[1] and is_under(os.path.abspath(name), scratch):
                seen.add(key)
                copy_on_write(os.path.abspath(name), scratch)
            is_written = flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)
            is_plain = os.path.isfile(name) or not os.path.exists(name)
            is_logged = is_plain and not (is_written and flags & os.O_APPEND)
            if is_logged and (is_written or os.path.getsize(name)):
                how = "wrote" if is_written else "read"
                append(log, [(how, _caller_in(tree), os.path.realpath(name))])
            if not is_logged or is_written or os.path.getsize(name):
                seen.add(key)

    return note


def command_hook(log: str, tree: str) -> Callable[[str, tuple[Any, ...]], None]:
    """An audit hook. It logs each command with a Python that will ignore this side's PYTHONPATH."""

    def note(event: str, args: tuple[Any, ...]) -> None:
        if event not in _COMMANDS:
            return
        given = args[_COMMANDS[event]]
        words = list(map(os.fsdecode, [given] if isinstance(given, (str, bytes)) else given))
        folder = os.fsdecode(args[2] or "") if event == "subprocess.Popen" else ""
        command = " ".join(words)
        paths = (os.path.abspath(os.path.join(folder, word)) for word in command.split()[:5])
        scripts = [_shell_text(path) for path in paths if is_under(path, tree)]
        if any(map(_isolates_python, [command, *scripts])):
            append(log, [("escaped", "", re.split(r"[\s=]", command)[0])])  # the rest may be secret

    return note


def _shell_text(path: str) -> str:
    """All of a shell script, the first line of any other script, and nothing of other files."""
    text = ""
    if os.path.isfile(path) and (path.endswith(".sh") or os.access(path, os.X_OK)):
        with suppress(OSError), open(os.open(path, _OWN_LOOK), "rb") as file:
            text = os.fsdecode(file.read(2**16))
    first = text.partition("\n")[0] if text.startswith("#!") else ""
    is_shell = path.endswith(".sh") or re.search(r"sh(\s|$)", first)
    return re.sub(r"(?m)^\s*#.*", "", text) if is_shell else first


def _isolates_python(text: str) -> bool:
    """With -S, no install can lead it off the side."""
    flags = re.findall(rf"(?:\b{PYTHON}|\$\{{?PYTHON\w*\}}?)[\"']?((?: +{FLAGS})+)", text)
    is_cleared = re.search(rf"\benv +-i? (\S+=\S* +)*\S*\b{PYTHON}\b", text)
    return bool(is_cleared) or any(re.search("[IE]", each) and "S" not in each for each in flags)


def copy_on_write(path: str, scratch: str) -> None:
    """A side sees the user's files through links, and must change only copies of its own."""
    import shutil

    if path != scratch:
        copy_on_write(os.path.dirname(path), scratch)
    real, draft = os.path.realpath(path), f"{path}.{os.getpid()}"
    if not os.path.islink(path) or is_under(real, scratch):
        return
    if os.path.isdir(real):
        os.mkdir(draft)
        for name in os.listdir(real):
            os.symlink(os.path.join(real, name), os.path.join(draft, name))
        os.unlink(path)
        os.rename(draft, path)
    elif os.path.getsize(real) <= _LARGEST_COPY_BYTES:
        os.rename(shutil.copy2(real, draft), path)


def _caller_in(tree: str) -> str:
    frame: FrameType | None = sys._getframe(2)
    while frame and not in_tree(frame.f_code.co_filename, tree, ()):
        frame = frame.f_back
    return frame.f_code.co_filename if frame else ""


def _importer() -> str:
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_globals.get("__name__", "").lstrip("_").startswith(
        ("importlib", "frozen_importlib")
    ):
        frame = frame.f_back
    return os.path.realpath(frame.f_code.co_filename) if frame else ""


def main() -> None:
    others = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:  # the one that this file stands in front of
        spec.loader.exec_module(module_from_spec(spec))
    if SIDE_VARIABLE in os.environ:
        side = json.loads(os.environ[SIDE_VARIABLE])
        finder = SideFinder(**side)
        scratch = os.path.dirname(os.path.dirname(side["log"]))
        sys.addaudithook(file_hook(side["log"], side["tree"], scratch))
        sys.addaudithook(command_hook(side["log"], side["tree"]))
        script = os.path.realpath(sys.argv[0])  # no import would show it
        if script.endswith(".py") and in_tree(script, side["tree"], side["nested_trees"]):
            append(side["log"], [("read", "", script)])
        sys.path[:] = [finder.moved(entry) if entry else entry for entry in sys.path]
        sys.meta_path.insert(0, finder)


if __name__ == "sitecustomize":
    main()
