"""The data, tables and weights that git ignores. No change holds them, so sides share them."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate, islice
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
                yield from () if _is_code(path) else [path]
            elif is_part(path) and path.name not in _OF_TOOLS:
                if not _NO_DATA.isdisjoint(names := os.listdir(path)):
                    return
                is_whole = path.is_symlink() or len(names) > _MOST_FILES
                yield from [path] if is_whole else (f for n in names for f in found_at(path / n))

    found = [path for name in git.ignored(tree) for path in found_at(tree / name)]
    sizes = sorted((path.stat().st_size, path) for path in found if path.is_file())
    totals = accumulate(size for size, _ in sizes)
    copied = {path: total <= _COPIED_BYTES for (_, path), total in zip(sizes, totals, strict=True)}
    return dict.fromkeys(found, False) | copied


def folders_beside(tree: Path) -> Iterator[Path]:
    with suppress(OSError):
        for path in islice(tree.parent.iterdir(), _MOST_FILES):
            if path.is_dir() and not any(os.path.exists(path / name) for name in _NO_DATA):
                yield path


def _is_code(file: Path) -> bool:
    return bool(_CODE.fullmatch(file.name)) or is_source(file.name) or is_elf(file)


def share(original: Path, target: Path, *, is_copied: bool) -> None:
    """A copy where that is cheap, so that old code which rewrites the file costs nothing."""
    if original.is_dir() and target.is_dir():  # git tracks some of its files
        for name in set(os.listdir(original)) - set(os.listdir(target)):
            (target / name).symlink_to(original / name)
    elif is_copied:
        shutil.copy2(original, target)
    else:
        target.symlink_to(original)
