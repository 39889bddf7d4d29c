"""What must travel to a machine with no network and no `.git`: wheels, and the history.

python -m gpu_check.luggage PYTHON_VERSION [FOLDER]
"""

import os
import shutil
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "wheelhouse"
BUNDLE, COMMIT = FOLDER / "history.bundle", FOLDER / "commit.txt"
_MOST_BYTES = 64 * 2**20
# By the module that each gives. That release of cupti-python suits PyTorch's CUPTI 13.0.
_WHEELS = {
    **{name: name for name in ("jinja2", "markupsafe", "ml_dtypes", "msgspec")},
    **{name: name for name in ("psutil", "tabulate", "pytest", "pluggy", "iniconfig")},
    **{name: name for name in ("packaging", "pygments", "pyparsing", "pip_requirements_parser")},
    "yaml": "pyyaml",
    "pynvml": "nvidia_ml_py",
    "cupti": "cupti_python==13.0.1",
}
_PLATFORMS = [f"--platform=manylinux_2_{minor}_x86_64" for minor in range(17, 29)]


def _git(*args: str) -> str:
    return subprocess.check_output(["git", *args], cwd=ROOT, text=True).strip()


def commit() -> str:
    if (ROOT / ".git").exists() and shutil.which("git"):
        return _git("describe", "--always", "--abbrev=12", "--exclude=*", "--dirty=, with changes")
    return COMMIT.read_text() if COMMIT.exists() else "unknown"


def pack(python_version: str, folder: Path) -> None:
    for wheel in folder.glob("*.whl"):
        wheel.unlink()
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", f"--dest={folder}"]
    target = ["--only-binary=:all:", f"--python-version={python_version}", *_PLATFORMS]
    subprocess.run([*download, *target, *_WHEELS.values()], check=True)
    _git("bundle", "create", "--quiet", str(folder / BUNDLE.name), "HEAD")
    (folder / COMMIT.name).write_text(commit())
    tree = _git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    files = [*(ROOT / name for name in tree), *folder.iterdir()]
    size = sum(file.stat().st_size for file in files if file.is_file())
    print(f"{folder.name}/ is ready. With the tree, it comes to {size / 2**20:.0f} MiB.")
    if size > _MOST_BYTES:
        sys.exit("That is over 64 MiB. Remove or ignore some large files.")


def unpack() -> dict[str, str]:
    """Make up for what this Python lacks. Returns the variables that every command needs."""
    site = ROOT / "build" / "gpu-site"
    for module, requirement in _WHEELS.items():
        name = requirement.partition("=")[0]
        for wheel in FOLDER.glob(f"{name}-*.whl") if find_spec(module) is None else ():
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(site)
    path = [str(ROOT), str(site), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {
        "PYTHONPATH": os.pathsep.join(path),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "pytest_gpuperf.plugin",
        "ORT_DISABLE_TELEMETRY": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }


if __name__ == "__main__":
    pack(sys.argv[1], Path(sys.argv[2]).resolve() if sys.argv[2:] else FOLDER)
