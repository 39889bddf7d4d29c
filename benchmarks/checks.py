"""What `inputs=` and `expect=` add to the cost of recording.

    python benchmarks/checks.py [DEVICE [TURNS]]

Each size has four tests, written once with a plain timer and `assert_close`, and once with
`inputs=` and `expect=`. The two are recorded in turn, three times by default.
The reference is one addition, and its time is not taken off.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

SUITE = """
import os, pytest
from pytest_gpuperf import assert_close

SIZE = int(os.environ["ELEMENTS"])
pytestmark = pytest.mark.parametrize("number", range(4))

def test_plain(gpu_device, gpu_corpus, gpu_timer, number):
    x = gpu_device.put(gpu_corpus.random(SIZE))
    assert_close(gpu_timer(lambda: x * 2), x + x)

def test_checked(gpu_device, gpu_corpus, gpu_timer, number):
    make = lambda: (gpu_device.put(gpu_corpus.random(SIZE)),)
    gpu_timer(lambda x: x * 2, inputs=make, expect=lambda x: x + x)
"""


def seconds_to_record(folder: Path, device: str, form: str, elements: int) -> float:
    baseline = folder / "baselines" / "it.json"
    baseline.unlink(missing_ok=True)
    options = ["--gpuperf-update", "--gpuperf-baseline=it", f"--gpuperf-device={device}"]
    command = ["env", f"ELEMENTS={elements}", sys.executable, "-m", "pytest", "-k", form, *options]
    began = time.monotonic()
    subprocess.run(command, cwd=folder, capture_output=True)
    if not baseline.exists():
        sys.exit(f"nothing was recorded by {command}")
    return time.monotonic() - began


if __name__ == "__main__":
    spec = sys.argv[1] if sys.argv[1:] else "cpu"
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "test_it.py").write_text(SUITE)
        for size, elements in (("40 kB", 10_000), ("4 MB", 1_000_000), ("40 MB", 10_000_000)):
            turns = [
                [seconds_to_record(Path(scratch), spec, f, elements) for f in ("plain", "checked")]
                for _ in range(int(sys.argv[2]) if sys.argv[2:] else 3)
            ]
            ratio = median(checked / plain for plain, checked in turns)
            plain_s = median(plain for plain, _ in turns)
            print(f"{size}: {ratio:.2f} times the plain timer's {plain_s:.0f} s", flush=True)
