"""The programs that a side's tests start: they belong to that side too."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from functools import wraps
from typing import Any

from .startup.sitecustomize import SIDE_VARIABLE, append, is_under


def follow(log: str, trees: Sequence[str]) -> None:
    """In a worker: log programs that lie in a tree, and keep each Python on this side."""
    start, side = subprocess.Popen.__init__, os.environ[SIDE_VARIABLE]
    startup_folder = os.environ["PYTHONPATH"].partition(os.pathsep)[0]

    @wraps(start)
    def start_on_this_side(self: Any, args: Any, *rest: Any, **options: Any) -> None:
        environ = options.get("env")
        if environ is not None and all(isinstance(name, str) for name in environ):
            path = filter(None, [startup_folder, environ.get("PYTHONPATH")])
            options["env"] = {
                **environ,
                SIDE_VARIABLE: side,
                "PYTHONPATH": os.pathsep.join(map(str, path)),
            }
        start(self, args, *rest, **options)
        program = _program(self.args, options)
        if program and any(is_under(program, tree) for tree in trees):
            append(log, [("loaded", "", program)])

    subprocess.Popen.__init__ = start_on_this_side  # type: ignore[method-assign]


def _program(args: Any, options: dict[str, Any]) -> str | None:
    words = args if isinstance(args, list | tuple) else [args]
    if not words or not isinstance(words[0], str | bytes | os.PathLike):
        return None
    name = (
        os.fsdecode(words[0]).partition(" ")[0] if options.get("shell") else os.fsdecode(words[0])
    )
    if os.sep in name:
        return os.path.realpath(os.path.join(os.fsdecode(options.get("cwd") or ""), name))
    found = shutil.which(name, path=os.pathsep.join(os.get_exec_path(options.get("env"))))
    return found and os.path.realpath(found)
