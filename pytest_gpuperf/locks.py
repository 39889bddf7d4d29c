"""Locks shared by every process on the machine. The system frees them when their holder dies."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock


@contextmanager
def holding(names: Iterable[str]) -> Iterator[None]:
    folder = Path(os.environ.get("GPUPERF_LOCK_DIR") or tempfile.gettempdir())
    with ExitStack() as stack:
        for name in sorted(set(names)):  # one order for everyone, so no deadlock
            digest = hashlib.sha256(name.encode()).hexdigest()[:16]
            stack.enter_context(FileLock(folder / f"pytest-gpuperf-{digest}.lock", mode=0o666))
        yield
