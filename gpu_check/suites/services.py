"""With `planted.json`, some requests stall, a figure falls, and one rank dawdles."""

import json
import os
import time
from itertools import count
from pathlib import Path

import pytest
import torch

IS_PLANTED = json.loads(Path(__file__).with_name("planted.json").read_text())


def test_load(gpu_device, gpu_corpus, gpu_timer):
    x, calls = gpu_device.put(gpu_corpus.random((256, 256))), count()

    def request():
        time.sleep(0.001 if next(calls) % 20 else 0.05 if IS_PLANTED else 0.01)
        return x @ x

    gpu_timer.load(request, requests=100, concurrency=2, tolerance="15%")


def test_figure(gpu_device, gpu_corpus, gpu_metric):
    x = gpu_device.put(gpu_corpus.random(1000))
    kept = x.to(torch.bfloat16 if IS_PLANTED else torch.float16)
    gpu_metric("error", (kept - x).abs().max(), portable=True)


@pytest.mark.gpuperf(ranks=2, clock="host", tolerance="100%", max_time="20ms")
def test_ranks(gpu_device, gpu_timer):
    torch.distributed.init_process_group("nccl" if gpu_device.info.is_gpu else "gloo")
    x = torch.zeros(1000, device=gpu_device.native)
    delay_s = 0.05 if IS_PLANTED and os.environ["RANK"] == "1" else 0.005
    gpu_timer(lambda: (time.sleep(delay_s), torch.distributed.all_reduce(x)))
    torch.distributed.destroy_process_group()
