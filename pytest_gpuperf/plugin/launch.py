"""How this pytest was started, so that workers can be started the same way."""

import os
import sys
from pathlib import Path

import pytest

from ..processes.messages import Launch
from ..units import parse_seconds
from . import options
from .ids import tree_of

_OBJECTS = (
    "A fresh process lacks the plugin objects that were given to pytest.main(). If the test needs "
    "them, pass their modules' names instead, or move them into a conftest."
)


def launch_of(config: pytest.Config, anchor: Path) -> Launch:
    sys_path, environ = config.stash.get(options.PRISTINE, (sys.path, dict(os.environ)))
    cwd, plugins = config.invocation_params.dir, config.invocation_params.plugins or ()
    args = [f"-p{plugin}" for plugin in plugins if isinstance(plugin, str)]
    if getattr(config.option, "cov_source", None):
        args.append("--no-cov")
    return Launch(
        args=args + _expanded(list(map(str, config.invocation_params.args)), cwd),
        cwd=str(cwd),
        sys_path=[str(cwd / entry) for entry in sys_path],
        environ=environ,
        anchor=str(anchor),
        trees=[str(tree_of(config.rootpath))],
        timeout_s=options.parsed(config, "timeout", parse_seconds),
        began=options.BEGAN,
        failure_hint="" if all(isinstance(plugin, str) for plugin in plugins) else _OBJECTS,
    )


def _expanded(args: list[str], cwd: Path) -> list[str]:
    """With each `@FILE` replaced by its lines, since another tree may not have that file."""
    found = []
    for argument in args:
        if argument.startswith("@") and (cwd / argument[1:]).is_file():
            found += _expanded(os.fsdecode((cwd / argument[1:]).read_bytes()).splitlines(), cwd)
        else:
            found.append(argument)
    return found
