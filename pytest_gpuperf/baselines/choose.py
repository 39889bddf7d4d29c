"""Finding a baseline by its name, or by the hardware it was recorded on."""

import re
from collections.abc import Mapping
from pathlib import Path

from ..errors import GpuperfError
from ..formats import store
from ..model import Baseline, Hardware


def named(name: str, folder: Path, cwd: Path, *, must_exist: bool) -> Path:
    """`NAME` is a file in the baselines folder; only something ending in `.json` is a path."""
    if name.endswith(".json"):
        in_folder = Path(name).name == name and not (cwd / name).exists()
        path = folder / name if in_folder and (folder / name).exists() else cwd / name
    elif re.fullmatch(r"\w[\w .+-]*", name):
        path = folder / f"{name}.json"
    else:
        raise GpuperfError(
            f"{name!r} is not a baseline name. Use letters, digits, '-' and '.', "
            "or give a path that ends in .json."
        )
    if must_exist and not path.exists():
        known = ", ".join(file.stem for file in sorted(folder.glob("*.json"))) or "none"
        raise GpuperfError(
            f"there is no baseline {name!r} ({path}). Known baselines: {known}. "
            f"Record it with --gpuperf-update --gpuperf-baseline={name}"
        )
    return path


def read_all(folder: Path) -> dict[Path, Baseline]:
    return {path: store.read(path) for path in sorted(folder.glob("[!.]*.json"))}


def recorded_on(machine: Hardware, baselines: Mapping[Path, Baseline]) -> Path | None:
    """The one baseline of this hardware. `local` wins; any other tie is an error."""
    found = [
        path
        for path, baseline in baselines.items()
        if baseline.hardware.gpu == machine.gpu
        and (machine.gpu or baseline.hardware.cpu == machine.cpu)
        and (path.stem in ("local", fresh_path(machine, path.parent).stem) or _is_timed(baseline))
    ]
    found = [path for path in found if path.stem == "local"] or found
    found = [path for path in found if baselines[path].hardware == machine] or found
    if len(found) > 1:
        names = ", ".join(path.stem for path in found)
        raise GpuperfError(
            f"several baselines were recorded on {machine}: {names}. "
            "Choose one with --gpuperf-baseline=NAME."
        )
    return found[0] if found else None


def _is_timed(baseline: Baseline) -> bool:
    """A file of portable figures alone is of no hardware in particular."""
    return not baseline.entries or not all(entry.is_portable for entry in baseline.entries)


def fresh_path(machine: Hardware, folder: Path) -> Path:
    """A readable file name for this hardware, such as `h100-80gb-hbm3.json`."""
    model = re.sub(r"\((r|tm)\)|geforce|processor|@.*hz", "", (machine.gpu or str(machine)).lower())
    return folder / f"{'-'.join(re.findall(r'[a-z0-9]+', model))}.json"
