"""Dependencies that a change pins anew. Both sides share those, so no pair shows what they cost."""

import ast
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from packaging.requirements import InvalidRequirement, Requirement

from ..inputs.packages import normal_name
from .proof.ownership import same_content

_READ = (
    *("*requirements*.txt", "*requirements*.in", "*constraints*.txt", "environment*.y*ml"),
    *("pyproject.toml", "setup.cfg", "setup.py", "tox.ini"),
    *("uv.lock", "poetry.lock", "pdm.lock", "pylock*.toml"),
)
# A change to one of these is only named.
_UNREAD = ("Pipfile.lock", "pixi.lock", "conda-lock.y*ml", "Dockerfile*", ".python-version")


def changed(
    old: Path, new: Path, names: set[str]
) -> Iterator[tuple[str, dict[str, tuple[str, str]]]]:
    """Each file, with the old and the new version of each package. An unread one has none."""
    for name in sorted(names):
        is_read = any(fnmatch(name, f"{at}{pattern}") for pattern in _READ for at in ("", "*/"))
        is_named = any(fnmatch(PurePosixPath(name).name, pattern) for pattern in _UNREAD)
        if (is_read or is_named) and not same_content(old / name, new / name):
            before, now = (_pins(tree / name) if is_read else {} for tree in (old, new))
            pins = {p: (before[p], now[p]) for p in now if before.get(p, now[p]) != now[p]}
            if pins or is_named:
                yield name, pins


def oldest(version: str) -> str:
    """For a range, pip would choose the newest, which is what the other side has."""
    return f"=={lowest[1]}" if (lowest := re.search(r"(?:^|,)[>~]=([^,]+)", version)) else version


def _pins(file: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    with suppress(OSError, ValueError, SyntaxError):
        for text in _requirements(file):
            with suppress(InvalidRequirement):
                requirement = Requirement(text)
                version = f" @ {requirement.url}" if requirement.url else str(requirement.specifier)
                found |= {normal_name(requirement.name): version} if version else {}
    return found


def _requirements(file: Path) -> Iterator[str]:
    """Every text in it that may be one."""
    text = file.read_text(encoding="utf-8-sig")
    if file.suffix in (".toml", ".lock"):
        content = tomllib.loads(text)
        locked = content.get("package") or content.get("packages") or []
        yield from (
            (f"{p.get('name')}=={p.get('version')}" for p in locked) if locked else _texts(content)
        )
    elif file.suffix == ".py":
        nodes = ast.walk(ast.parse(text))
        yield from (str(node.value) for node in nodes if isinstance(node, ast.Constant))
    else:
        for line in text.splitlines():
            bare = re.split(r"\s+(?:#|--|\\)", line.strip().removeprefix("- "))[0]
            yield re.sub(r"^([\w.-]+)=(?=\d)", r"\1==", bare)  # conda writes one sign


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
