"""A digest of the project's files that a test runs or reads.

They are found from the source alone. So the digest depends neither on which other tests ran nor on
where the tree lies, and a commit's can be taken without running it.
"""

import ast
import hashlib
import math
import os
import re
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from fnmatch import filter as matching
from functools import cache, cached_property
from itertools import filterfalse
from pathlib import Path, PurePosixPath

from ..inputs.reachable import reachable
from . import computed_names, git, pins
from .proof.builds import is_build_file, is_source

# Packaging tools generate these, with the commit's name in them.
VERSION_FILES = ("_version.py", "version.py", "__version__.py")
_NO_TEST = re.compile(r"(.*/)?(?!test_|conftest)[^/]*\.py")
# A name that is computed is not taken to mean prose, or a tool's settings.
_NO_DATA = re.compile(r"(.*/)?(\.|docs?/|__pycache__/|LICEN[CS]E).*|.*\.(md|rst)")
_USES_A_BUILD = re.compile(r"gpu_program|CDLL|load_library|LoadLibrary|cpp_extension|subprocess")
_SUFFIX = re.compile(r"\.\w+$")
_LONGEST_NAME, _SMALL_BYTES = 200, 2**20


class Digests:
    def __init__(
        self, tree: Path, listed: Iterable[str], began: float = math.inf, baselines: str = ""
    ) -> None:
        """`listed` is what git does not ignore. Other files written since `began` are outputs."""
        self._tree, self._began, self._baselines = tree, began, baselines
        self._listed = frozenset(filterfalse(self._is_a_baseline, listed))
        # Each way to write the end of a path, or of a module's name.
        self._by_ending: dict[str, set[str]] = defaultdict(set)
        self._by_module: dict[str, set[str]] = defaultdict(set)
        self._by_folder: dict[str, set[str]] = defaultdict(set)
        for name in self._listed:
            parts = name.split("/")
            for start in range(len(parts)):
                self._by_ending["/".join(parts[start:])].add(name)
                if name.endswith(".py"):
                    module = ".".join(parts[start:])[:-3].removesuffix(".__init__")
                    self._by_module[module].add(name)
            if not name.endswith(".py"):
                for folder in parts[:-1]:
                    self._by_folder[folder].add(name)
        # Nothing says which of these a build uses.
        self._sources = {n for n in self._listed if is_source(n) or is_build_file(n)}
        self._sources |= set(matching(self._listed, "*.cl"))
        self._file, self._of_test_file = cache(self._hash_and_follow), cache(self._hashes)

    def _is_a_baseline(self, name: str) -> bool:
        """The files in the folder of baselines are no part of the code that they record."""
        is_ours = name.endswith((".json", ".gitattributes"))
        return is_ours and bool(self._baselines) and Path(name).is_relative_to(self._baselines)

    def used_by(self, anchor: Path, id: str) -> dict[str, str]:
        """Each file with its hash. `anchor` is the folder that the test's id starts from."""
        test_file = Path(os.path.relpath(anchor / id.partition("::")[0], self._tree)).as_posix()
        return self._of_test_file(test_file)

    def _hashes(self, test_file: str) -> dict[str, str]:
        folders = PurePosixPath(test_file).parents
        conftests = {(folder / "conftest.py").as_posix() for folder in folders} & self._listed
        used = reachable({test_file, *conftests}, lambda name: self._file(name)[1])
        return {name: self._file(name)[0] for name in used}

    def of_test(self, anchor: Path, id: str) -> str:
        start, used = os.path.relpath(anchor, self._tree), self.used_by(anchor, id)
        hashes = sorted((os.path.relpath(name, start), each) for name, each in used.items())
        return hashlib.sha256(repr(hashes).encode()).hexdigest()[:16]

    def _hash_and_follow(self, name: str) -> tuple[str, set[str]]:
        """Its hash, and the files that it uses."""
        with suppress(OSError), (self._tree / name).open("rb") as file:
            if name.endswith(".py"):
                with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
                    return self._of_module(ast.parse(file.read()), name)
                file.seek(0)
            start = file.read(_SMALL_BYTES).replace(b"\r\n", b"\n")  # git may convert line ends
            digest = hashlib.file_digest(file, lambda: hashlib.sha256(start)).hexdigest()
            return digest, self._sources if name in self._sources else set()
        return "", set()

    def _of_module(self, module: ast.Module, name: str) -> tuple[str, set[str]]:
        code = ast.unparse(module)  # comments and layout are no part of it
        used = {found for node in ast.walk(module) for found in self._used_by(node, name)}
        used.update(*map(self._matching, computed_names.file_patterns(module)))
        if _USES_A_BUILD.search(code):
            used |= self._sources
        if computed_names.finds_modules(code):
            used.update(filter(_NO_TEST.fullmatch, self._listed))
        return hashlib.sha256(code.encode(errors="replace")).hexdigest(), used

    def _matching(self, pattern: str) -> Iterator[str]:
        """Modules count only if the pattern asks for them, and what this run wrote does not."""
        for name in {*matching(self._listed, pattern), *matching(self._listed, f"*/{pattern}")}:
            is_data = not (name.endswith(".py") or _NO_DATA.fullmatch(name) or pins.is_read(name))
            with suppress(OSError):
                is_input = (self._tree / name).stat().st_mtime < self._began
                yield from [name] if is_input and (is_data or pattern.endswith(".py")) else []

    def _used_by(self, node: ast.AST, file: str) -> Iterator[str]:
        match node:
            case ast.Import(names=aliases):
                for alias in aliases:
                    yield from self._module(alias.name, file)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                package = PurePosixPath(file).parts[:-level] if level else ()
                for alias in aliases:
                    dotted = ".".join(filter(None, [*package, module, alias.name]))
                    yield from self._module(dotted, file)
            case ast.JoinedStr(values=[*_, ast.Constant(value=str(end))]) if _SUFFIX.search(end):
                yield from matching(self._listed, f"*{end}")
            case ast.Constant(value=str(text)) if 1 < len(text) < _LONGEST_NAME:
                if text.isprintable():
                    yield from self._named(text, file)
                    # As `import_module` takes it.
                    yield from self._by_module.get(text.lstrip("."), ())

    def _module(self, dotted: str, file: str) -> Iterator[str]:
        """With its packages. One that is generated or compiled is not listed."""
        parts = dotted.split(".")
        for end in range(1, len(parts) + 1):
            listed = self._by_module.get(".".join(parts[:end]), ())
            yield from (name for name in listed if self._may_be_imported(name, parts[:end]))
            if not listed and f"{parts[end - 1]}.py" not in VERSION_FILES:
                yield from self._ignored("/".join(parts[:end]) + ".py", file)
        if self._by_module.get(parts[0]) and parts[-1].startswith("_") and not listed:
            yield from self._sources  # an extension, such as `package._C`

    def _may_be_imported(self, name: str, parts: list[str]) -> bool:
        """`import json` does not mean a package's own json.py."""
        if parts[0] not in sys.stdlib_module_names:
            return True
        above = PurePosixPath(name).parents[len(parts) - (not name.endswith("/__init__.py"))]
        return (above / "__init__.py").as_posix() not in self._listed or above.name == ""

    def _named(self, text: str, file: str) -> Iterator[str]:
        ending = re.sub(r"^(\.{0,2}/)+", "", text).rstrip("/")
        if ("*" in ending and "." in ending) or (_SUFFIX.fullmatch(ending) and ending != ".py"):
            yield from matching(self._listed, f"*{ending}")
        else:
            yield from self._by_ending.get(ending) or self._ignored(text, file)
            yield from self._by_folder.get(ending.rpartition("/")[2], ())

    def _ignored(self, relative: str, file: str) -> Iterator[str]:
        """Such as a tuning file. A built file is not the same from one build to the next."""
        if "." not in relative or relative.startswith("/") or ".." in relative:
            return
        for folder in PurePosixPath(file).parents:
            with suppress(OSError):
                status = (path := self._tree / folder / relative).stat()
                is_input = status.st_size < _SMALL_BYTES and status.st_mtime < self._began
                name = (folder / relative).as_posix()
                is_data = is_input and path.is_file() and not self._is_a_baseline(name)
                if is_data and b"\0" not in path.read_bytes():
                    yield name


class ProjectDigests:
    """Those of the working tree, and of other trees of the same project."""

    def __init__(self, tree: Path, anchor: Path, baselines: Path) -> None:
        self._tree, self._anchor, self._baselines = tree, anchor.resolve(), baselines.resolve()
        self._began = time.time()

    def of_tree(self, tree: Path, files: Iterable[str], began: float = math.inf) -> Digests:
        return Digests(tree, files, began, os.path.relpath(self._baselines, self._tree))

    @cached_property
    def _today(self) -> Digests:
        return self.of_tree(self._tree, git.listing(self._tree), self._began)

    def of_test(self, id: str) -> str:
        return self._today.of_test(self._anchor, id)

    def used_by(self, id: str) -> Collection[str]:
        return self._today.used_by(self._anchor, id)
