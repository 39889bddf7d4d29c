"""Running a file in this process as `python FILE` would."""

import os
import runpy
import sys
from contextlib import chdir
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from unittest.mock import patch

from ..errors import GpuperfError


def run_as_main(file: Path, arguments: list[str], home: Path) -> None:
    __tracebackhide__ = True
    # The proof of whose code a side ran finds its files among the modules.
    trace = sys.modules[os.path.relpath(file, home)] = ModuleType(file.stem)
    trace.__file__ = str(file)
    folder = file.resolve().parent
    hidden = {name: sys.modules.pop(name) for name in _namesakes(folder)}
    try:
        with (
            patch.multiple(sys, argv=[str(file), *arguments], path=[str(folder), *sys.path]),
            patch.dict(os.environ, MPLBACKEND="agg"),  # a plot's window would wait to be closed
            chdir("."),
        ):
            runpy.run_path(str(file), run_name="__main__")
    except SystemExit as ending:
        if ending.code not in (None, 0):
            raise GpuperfError(f"{file.name} exited with {ending.code!r}") from None
    finally:
        sys.modules.update(hidden)


def _namesakes(folder: Path) -> list[str]:
    """Modules from elsewhere that would stand in front of the folder's own, such as `utils`."""
    own = {module.name for module in iter_modules([str(folder)])} - sys.stdlib_module_names
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in own - {"__main__"}}
    foreign = {
        name
        for name, file in files.items()
        if file and Path(file).resolve().parent not in (folder, folder / name)
    }
    return [name for name in sys.modules if name.partition(".")[0] in foreign]
