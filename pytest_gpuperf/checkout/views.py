"""The folders that variables such as HOME lead to, as one side sees them.

A view holds links to all that is in the real folder, except what that side must make for itself.
"""

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from .proof.startup.sitecustomize import copy_on_write

# Where compilers keep their results between processes.
COMPILER_CACHES = (
    *("CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "POCL_CACHE_DIR"),
    *("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "WARP_CACHE_PATH"),
)
_USUAL_CACHES = re.compile(
    r"/(\.?cache/|\.)(ccache|cupy|gpuperf|huggingface|nv|pip|pocl|pyopencl|pytools|torch/hub|triton|uv)/"
    r"|/(torchinductor_\w+|__pycache__)/"
)


class Views:
    def __init__(self, environ: Mapping[str, str], folder: Path) -> None:
        self._folder = folder
        self._roots = {
            name: Path(os.path.realpath(value))
            for name, value in {"TMPDIR": tempfile.gettempdir(), **environ}.items()
            if os.path.isabs(value) and value != "/"
            if not name.endswith("PWD") and not name.startswith("GPUPERF_")
        }
        self.hidden: set[Path] = set()
        # Those that now lead to a view.
        self.variables: dict[str, str] = {}

    def leading_to(self, path: Path) -> dict[str, Path]:
        """The outermost comes first."""
        found = (item for item in self._roots.items() if path.is_relative_to(item[1]))
        return dict(sorted(found, key=lambda item: len(item[1].parts)))

    def is_safe_to_share(self, path: Path) -> bool:
        """These caches are keyed by content, or hold downloads, so sharing only saves time."""
        is_named = not self.leading_to(path).keys().isdisjoint((*COMPILER_CACHES, "HF_HOME"))
        return is_named or bool(_USUAL_CACHES.search(f"{path}/"))

    def place(self, path: Path) -> Path:
        return self._folder / path.relative_to(path.anchor)

    def hide(self, path: Path) -> bool:
        """False if it is hidden already, or no variable leads to it."""
        roots = self.leading_to(path)
        if not roots or not self.hidden.isdisjoint([path, *path.parents]):
            return False
        self.hidden.add(path)
        self.variables |= {name: str(self.place(root)) for name, root in roots.items()}
        outermost, place = next(iter(roots.values())), self.place(path)
        if not os.path.lexists(top := self.place(outermost)):
            top.parent.mkdir(parents=True, exist_ok=True)
            top.symlink_to(outermost)
        copy_on_write(str(place.parent), str(self._folder))
        if place.is_symlink():
            place.unlink()
        if path.is_dir() and path in roots.values():
            place.mkdir(exist_ok=True)
        return True

    def show(self, path: Path) -> None:
        if path in self.hidden and not os.path.lexists(place := self.place(path)):
            place.symlink_to(path)


def owners_folder(file: Path, root: Path) -> Path:
    """The folder of one program's files, such as `~/.cache/mylib`."""
    parts = file.relative_to(root).parts
    return root.joinpath(*parts[: 1 + (parts[:1] == (".cache",))])
