"""The versions that a tree asks for, in its requirements and lock files."""

import ast
import configparser
import json
import re
import shlex
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..errors import GpuperfError

# By package: its rows in one file, of which an environment meets one.
Pins = dict[str, set[str]]
_OF_NO_TEST = re.compile(r"(^|/)(docs?|demos?|examples?|templates?)/")
_PYPI = "https://pypi.org/simple"
_INDEX_OPTION = re.compile(r"(-i|-f|--(extra-)?index-url|--find-links|--no-index)\b")


def is_read(name: str) -> bool:
    return _reader(name) is not None and not _OF_NO_TEST.search(name)


def read(tree: Path, name: str) -> Pins:
    pins, reader = defaultdict(set), _reader(name)
    try:
        rows = list(reader(tree / name)) if reader and (tree / name).is_file() else []
    except Exception as error:  # each parser has its own, and a file may have any shape
        if "/" in name:  # such as a test's sample
            return {}
        cause = type(error).__name__
        raise GpuperfError(f"the pins in {name} cannot be read ({cause}). Repair it.") from None
    for row in rows:
        with suppress(InvalidRequirement):
            found = Requirement(row)
            if found.marker is None or found.marker.evaluate():
                package = canonicalize_name(found.name)
                version = f" @ {found.url}" if found.url else str(found.specifier)
                pins[str(package)].add(package + version)
    return dict(pins)


def where_to_find(tree: Path, name: str, package: str) -> list[str]:
    """The installer's options for the indexes and folders that the file names."""
    file, places, options = tree / name, list[str](), list[str]()
    if _reader(name) is _requirements:
        parsed = _parsed(file)
        lines = (option.requirement_line.line for option in parsed.options)
        options = shlex.split(" ".join(filter(_INDEX_OPTION.match, lines)))
        places = [row.link.url for row in parsed.requirements if _is_a_local_wheel(row)]
    elif _reader(name) is _toml_lock:
        rows = tomllib.loads(_text(file)).get("package", [])
        sources = (r.get("source", {}) for r in rows if canonicalize_name(r["name"]) == package)
        for source in sources:
            places += filter(None, [source.get("path")])
            if (index := source.get("registry", _PYPI)) != _PYPI:
                options += ["--extra-index-url" if "://" in index else "--find-links", index]
    return options + [f"--find-links={Path(place).parent}" for place in places]


def _parsed(file: Path) -> Any:
    from pip_requirements_parser import RequirementsFile  # it is slow to import

    return RequirementsFile.from_file(str(file))


def _is_a_local_wheel(row: Any) -> bool:
    return bool(row.link and row.link.url.endswith(".whl") and "://" not in row.link.url)


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig")


def _requirements(file: Path) -> Iterator[str]:
    for row in _parsed(file).requirements:
        if row.link and (row.name or row.is_vcs_url) and not _is_a_local_wheel(row):
            name = row.name or Path(row.link.path.rpartition("@")[0] or row.link.path).stem
            yield f"{name} @ {row.link.url} {f'; {row.marker}' if row.marker else ''}"
        elif row.req:
            yield f"{row.name}{row.req.specifier} {f'; {row.marker}' if row.marker else ''}"


def _pyproject(file: Path) -> Iterator[str]:
    content = tomllib.loads(_text(file))
    project, uv = content.get("project", {}), content.get("tool", {}).get("uv", {})
    lists = [project.get("dependencies", []), *project.get("optional-dependencies", {}).values()]
    lists += content.get("dependency-groups", {}).values()
    lists += (rows for key, rows in uv.items() if key.endswith("-dependencies"))
    sources = {canonicalize_name(name): source for name, source in uv.get("sources", {}).items()}
    for row in (row for rows in lists for row in rows if isinstance(row, str)):
        name = canonicalize_name(re.split(r"[^\w.-]", row)[0])
        source = sources.get(name, {})
        yield name + _of_git(source) if "git" in source else row
    poetry = content.get("tool", {}).get("poetry", {})
    for table in (poetry, *poetry.get("group", {}).values()):
        yield from (name + _of_poetry(row) for name, row in table.get("dependencies", {}).items())


def _of_git(source: dict[str, str]) -> str:
    ref = source.get("rev") or source.get("tag") or source.get("branch") or "HEAD"
    return f" @ git+{source['git']}@{ref}"


def _of_poetry(row: str | dict[str, str] | list[object]) -> str:
    """A caret or a tilde lets the later parts of a version rise."""
    if isinstance(row, dict) and "git" in row:
        return _of_git(row)
    version = row.get("version", "") if isinstance(row, dict) else row
    if not isinstance(version, str) or not (found := re.fullmatch(r"([~^]?)(\d\S*)", version)):
        return version.strip("*") if isinstance(version, str) else ""
    sign, number = found.groups()
    fixed = number.split(".")[: 1 if sign == "^" and not number.startswith("0.") else 2]
    return f">={number},=={'.'.join(fixed)}.*" if sign else f"=={number}"


def _toml_lock(file: Path) -> Iterator[str]:
    """Those of uv, Poetry and PDM, and pylock.toml. They differ in where a row has its source."""
    content = tomllib.loads(_text(file))
    for row in content.get("package") or content.get("packages") or []:
        source = row | row.get("source", {}) | row.get("vcs", {}) | row.get("archive", {})
        forks = row.get("resolution-markers") or row.get("marker")
        markers = [forks] if isinstance(forks, str) else forks or []
        is_folder = not source.get("path", ".whl").endswith((".whl", ".gz"))
        is_local = is_folder or source.keys() & {"editable", "virtual", "directory"}
        if not is_local and (not markers or any(map(_applies, markers))):
            yield row["name"] + _locked(source)


def _applies(marker: str) -> bool:
    """One that names a group or an extra may."""
    return "extra" in marker or "groups" in marker or Marker(marker).evaluate()


def _locked(source: dict[str, Any]) -> str:
    if "git" in source or source.get("type") == "git":
        url = urlsplit(source.get("git") or source["url"])
        commits = map(source.get, ("resolved_reference", "revision", "commit-id", "ref"))
        commit = url.fragment or next(filter(None, commits), "HEAD")
        folder = parse_qs(url.query).get("subdirectory", [source.get("subdirectory")])[0]
        address = url._replace(query="", fragment="").geturl().removeprefix("git+")
        return f" @ git+{address}@{commit}" + (f"#subdirectory={folder}" if folder else "")
    if "url" in source and source.get("type") != "legacy":
        return f" @ {source['url']}"
    return f"=={source.get('version', '').removeprefix('==')}"


def _pipfile_lock(file: Path) -> Iterator[str]:
    for section, rows in json.loads(_text(file)).items():
        yield from () if section == "_meta" else (name + _locked(rows[name]) for name in rows)


def _conda(file: Path) -> Iterator[str]:
    """An environment, or the lock of conda-lock or pixi."""
    import yaml  # it is slow to import

    content = yaml.safe_load(_text(file))
    content = content if isinstance(content, dict) else {}
    for row in content.get("dependencies") or []:
        if isinstance(row, dict):
            yield from row.get("pip", [])
        else:  # one sign means any version that starts so
            yield re.sub(r"^([\w.-]+)[= ]([\d.]*\d).*", r"\1==\2.*", str(row).rpartition("::")[2])
    for row in content.get("package") or content.get("packages") or []:
        name, version = row.get("name"), row.get("version")
        if "conda" in row:
            name, version, _ = Path(row["conda"]).name.rsplit("-", 2)
        yield f"{name}=={version}"


def _setup_py(file: Path) -> Iterator[str]:
    """It is a program, so any text in it may be one."""
    nodes = ast.walk(ast.parse(file.read_bytes()))
    texts = (str(node.value) for node in nodes if isinstance(node, ast.Constant))
    return (text for text in texts if re.search(r"[=<>@]", text))


def _ini(file: Path) -> Iterator[str]:
    (parser := configparser.RawConfigParser(strict=False)).read_string(_text(file))
    for section in parser.sections():
        for key, rows in parser.items(section):
            if key in ("deps", "install_requires") or section.endswith("extras_require"):
                yield from rows.splitlines()


_READERS: dict[Callable[[Path], Iterator[str]], tuple[str, ...]] = {
    _requirements: ("*requirements*.txt", "*requirements*.in", "*constraints*.txt"),
    _pyproject: ("pyproject.toml",),
    _toml_lock: ("uv.lock", "poetry.lock", "pdm.lock", "pylock*.toml"),
    _pipfile_lock: ("Pipfile.lock",),
    _conda: ("environment*.y*ml", "conda-lock.y*ml", "pixi.lock"),
    _setup_py: ("setup.py",),
    _ini: ("setup.cfg", "tox.ini"),
}


def _reader(name: str) -> Callable[[Path], Iterator[str]] | None:
    for reader, patterns in _READERS.items():
        if any(fnmatch(f"/{name}", f"*/{pattern}") for pattern in patterns):
            return reader
    return None
