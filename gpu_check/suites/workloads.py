"""Kernels of a transformer, in Triton and in PyTorch. `plan.json` gives some of them more work.

A call launches its kernel as often as the plan says, so that its time grows in proportion.
"""

import json
from pathlib import Path

import pytest
import torch
from torch.nn import functional

PLAN = json.loads(Path(__file__).with_name("plan.json").read_text())
WIDTH, HEADS = 1024, 16

if any(name.startswith("triton") for name in PLAN["workloads"]):
    import triton
    import triton.language as tl

    @triton.jit
    def _softmax(source, target, width: tl.constexpr):
        places = tl.program_id(0) * width + tl.arange(0, width)
        row = tl.load(source + places).to(tl.float32)
        powers = tl.exp(row - tl.max(row, axis=0))
        tl.store(target + places, powers / tl.sum(powers, axis=0))

    @triton.autotune([triton.Config({}, num_warps=warps) for warps in (2, 4, 8)], key=[])
    @triton.jit
    def _rms_norm(source, target, width: tl.constexpr):
        places = tl.program_id(0) * width + tl.arange(0, width)
        row = tl.load(source + places).to(tl.float32)
        tl.store(target + places, row / tl.sqrt(tl.sum(row * row, axis=0) / width + 1e-6))


def launcher(kernel, x):
    out = torch.empty_like(x)

    def launch():
        kernel[(len(x),)](x, out, WIDTH)
        return out

    return launch


def triton_softmax(x):
    return launcher(_softmax, x), x.double().softmax(1)


def triton_rms_norm(x):
    exact = x.double()
    return launcher(_rms_norm, x), exact / (exact.square().mean(1, keepdim=True) + 1e-6).sqrt()


def torch_mlp(x):
    weights = x[:WIDTH].repeat(WIDTH // min(len(x), WIDTH), 1) / WIDTH
    exact = functional.gelu(functional.linear(x.double(), weights.double()))
    return lambda: functional.gelu(functional.linear(x, weights)), exact


def torch_attention(x):
    heads = x.view(-1, HEADS, 64, WIDTH // HEADS)
    attend = functional.scaled_dot_product_attention
    return lambda: attend(heads, heads, heads), attend(*[heads.double()] * 3)


@pytest.mark.parametrize("copy", range(len(PLAN["launches"])))
@pytest.mark.parametrize("workload", PLAN["workloads"])
def test_workload(gpu_device, gpu_corpus, gpu_timer, workload, copy):
    x = gpu_device.put(gpu_corpus.random((PLAN["rows"], WIDTH)))
    launch, exact = globals()[workload](x.half() if x.is_cuda else x)

    def call():
        for _ in range(PLAN["launches"][copy]):
            result = launch()
        return result

    torch.testing.assert_close(gpu_timer(call).double(), exact, rtol=0.01, atol=0.01)
