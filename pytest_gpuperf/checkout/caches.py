"""Build caches of its own for the old code, which would otherwise overwrite the user's."""

import os
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path


def private_variables(
    environ: Mapping[str, str], cached: Collection[Path], folder: Path
) -> dict[str, str]:
    """Each variable that leads to a cached file, such as HOME, gets a view without that cache."""
    found = {"TORCH_EXTENSIONS_DIR": str(folder / "torch")}
    for name, value in {"TMPDIR": tempfile.gettempdir(), **environ}.items():
        if not os.path.isabs(value) or name.endswith("PWD") or name.startswith("GPUPERF_"):
            continue
        real = Path(os.path.realpath(value))
        inside = (file.relative_to(real) for file in cached if real in file.parents[:-1])
        if hidden := {path.parts[: 1 + (path.parts[0] == ".cache")] for path in inside}:
            found[name] = str(_view(real, hidden, folder / name))
    return found


def _view(real: Path, hidden: Collection[tuple[str, ...]], view: Path) -> Path:
    """A folder of links to all that `real` holds, except the paths in `hidden`."""
    view.mkdir(parents=True)
    for child in real.iterdir():
        below = {path[1:] for path in hidden if path[0] == child.name}
        if not below:
            (view / child.name).symlink_to(child)
        elif () not in below:
            _view(child, below, view / child.name)
    return view
