"""The data, tables and weights that git ignores. No change holds them, so sides share them."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from . import git

# Code, and whatever a compiler makes of it.
_CODE = re.compile(
    r".*\.(py[cdx]?|c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hip|rs|a|o|so(\.\d+)*|dylib|whl"
    r"|ptx|cubin|fatbin|spv|hsaco|engine|plan)"
)
# What shows a folder to be an environment, a build or a tool's cache.
_NO_DATA = {"pyvenv.cfg", "conda-meta", "CMakeCache.txt", "build.ninja", "CACHEDIR.TAG", "PKG-INFO"}
_OF_TOOLS = {".git", "__pycache__", "node_modules"}
# A folder of more is linked as a whole. A larger file is linked too, and not copied.
_MOST_FILES, _SMALL_BYTES = 2000, 2**20


def data_in(tree: Path, is_part: Callable[[Path], bool]) -> list[Path]:
    """`is_part` tells the tree's own folders from others that lie in it."""

    def found_at(path: Path) -> Iterator[Path]:
        with suppress(OSError):
            if path.is_file():
                yield from () if _is_code(path) else [path]
            elif is_part(path) and path.name not in _OF_TOOLS:
                names = os.listdir(path)
                if _NO_DATA.isdisjoint(names):
                    is_whole = path.is_symlink() or len(names) > _MOST_FILES
                    yield from (
                        [path] if is_whole else (f for n in names for f in found_at(path / n))
                    )

    return [file for name in git.ignored(tree) for file in found_at(tree / name)]


def _is_code(file: Path) -> bool:
    with file.open("rb") as content:
        return bool(_CODE.fullmatch(file.name)) or content.read(4) == b"\x7fELF"


def share(original: Path, target: Path) -> None:
    """A copy where that is cheap, so that old code which rewrites the file costs nothing."""
    if original.is_dir() and target.is_dir():  # git tracks some of its files
        for name in set(os.listdir(original)) - set(os.listdir(target)):
            (target / name).symlink_to(original / name)
    elif original.is_file() and original.stat().st_size <= _SMALL_BYTES:
        shutil.copy2(original, target)
    else:
        target.symlink_to(original)
