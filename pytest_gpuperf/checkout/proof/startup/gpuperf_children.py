"""Keeps a Python on its side, even if `-I`, `-E` or a new environment would take it off.

Such a command gets a script in Python's place, which restores the side's variables and does the
work of those flags itself. Only the standard library is certain to be there.
"""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import wraps
from typing import Any

SCRIPTS = "gpuperf-python"
_STARTUP = os.path.dirname(os.path.abspath(__file__))
_NAMES = ("python", "python3", f"python3.{sys.version_info[1]}")
# Python's options that take no value.
_FLAGS = "-[bBdEiIOPqRsSuvx]*"
_IGNORES_VARIABLES = re.compile(rf"\s{_FLAGS}[IE]")
_DROPS_VARIABLES = re.compile(
    r"\benv\s+-[-iu\s]|\bunset\s.*PYTHONPATH|PYTHONPATH=(?!\S*\$\{?PYTHONPATH)"
)
_SCRIPT = """#!/bin/sh
export {variable}
case "$PYTHONPATH" in
    {startup}*) ;;
    *) export PYTHONPATH={startup}"${{PYTHONPATH:+:$PYTHONPATH}}" ;;
esac
for word do case "$word" in -*[IE]*) exec {python} -I -S {here} "$@";; esac done
exec {python} "$@"
"""


class Children:
    def __init__(self, python: str, folder: str, variable: tuple[str, str]) -> None:
        """`folder` is the side's own, and `variable` tells a Python its side."""
        self._python, self._scripts, self._variable = python, f"{folder}/{SCRIPTS}", variable
        alike = re.escape(os.path.dirname(python)) + r"/python[\d.]*"
        self._by_path = re.compile(rf"(?<![\w./])(?:{alike}|{re.escape(python)})(?![\w./-])")

    def write_scripts(self) -> None:
        values = {"python": self._python, "startup": _STARTUP, "here": __file__}
        values["variable"] = "=".join(self._variable)
        os.mkdir(self._scripts)
        for name in _NAMES:
            with open(script := f"{self._scripts}/{name}", "wb") as file:
                text = _SCRIPT.format_map({key: shlex.quote(values[key]) for key in values})
                file.write(os.fsencode(text))
            os.chmod(script, 0o755)

    def environ(self, given: Mapping[str, str]) -> dict[str, str]:
        """With the side's variables, and with the scripts on PATH if that leads to our Python."""
        from shutil import which  # most processes start no other

        environ = dict([*given.items(), self._variable])
        if not (path := given.get("PYTHONPATH", "")).startswith(_STARTUP):
            environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP, path]))
        if self._by_path.fullmatch(which("python3", path=given.get("PATH", "")) or ""):
            environ["PATH"] = self._scripts + os.pathsep + given["PATH"]
        return environ

    def follow(self) -> None:
        """From now on, what this process starts stays on its side."""
        start, system = subprocess.Popen.__init__, os.system

        @wraps(start)
        def start_on_this_side(popen: Any, args: Any, *rest: Any, **options: Any) -> None:
            is_one = isinstance(args, (str, bytes, os.PathLike))
            args = args if is_one else list(args)
            environ = self.environ(given := _decoded(options.get("env")))
            words = list(map(os.fsdecode, [args] if is_one else args))
            text = _with_scripts(words, options.get("cwd"), environ)
            if _IGNORES_VARIABLES.search(text) or _DROPS_VARIABLES.search(text):
                args = self._redirected(words[0]) if is_one else list(map(self._redirected, words))
                environ = {name: self._redirected(value) for name, value in environ.items()}
                environ.update([self._variable])
            if environ != given:  # or else it also inherits what compiled code has set
                options["env"] = environ
            start(popen, args, *rest, **options)

        subprocess.Popen.__init__ = start_on_this_side  # type: ignore[method-assign,assignment]
        os.system = lambda command: system(self._redirected(os.fsdecode(command)))

    def _redirected(self, text: str) -> str:
        return self._by_path.sub(lambda _: f"{self._scripts}/python", text)

    def escapes(self, args: Any, cwd: Any, env: Any) -> bool:
        """Whether the command, as it is finally started, has a Python that will be on no side."""
        environ = _decoded(env)
        text = _with_scripts(list(map(os.fsdecode, args)), cwd, environ)
        is_dropped = (
            self._variable[0] not in environ
            or _STARTUP not in environ.get("PYTHONPATH", "")
            or _DROPS_VARIABLES.search(text)
        )
        commands = (rest.lstrip("\"'").split() for rest in self._by_path.split(text)[1:])
        return any(is_dropped or _unisolated(words) != words for words in commands)


def _decoded(env: Mapping[Any, Any] | None) -> dict[str, str]:
    items = (os.environ if env is None else env).items()
    return {os.fsdecode(name): os.fsdecode(value) for name, value in items}


def _with_scripts(words: list[str], cwd: Any, environ: Mapping[str, str]) -> str:
    """The command, with the shell scripts that it names and the first line of any other script."""
    texts = [" ".join(words)]
    folders = [os.fsdecode(cwd or ""), *os.get_exec_path(environ)]
    for word in texts[0].split()[:20]:
        found = filter(os.path.isfile, (os.path.join(folder, word) for folder in folders))
        path = next(found, "")
        is_script = path.endswith(".sh") or os.access(path, os.X_OK)
        if is_script and not re.match(f"(/usr)?/bin/|.*/{SCRIPTS}/", path):
            # The flag keeps this look out of the side's log.
            with suppress(OSError), open(os.open(path, os.O_NOCTTY), "rb") as file:
                text = os.fsdecode(file.read(2**16))
                first = text.partition("\n")[0] if text.startswith("#!") else ""
                texts.append(text if path.endswith(".sh") or re.search(r"sh\b", first) else first)
    return "\n".join(texts)


def _unisolated(args: list[str]) -> list[str]:
    """With flags that do the rest of what -I and -E do. With -S, no install leads off the side."""
    result = list(args)
    for at, word in enumerate(args):
        if at and re.fullmatch(f"{_FLAGS}[WX]", args[at - 1]):
            continue
        if not (found := re.fullmatch(f"({_FLAGS})(.*)", word, re.S)) or word in ("-", "--"):
            break
        flags, rest = found.groups()
        if "S" in flags:
            return args
        result[at] = flags.replace("I", "sP").replace("E", "R") + rest
        if rest.startswith(("c", "m")):
            break
    return result


if __name__ == "__main__":
    arguments, variables = _unisolated(sys.argv[1:]), dict(os.environ)
    if arguments != sys.argv[1:]:
        variables = {name: variables[name] for name in variables if not name.startswith("PYTHON")}
        variables["PYTHONPATH"] = _STARTUP
    os.execve(sys.executable, [sys.executable, *arguments], variables)
