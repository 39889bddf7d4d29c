"""The versions of the third-party packages that the tests import, and of no others."""

import ast
import re
import sys
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.utils import canonicalize_name

from . import built
from .reachable import reachable

_IMPORTERS = ("import_module", "importorskip", "__import__")
# Looking for devices loads these, so that they are loaded says nothing about the tests.
_PROBED = {"cupy", "pyopencl", "pynvml"}
_TOOLS = {"pytest", "_pytest", "pytest_gpuperf"}


class Packages:
    """A package counts if it is loaded, and the project's code names it or needs it through one."""

    def __init__(self, project: Path) -> None:
        self._project = project.resolve()
        self._seen: set[str] = set()
        self._own: set[str] = set()
        self._named: set[str] = set()

    def versions(self, used_by_fixtures: Iterable[str]) -> dict[str, str]:
        if len(sys.modules) != len(self._seen):
            self._read_new_modules()
        named = (self._named | set(used_by_fixtures)) - self._own - _TOOLS
        loaded = frozenset(name for name in named if sys.modules.get(name))
        return dict(_versions(loaded - sys.stdlib_module_names, len(sys.modules)))

    def built(self) -> list[str]:
        return sorted(f for f in built.files() if built.may_be_the_projects(f, self._project))

    def _read_new_modules(self) -> None:
        names, self._seen = sys.modules.keys() - self._seen, set(sys.modules)
        for name in names:
            top, file = name.partition(".")[0], file_of(name)
            if top not in _TOOLS and self._is_own(file):
                self._own.add(top)
                with suppress(OSError, SyntaxError):
                    self._named |= _imported_by(Path(file).read_bytes())

    def _is_own(self, file: str) -> bool:
        is_source = file.endswith(".py") and not re.search("(site|dist)-packages", file)
        return is_source and Path(file).resolve().is_relative_to(self._project)


def file_of(module: str) -> str:
    """Empty if it has none. A lazy module would load if it were asked, even for its `__dict__`."""
    with suppress(AttributeError, KeyError, TypeError):
        if isinstance(file := object.__getattribute__(sys.modules[module], "__file__"), str):
            return file
    return ""


def versions_of(modules: set[str]) -> dict[str, str]:
    """Of these alone, without what they need."""
    return {m: _version(_distributions()[m][0]) for m in modules if _distributions().get(m)}


@cache
def of_tools() -> set[str]:
    """What pytest, its plugins and the search for devices load, whatever the tests are."""
    plugins = {point.dist.name for point in metadata.entry_points(group="pytest11") if point.dist}
    probed = {name for module in _PROBED for name in _distributions().get(module, [])}
    tools = {"pytest", "setuptools", *map(canonicalize_name, plugins), *probed}
    return reachable(tools, _requirements)


def _imported_by(source: bytes) -> set[str]:
    with warnings.catch_warnings(action="ignore"):  # importing it has given them already
        module = ast.parse(source)
    names = set()
    for statement in module.body:
        tops = {name.partition(".")[0] for node in ast.walk(statement) for name in _named(node)}
        is_conditional = not isinstance(statement, ast.Import | ast.ImportFrom | ast.Assign)
        names |= tops - _PROBED if is_conditional else tops
    return names


def _named(node: ast.AST) -> list[str]:
    match node:
        case ast.Import(names=aliases):
            return [alias.name for alias in aliases]
        case ast.ImportFrom(module=str(name), level=0):
            return [name]
        case ast.Call(
            func=ast.Name(id=function) | ast.Attribute(attr=function),
            args=[ast.Constant(value=str(name)), *_],
        ) if function in _IMPORTERS:
            return [name]
    return []


@cache
def _versions(modules: frozenset[str], _loaded: int) -> list[tuple[str, str]]:
    """`_loaded` makes the cache notice that more has been imported."""
    by_module = _distributions()
    direct = {found for module in modules for found in by_module.get(module, [])}
    ours = reachable({"pytest-gpuperf"}, _requirements) - {"numpy"}
    wanted = direct | (reachable(direct, _requirements) - ours)
    loaded = {
        name for module, names in by_module.items() if sys.modules.get(module) for name in names
    }
    found = {shown(name): _version(name) for name in wanted & loaded}
    for module in modules - by_module.keys():
        if isinstance(own_word := vars(sys.modules[module]).get("__version__"), str):
            found[module] = str(own_word)
    return sorted(found.items())


def shown(name: str) -> str:
    """`cupy`, whether it came as cupy-cuda12x or cupy-cuda13x."""
    module = name.partition("-")[0]
    return module if _distributions().get(module) == [name] else name


@cache
def _version(name: str) -> str:
    """With the commit or the download that it came from, since those can share a version."""
    found = metadata.distribution(name)
    origin = built.source_of(found)
    hashes = origin.get("archive_info", {}).get("hashes", {})
    is_local = origin.get("url", "").startswith("file:")  # such as the project's own wheel
    source = origin.get("vcs_info", {}).get("commit_id") or (not is_local and hashes.get("sha256"))
    return f"{found.version} from {source[:8]}" if source else found.version


@cache
def _distributions() -> dict[str, list[str]]:
    return {
        m: [canonicalize_name(n) for n in names if n]
        for m, names in packages_distributions().items()
    }


@cache
def _requirements(name: str) -> frozenset[str]:
    with suppress(metadata.PackageNotFoundError):
        rows = metadata.requires(name) or []
        lines = [line for line in rows if "extra" not in line.partition(";")[2]]
        return frozenset(canonicalize_name(re.split(r"[^\w.-]", line)[0]) for line in lines)
    return frozenset()
