"""The data, tables and weights that git ignores. No change holds them, so sides share them."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, chain, islice
from pathlib import Path

from . import git
from .proof.builds import is_elf, is_source

# Python's code, and whatever a compiler makes.
_CODE = re.compile(r".*\.(py[cd]?|a|o|so(\.\d+)*|dylib|whl|ptx|cubin|fatbin|spv|hsaco|engine|plan)")
# What shows a folder to be an environment, a build or a tool's cache.
_NO_DATA = {"pyvenv.cfg", "conda-meta", "PKG-INFO"}
_NO_DATA |= {"CMakeCache.txt", "build.ninja", ".rustc_info.json"}
_OF_TOOLS = {".git", "__pycache__", "node_modules", ".tox", ".nox", ".hypothesis"}
_OF_TOOLS |= {".pytest_cache", ".mypy_cache", ".ruff_cache"}
# A folder of more is linked as a whole. Only the smallest files are copied, up to so many bytes.
_MOST_FILES, _COPIED_BYTES = 2000, 2**28


def data_in(tree: Path, is_part: Callable[[Path], bool]) -> dict[Path, bool]:
    """Each with whether to copy it. `is_part` tells the tree's folders from others in it."""

    def found_at(path: Path) -> Iterator[Path]:
        with suppress(OSError):
            if path.is_file():
                yield from () if is_code(path) else [path]
            elif is_part(path) and path.name not in _OF_TOOLS:
                if not _NO_DATA.isdisjoint(names := os.listdir(path)):
                    return
                is_whole = path.is_symlink() or len(names) > _MOST_FILES
                yield from [path] if is_whole else (f for n in names for f in found_at(path / n))

    found = [path for name in git.ignored(tree) for path in found_at(tree / name)]
    copied = smallest(filter(Path.is_file, found), _COPIED_BYTES)
    return {path: path in copied for path in found}


def smallest(paths: Iterable[Path], room_bytes: int) -> set[Path]:
    """As many of the files and folders as fit."""
    sizes = sorted((_size(path, room_bytes), path) for path in paths)
    totals = accumulate(size for size, _ in sizes)
    return {path for (_, path), total in zip(sizes, totals, strict=True) if total <= room_bytes}


def _size(path: Path, most_bytes: int) -> int:
    """A folder may be vast, so the count stops once it has passed that many."""
    total = 0
    for file in filter(Path.is_file, chain([path], path.rglob("*"))):
        if (total := total + file.stat().st_size) > most_bytes:
            break
    return total


def folders_beside(tree: Path) -> Iterator[Path]:
    with suppress(OSError):
        for path in islice(tree.parent.iterdir(), _MOST_FILES):
            if path.is_dir() and not any(os.path.exists(path / name) for name in _NO_DATA):
                yield path


def is_code(file: Path) -> bool:
    return bool(_CODE.fullmatch(file.name)) or is_source(file.name) or is_elf(file)


def share(original: Path, target: Path, *, is_copied: bool) -> None:
    """A copy where that is cheap, so that old code which rewrites the file costs nothing."""
    if original.is_dir() and target.is_dir():  # git tracks some of its files
        for name in set(os.listdir(original)) - set(os.listdir(target)):
            (target / name).symlink_to(original / name)
    elif is_copied and original.is_dir():
        shutil.copytree(original, target, ignore_dangling_symlinks=True)
    elif is_copied:
        shutil.copy2(original, target)
    else:
        target.symlink_to(original)
