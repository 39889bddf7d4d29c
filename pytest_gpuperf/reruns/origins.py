"""Checks, inside the old side, that it really runs the old code."""

import json
import os
import sys
from importlib.metadata import distributions
from pathlib import Path

import psutil

from .bootstrap import in_working_tree

_FIX = (
    "Install the project as editable, or have the ini key gpuperf_build install the old code: "
    'pip install --no-deps --target "$GPUPERF_SITE" .'
)


class OriginCheck:
    def __init__(self, tree: Path, old_tree: Path, site: Path, rootdir: Path) -> None:
        self._tree, self._old_tree, self._site = tree, old_tree, site
        self._project = _packages_in({old_tree, rootdir}) | _installed_from(tree)
        self._seen: set[str] = set()

    def complaint(self) -> str:
        for name in sorted(sys.modules.keys() - self._seen):
            self._seen.add(name)
            top = name.partition(".")[0]
            # Not getattr: a lazy module would import on being asked.
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if not isinstance(file, str) or not os.path.isabs(file):
                continue
            if top in ("pytest_gpuperf", "__mp_main__") or top in sys.stdlib_module_names:
                continue
            path = Path(os.path.realpath(file))
            is_old = any(path.is_relative_to(own) for own in (self._old_tree, self._site))
            if self._is_new(path) or (top in self._project and not is_old):
                return f"both sides load {top} from the same place, {path}. {_FIX}"
        for library in self._libraries():
            if self._is_new(library):
                return (
                    f"both sides load {library} from the same place. Build it with "
                    "gpuperf_build, and load it by a path relative to the code."
                )
        return ""

    def _is_new(self, path: Path) -> bool:
        return in_working_tree(path, self._tree, self._old_tree)

    @staticmethod
    def _libraries() -> list[Path]:
        """Those loaded through ctypes, or by the linker, appear in no module."""
        maps = Path("/proc/self/maps")
        if maps.exists():  # psutil reads the far slower smaps
            mapped = {line.split(maxsplit=5)[-1] for line in maps.read_text().splitlines()}
        else:
            mapped = {part.path for part in getattr(psutil.Process(), "memory_maps", list)()}
        return [Path(path) for path in mapped if path.lower().endswith(".dll") or ".so" in path]


def _packages_in(roots: set[Path]) -> set[str]:
    folders = [root / name for root in roots for name in (".", "src", "python", "lib")]
    packages = {init.parent.name for folder in folders for init in folder.glob("*/__init__.py")}
    return packages | {module.stem for root in roots for module in (root / "src").glob("*.py")}


def _installed_from(tree: Path) -> set[str]:
    """The top-level modules of whatever pip installed from inside the working tree."""
    names: set[str] = set()
    for distribution in distributions():
        url = json.loads(distribution.read_text("direct_url.json") or "{}")
        if "dir_info" in url and f"{url['url']}/".startswith(f"{tree.as_uri()}/"):
            tops = (file.parts[0].partition(".")[0] for file in distribution.files or [])
            names.update(top for top in tops if not top.startswith(("__editable", "_editable")))
    return names
