"""$GPUPERF_TREE: the working tree as a build of old code sees it.

A build may be any program, and may write through what it links. So it gets copies of the user's
data, and what is too large to copy is linked in only once it is over.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import GpuperfError
from . import ignored
from .proof.startup.sitecustomize import LARGEST_COPY_BYTES, copy_on_write
from .side import WorkingTree

_NAMED = re.compile(r'GPUPERF_TREE\}?"?([\w./-]*)')


@contextmanager
def tree_for_a_build(command: str, working: WorkingTree) -> Iterator[Path]:
    """Code stays a link, so that the proof notices if both sides load it."""
    home, above = working.new_folder(), working.path.parent
    (home / working.path.name).symlink_to(working.path)
    rootdir = home / working.rootdir.relative_to(above)
    copy_on_write(str(rootdir), str(home))  # or `..` would lead to the user's own folders
    starts = tuple(os.path.normpath(f"{working.rootdir}{end}") for end in _NAMED.findall(command))

    def is_named(path: Path) -> bool:
        return str(path).startswith(starts) or any(Path(s).is_relative_to(path) for s in starts)

    listed = filter(is_named, (working.path / name for name in working.files))
    data = {*working.ignored_data, *ignored.folders_beside(working.path)} - {working.path}
    data |= {path for path in listed if path.is_file() and not ignored.is_code(path)}
    copied = {path for path, is_cheap in working.ignored_data.items() if is_cheap}
    copied |= ignored.smallest(filter(is_named, data), LARGEST_COPY_BYTES)
    withheld = {}
    for path in filter(Path.exists, data):
        place = home / path.relative_to(above)
        copy_on_write(str(place.parent), str(home))
        place.unlink(missing_ok=True)
        # A copy of what this run wrote could hand the new code's answer to the old code unseen.
        if path in copied and not working.is_written(path):
            ignored.share(path, place, is_copied=True)
        else:
            withheld[place] = path
    try:
        yield rootdir
    except GpuperfError as error:
        if missed := [place for place in withheld if str(place) in str(error)]:
            raise GpuperfError(
                f"{missed[0]} is not there until the build is over. A build gets a copy of up to "
                f"{LARGEST_COPY_BYTES >> 30} GiB that its command names, so name it there, or "
                f"read it by another path. {error}"
            ) from None
        raise
    for place, path in withheld.items():
        if place.parent.is_dir() and (place.is_dir() or not os.path.lexists(place)):
            ignored.share(path, place, is_copied=False)
