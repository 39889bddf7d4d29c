"""Locks between processes. The system frees them when their holder dies."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import GpuperfError


@contextmanager
def lock_devices(names: Iterable[str], announce: Callable[[str], None]) -> Iterator[None]:
    """Exclude every other run on the machine. A wait is announced."""
    folder = Path(os.environ.get("GPUPERF_LOCK_DIR") or tempfile.gettempdir())
    with ExitStack() as stack:
        for name in sorted(set(names)):  # one order for everyone, so no deadlock
            digest = hashlib.sha256(name.encode()).hexdigest()[:16]
            lock = FileLock(folder / f"pytest-gpuperf-{digest}.lock", mode=0o666)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                announce(f"waiting for the lock on {name}, which another run holds")
                lock.acquire()
            except OSError as error:
                raise GpuperfError(
                    f"cannot create the lock {lock.lock_file}: {error.strerror}. "
                    "Point GPUPERF_LOCK_DIR at a folder that every run on this machine may write."
                ) from None
            stack.callback(lock.release)
        yield


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Lock the folder itself: its writers may share nothing else, not even a temporary folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
