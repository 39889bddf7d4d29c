"""The programs that a side's tests start: they belong to that side too."""

import os
import re
from collections.abc import Sequence
from typing import Any

from ...inputs import built
from .startup.sitecustomize import FLAGS, PYTHON, SIDE_VARIABLE


def follow(trees: Sequence[str]) -> None:
    """In a worker: note programs that lie in a tree, and keep each Python on this side."""
    side = os.environ[SIDE_VARIABLE]
    startup_folder = os.environ["PYTHONPATH"].partition(os.pathsep)[0]

    def keep_on_this_side(args: Any, options: dict[str, Any]) -> Any:
        given = os.environ if options.get("env") is None else options["env"]
        environ = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        if isinstance(args, list | tuple) and not options.get("shell"):
            args, environ = _without_isolation(list(map(os.fsdecode, args)), environ)
        path = environ.get("PYTHONPATH", "")
        if SIDE_VARIABLE not in environ or not path.startswith(startup_folder):
            path = os.pathsep.join(filter(None, [startup_folder, path]))
            options["env"] = environ | {SIDE_VARIABLE: side, "PYTHONPATH": path}
        return args

    built.follow_programs(tuple(trees), keep_on_this_side)


def _without_isolation(
    words: list[str], environ: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """The same command with the effect of Python's -I and -E, but not the flags themselves."""
    if not (words and re.fullmatch(f"(.*/)?{PYTHON}", words[0])):
        return words, environ
    changed, flags = list(words), ""
    for at, word in enumerate(words[1:], 1):
        if re.fullmatch(f"{FLAGS}[WX]", words[at - 1]):  # this word is that option's value
            continue
        if not (found := re.fullmatch(f"({FLAGS})(.*)", word, re.S)):
            break
        flags += found[1]
        changed[at] = found[1].replace("I", "s").replace("E", "R") + found[2]  # -R does nothing
        if found[2].startswith(("c", "m")):
            break
    if changed == words or "S" in flags:  # with -S, no install can lead it off the side
        return words, environ
    kept = {name: value for name, value in environ.items() if not name.startswith("PYTHON")}
    return changed, kept | ({"PYTHONSAFEPATH": "1"} if "I" in flags else {})
