"""The programs that a side's tests start: they belong to that side too."""

import os
from collections.abc import Sequence
from typing import Any

from ...inputs import built
from .startup.sitecustomize import SIDE_VARIABLE


def follow(trees: Sequence[str]) -> None:
    """In a worker: note programs that lie in a tree, and keep each Python on this side."""
    side = os.environ[SIDE_VARIABLE]
    startup_folder = os.environ["PYTHONPATH"].partition(os.pathsep)[0]

    def keep_on_this_side(options: dict[str, Any]) -> None:
        environ = options.get("env")
        if environ is not None and all(isinstance(name, str) for name in environ):
            path = filter(None, [startup_folder, environ.get("PYTHONPATH")])
            options["env"] = {
                **environ,
                SIDE_VARIABLE: side,
                "PYTHONPATH": os.pathsep.join(map(str, path)),
            }

    built.follow_programs(tuple(trees), keep_on_this_side)
