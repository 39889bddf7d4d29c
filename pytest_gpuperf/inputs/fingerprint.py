"""Hashes of arrays and files. Baselines store them, so their recipes must never change."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.convert import to_numpy
from ..errors import GpuperfError


def fingerprint(parts: Iterable[str]) -> str | None:
    """One short hash for `parts`, whatever their order; None when there are none."""
    lines = "\n".join(sorted(parts))
    return hashlib.sha256(lines.encode()).hexdigest()[:16] if lines else None


def array_digest(array: Any) -> str:
    host = to_numpy(array)
    if host.dtype.hasobject:
        raise GpuperfError(f"cannot fingerprint {array!r:.60}: pass arrays, bytes or paths")
    digest = hashlib.sha256(f"{host.dtype.name}{host.shape}".encode())
    digest.update(np.ascontiguousarray(host).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def file_digest(path: Path) -> str:
    """The file's SHA-256, read in constant memory, and only once while it stays unchanged."""
    stat = path.stat()
    return _file_digest(path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@cache
def _file_digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_under(folder: Path) -> dict[str, Path]:
    """Every file that is not hidden, by its portable name."""
    named = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    shown = sorted(name for name in named if "/." not in f"/{name}")
    return {name: named[name] for name in shown if named[name].is_file()}
