"""How this pytest was started, so that workers can be started the same way."""

import os
import sys
from pathlib import Path

import pytest

from ..reruns.worker import Launch
from ..units import parse_seconds
from . import options


def launch_of(config: pytest.Config, anchor: Path) -> Launch:
    sys_path, environ = config.stash.get(options.PRISTINE, (sys.path, dict(os.environ)))
    cwd = config.invocation_params.dir
    args = list(map(str, config.invocation_params.args))
    if getattr(config.option, "cov_source", None):
        args.insert(0, "--no-cov")
    timeout_s = options.parsed(config, "timeout", parse_seconds)
    return Launch(args, cwd, [str(cwd / entry) for entry in sys_path], environ, anchor, timeout_s)
