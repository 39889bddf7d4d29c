"""Locks between processes. The system frees them when their holder dies."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..errors import GpuperfError


@contextmanager
def lock_devices(names: Iterable[str], announce: Callable[[str], None]) -> Iterator[None]:
    """Exclude every other run on the machine. A wait is announced."""
    with ExitStack() as stack:
        for name in sorted(set(names)):  # one order for everyone, so no deadlock
            stack.callback(_release, descriptor := _open_lock(name))
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                announce(f"waiting for the lock on {name}, which another run holds")
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Lock the folder itself: its writers may share nothing else, not even a temporary folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        _release(descriptor)


def _open_lock(name: str) -> int:
    folder = os.environ.get("GPUPERF_LOCK_DIR") or tempfile.gettempdir()
    file = f"{folder}/pytest-gpuperf-{hashlib.sha256(name.encode()).hexdigest()[:16]}.lock"
    try:
        if not os.path.lexists(file):  # in /tmp, Linux refuses O_CREAT on another user's file
            os.makedirs(folder, exist_ok=True)
            with suppress(FileExistsError), open(file, "x"):
                os.chmod(file, 0o666)
        return os.open(file, os.O_RDWR | os.O_NOFOLLOW)
    except OSError as error:
        raise GpuperfError(
            f"cannot create the lock {file}: {error.strerror}. "
            "Point GPUPERF_LOCK_DIR at a folder that every run on this machine may write."
        ) from None


def _release(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)  # or a child that a test has forked would keep it
    os.close(descriptor)
