"""Reading and writing the files that people also edit, merge and move between machines."""

import errno
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ..errors import GpuperfError

MAX_JSON_BYTES = 512 * 2**20
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"

T = TypeVar("T")
Migration = Callable[[dict[str, Any]], None]


class _Versioned(msgspec.Struct):
    format: int


def head(path: Path) -> bytes:
    """Enough of a file to tell what it is."""
    with path.open("rb") as file:
        return file.read(2**16)


def tail(path: Path) -> bytes:
    """The end of a log, which may be of any size."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2**16, 0))
        return file.read(2**16)


@contextmanager
def failing_to(action: str, consequence: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GpuperfError(f"cannot {action}: {error.strerror}{consequence}") from None


def read_bytes(path: Path) -> bytes:
    with failing_to(f"read {path}"):
        return path.read_bytes()


def refuse_lfs_pointer(path: Path) -> None:
    if head(path).startswith(_LFS_POINTER):
        raise GpuperfError(f"{path} is a Git LFS pointer, not the file. Run `git lfs pull`.")


def read_text(path: Path, max_bytes: int) -> str:
    with failing_to(f"read {path}"):
        if path.stat().st_size > max_bytes:
            limit = f"{max_bytes // 2**20} MiB"
            raise GpuperfError(f"{path} is over the limit of {limit}. Is it the right file?")
        refuse_lfs_pointer(path)
        try:
            is_wide = head(path).startswith((b"\xff\xfe", b"\xfe\xff"))  # as PowerShell's `>` saves
            text = path.read_text(encoding="utf-16" if is_wide else "utf-8-sig")
        except UnicodeDecodeError:
            raise GpuperfError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    # Looking for its text first is many times faster than trying every line.
    if "<" * 7 in text and (marker := re.search(r"^<{7}( |$)", text, re.MULTILINE)):
        line = text.count("\n", 0, marker.start()) + 1
        raise GpuperfError(f"{path}:{line}: merge-conflict marker. Resolve the conflict.")
    return text


def decode_json(text: str, path: Path, kind: type[T], migrations: Sequence[Migration]) -> T:
    """Decode and validate. `migrations` lead from format 1 to the present one, a step each."""
    try:
        version, newest = msgspec.json.decode(text, type=_Versioned).format, len(migrations) + 1
        if not 1 <= version <= newest:
            raise GpuperfError(
                f"{path}: `format` is {version}, and this pytest-gpuperf reads formats up "
                f"to {newest}. Upgrade it."
            )
        if version == newest:
            return msgspec.json.decode(text, type=kind)
        content = msgspec.json.decode(text)
        # What a migration cannot follow is damaged, and validation then says where.
        with suppress(AttributeError, KeyError, TypeError):
            for migrate in migrations[version - 1 :]:
                migrate(content)
        return msgspec.convert(content | {"format": newest}, kind)
    except (msgspec.DecodeError, RecursionError) as error:
        byte = re.search(r"\(byte (\d+)\)", str(error))
        line = text.encode().count(b"\n", 0, int(byte[1])) + 1 if byte else None
        raise GpuperfError(
            f"{path}{f':{line}' if line else ''} is not a valid {kind.__name__.lower()} file: "
            f"{error}. Correct it, or restore it from version control."
        ) from None


@contextmanager
def scratch_errors() -> Iterator[None]:
    """For work in the temporary folder, which may be full or closed to us."""
    try:
        yield
    except OSError as error:
        remedy = "Check its permissions" if error.errno == errno.EACCES else "Free some space"
        raise GpuperfError(
            f"cannot set up fresh processes: {error}. {remedy}, or point TMPDIR at another folder."
        ) from None


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpuperf")


def write_text(path: Path, text: str) -> None:
    """Replace the file in one step, so that a crash or a full disk leaves the old one whole."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    with failing_to(f"write {path}", ". It is unchanged."):
        if path.exists() and not path.is_file():  # /dev/stdout and the like cannot be replaced
            path.write_text(text, encoding="utf-8")
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("w", encoding="utf-8", newline="\n") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
