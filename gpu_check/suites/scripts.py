"""Eight results, none of them the autotuner's. Planted, Triton's two at the largest size regress.

Without a GPU it needs TRITON_INTERPRET=1.
"""

import json
import time
from pathlib import Path


def test_script(gpu_script, capsys):
    gpu_script("script_rows.py")
    assert len(capsys.readouterr().out.splitlines()) == 4


def test_host_work(gpu_device, gpu_corpus, gpu_timer):
    """Planted, the host takes twice as long in front of the same short kernel."""
    x = gpu_device.put(gpu_corpus.random(1024))
    wait_s = 0.002 * (1 + json.loads(Path(__file__).with_name("planted.json").read_text()))

    def step():
        until = time.perf_counter() + wait_s
        while time.perf_counter() < until:
            pass
        return x.sin()

    assert gpu_timer(step).shape == x.shape
