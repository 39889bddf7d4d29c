"""SHA-256 manifests, in the forms that `sha256sum` and BSD's `sha256` write."""

import os
import re
from pathlib import Path, PurePosixPath, PureWindowsPath
from unicodedata import normalize

from ..errors import GpuperfError
from ..formats.files import head, read_text, refuse_lfs_pointer
from .fingerprint import file_digest, files_under

MAX_MANIFEST_BYTES = 64 * 2**20

_HEX = r"(?P<hex>[0-9a-fA-F]{64})"
_FORMS = (
    re.compile(rf"{_HEX}[ \t][ *]?(?P<name>.+)"),
    re.compile(rf"SHA256 ?\((?P<name>.+)\) ?= ?{_HEX}\s*"),
)
_ESCAPES = {"\\\\": "\\", "\\n": "\n", "\\r": "\r"}


def parse(text: str, source: object) -> dict[str, str]:
    """Each file's name and lower-case digest, in the manifest's order."""
    digests: dict[str, str] = {}
    ends_in_nul = text.endswith("\0")
    for number, line in enumerate(text.split("\0" if ends_in_nul else "\n"), 1):
        line = line.lstrip(" \t")
        if not line or line.startswith("#"):
            continue
        where = f"{source}:{number}"
        match = next(filter(None, (f.fullmatch(line.removeprefix("\\")) for f in _FORMS)), None)
        if not match:
            raise GpuperfError(f"{where}: expected a SHA-256 and a file name, got {line[:90]!r}")
        name = match["name"]
        if line.startswith("\\"):
            name = re.sub(r"\\[\\nr]", lambda escape: _ESCAPES[escape[0]], name)
        as_windows = PureWindowsPath(name)  # knows both separators, and drives
        if as_windows.anchor or ".." in as_windows.parts:
            raise GpuperfError(f"{where}: {name!r} leaves the corpus folder. Name a file in it.")
        name = PurePosixPath(name).as_posix()
        if name in digests:
            raise GpuperfError(f"{where}: {name!r} is listed twice. Remove one line.")
        digests[name] = match["hex"].lower()
    if not digests:
        raise GpuperfError(f"{source} lists no file. Write it with `gpuperf corpus write`.")
    return digests


def render(folder: Path, manifest: Path) -> str:
    before = head(manifest).strip() if manifest.is_file() else b""
    if before and not before.startswith(b"#") and not re.search(_HEX.encode(), before):
        raise GpuperfError(f"{manifest} is not a manifest, and would be lost. Name another file.")
    lines = []
    for name, path in files_under(folder).items():
        if path.resolve() != manifest.resolve():
            refuse_lfs_pointer(path)
            escaped = name.translate({ord(plain): code for code, plain in _ESCAPES.items()})
            prefix = "" if escaped == name else "\\"
            lines.append(f"{prefix}{file_digest(path)}  {escaped}\n")
    if not lines:
        raise GpuperfError(f"found no files in {folder}")
    return "".join(lines)


def corpus_folder(manifest: Path) -> Path:
    """`corpus/` for `corpus.txt` if there is one; otherwise the manifest's own folder."""
    beside = manifest.with_suffix("")
    return beside if beside.is_dir() else manifest.parent


def verify(manifest: Path) -> dict[str, Path]:
    """Check every listed file, and give their paths by name."""
    folder = corpus_folder(manifest)
    # `sha256sum corpus/*` puts the folder before each name, wherever its output is then kept.
    own_name = Path(os.path.abspath(folder)).name
    prefix = "" if (folder / own_name).exists() else f"{own_name}/"
    paths, faults = {}, []
    for name, digest in parse(read_text(manifest, MAX_MANIFEST_BYTES), manifest).items():
        name = name.removeprefix(prefix)
        # macOS writes accents decomposed, most other systems composed; editors leave spaces.
        bare = name.rstrip(" \t")
        spellings = [name, normalize("NFC", bare), normalize("NFD", bare)]
        path = next((folder / s for s in spellings if (folder / s).is_file()), None)
        if path is None:
            faults.append(f"{name}: missing from {folder}")
        elif file_digest(path) != digest:
            refuse_lfs_pointer(path)
            faults.append(f"{name}: changed (SHA-256 is {file_digest(path)[:12]}...)")
        else:
            paths[normalize("NFC", path.relative_to(folder).as_posix())] = path
    if faults:
        more = [f"and {len(faults) - 20} more"] if len(faults) > 20 else []
        raise GpuperfError(
            "\n  ".join([f"the corpus does not match {manifest}:", *faults[:20], *more])
            + "\nRestore the files, or accept them with `gpuperf corpus write`."
        )
    return paths
