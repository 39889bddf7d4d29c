"""The devices that the stages may use, found once and by the plugin's own command."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from typing import Self

from .luggage import ROOT, commit

_BACKENDS = ("cuda", "torch", "jax", "opencl")


@dataclass(frozen=True)
class Machine:
    rehearsal: bool
    quick: bool
    # By back end: the spec of its device, or why it has none.
    devices: dict[str, str]
    absent: dict[str, str]
    description: dict[str, str]

    @classmethod
    def found(cls, *, rehearsal: bool, quick: bool) -> Self:
        """A rehearsal takes only CPUs, and a real check only GPUs."""
        kind, listing = (
            "CPU" if rehearsal else "GPU",
            _output(sys.executable, "-m", "pytest_gpuperf", "devices"),
        )
        devices, absent, names = {}, {}, []
        for backend in _BACKENDS:
            if device := re.search(rf"^({backend}:\S+) +{kind} +(.*)", listing, re.MULTILINE):
                devices[backend] = device[1]
                names.append(device[2])
            elif cause := re.search(rf"^{backend} +not usable: (.*)", listing, re.MULTILINE):
                absent[backend] = cause[1]
            else:
                is_listed = "auto chooses" in listing
                absent[backend] = f"it has no {kind}" if is_listed else listing.strip()[-300:]
        driver = "none"
        if shutil.which("nvidia-smi"):
            query = _output("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
            driver = query.partition("\n")[0]
        card = next(iter(names), "none") + (", as a rehearsal" if rehearsal else "")
        return cls(
            rehearsal, quick, devices, absent, {"card": card, "driver": driver, "commit": commit()}
        )

    @property
    def for_kernels(self) -> str:
        """The back end that compiles the project's own kernels."""
        return "opencl" if self.rehearsal else "cuda"


def _output(*command: str) -> str:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=90)
    return done.stdout + done.stderr
