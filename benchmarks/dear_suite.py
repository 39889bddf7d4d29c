"""A suite whose processes are dear to start, as on a GPU. gate.py measures its waiting times.

Sleeps stand for importing PyTorch, for a context with compiled kernels, and for making inputs.
`units.json`, beside this file, says how much work each test does.
"""

import hashlib
import json
import time
from pathlib import Path

import pytest

UNITS = json.loads(Path(__file__).with_name("units.json").read_text())
time.sleep(2)


@pytest.fixture(scope="session")
def context():
    time.sleep(1.5)


@pytest.fixture
def data(context, number):
    time.sleep(0.3)
    return bytes(UNITS[number] * 50_000)


@pytest.mark.parametrize("number", range(len(UNITS)))
def test_ours(gpu_timer, data):
    assert gpu_timer(lambda: hashlib.sha256(data).digest())
