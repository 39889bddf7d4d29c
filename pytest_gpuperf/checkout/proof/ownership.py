"""Whether a file that lies outside both trees, as an installed one does, is the project's code."""

import ast
import configparser
import tomllib
from collections import defaultdict
from contextlib import suppress
from functools import cache, cached_property
from importlib.metadata import distributions
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from ...inputs.built import source_of
from ..differences import Differences, same_content
from ..side import Side
from .origins import Origin

_BUILD_FILES = ("pyproject.toml", "setup.cfg", "setup.py")


def declared_names(file: Path) -> list[str]:
    """Of the distribution that one of the build files describes. A damaged one has none."""
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    with suppress(tomllib.TOMLDecodeError, configparser.Error, SyntaxError):
        if file.suffix == ".toml":
            content = tomllib.loads(text)
            tables = content.get("project", {}), content.get("tool", {}).get("poetry", {})
            return [table["name"] for table in tables if "name" in table]
        if file.suffix == ".cfg":
            parser = configparser.RawConfigParser()
            parser.read_string(text)
            return [parser.get("metadata", "name")]
        calls = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call))
        return [
            str(keyword.value.value)
            for call in calls
            if ast.unparse(call.func).endswith("setup")
            for keyword in call.keywords
            if keyword.arg == "name" and isinstance(keyword.value, ast.Constant)
        ]
    return []


class Ownership:
    def __init__(self, new: Side, old: Side, rootdir: Path) -> None:
        self._new, self._old, self._rootdir = new, old, rootdir
        self._differences = Differences(new, old)
        self._has_changed = cache(self._differs_under)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for name in new.files | old.files:
            self._by_name[name.rpartition("/")[2]].append(name)

    def is_the_projects(self, origin: Origin) -> bool:
        """Whether this repository builds its distribution, or it is a copy of changed code."""
        if origin.path in self._installed:
            return True
        for source, package in self.sources(origin):
            copies = (side.tree / source for side in (self._new, self._old))
            is_copy = any(same_content(origin.path, copy) for copy in copies)
            if is_copy and origin.path.stat().st_size and self._has_changed(package):
                return True
        return False

    def is_stale(self, origin: Origin) -> bool:
        """Whether it is a copy of the old code's file, which the working tree has changed."""
        return any(
            same_content(origin.path, self._old.tree / source)
            and source in self._new.files
            and not same_content(origin.path, self._new.tree / source)
            for source, _ in self.sources(origin)
        )

    def sources(self, origin: Origin) -> list[tuple[str, str]]:
        """The repository's files that would import under this name, each with its top package."""
        if not origin.module:
            return []
        depth = origin.module.count(".") + 1 + (origin.path.stem == "__init__")
        tail, found = origin.path.parts[-depth:], []
        for name in self._by_name.get(origin.path.name, []):
            parts = PurePosixPath(name).parts
            is_nested = "/".join([*parts[:-depth], "__init__.py"]) in self._new.files
            if parts[-depth:] == tail and not is_nested:
                found.append((name, "/".join([*parts[:-depth], tail[0]])))
        return found

    def _differs_under(self, place: str) -> bool:
        names = (n for n in self._differences.names if f"{n}/".startswith(f"{place}/"))
        return bool(self._differences.among(names))

    @cached_property
    def _installed(self) -> set[Path]:
        """The files of the distributions that are built from this repository.

        One in a subfolder may be a dependency that is kept there, so it counts if it has changed.
        """
        tree, names, urls = self._new.tree, set(), set()
        for file in (name for kind in _BUILD_FILES for name in self._by_name.get(kind, [])):
            folder = (tree / file).parent
            is_main = self._rootdir.is_relative_to(folder)
            if file in self._new.files and (is_main or self._has_changed(file.rpartition("/")[0])):
                urls.add(folder.as_uri())
                names |= set(map(canonicalize_name, declared_names(tree / file)))
        files = set()
        for distribution in distributions(path=self._new.launch.sys_path) if urls else ():
            url = source_of(distribution).get("url")
            if url in urls or canonicalize_name(distribution.name or "") in names:
                own = (file for file in distribution.files or [] if "editable" not in file.name)
                files |= {Path(str(file.locate())).resolve() for file in own}
        return files
