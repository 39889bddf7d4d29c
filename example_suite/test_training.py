"""One training step in PyTorch: forward, backward and the optimiser."""

import numpy as np
import pytest

from pytest_gpuperf import assert_close

BATCH, INPUTS, HIDDEN, CLASSES, RATE = 256, 512, 1024, 10, 0.1


def stepped(weights, x, labels):
    """The same step, with its gradients written out, in float64."""
    first, second = (weights[name].astype("float64") for name in ("0.weight", "2.weight"))
    hidden = np.tanh(x @ first.T)
    powers = np.exp(hidden @ second.T)
    at_scores = (powers / powers.sum(1, keepdims=True) - np.eye(CLASSES)[labels]) / BATCH
    at_hidden = at_scores @ second * (1 - hidden**2)
    return {
        "0.weight": first - RATE * at_hidden.T @ x,
        "2.weight": second - RATE * at_scores.T @ hidden,
    }


@pytest.mark.gpuperf(devices=["torch"], watch=["memory", "launches", "syncs"])
def test_training_step(gpu_device, gpu_corpus, gpu_timer):
    import torch
    from torch.nn import Linear, Sequential, Tanh

    x, labels = gpu_corpus.random((BATCH, INPUTS)), gpu_corpus.random(BATCH, "int64", high=CLASSES)
    weights = {
        "0.weight": gpu_corpus.random((HIDDEN, INPUTS), low=-0.1, high=0.1),
        "2.weight": gpu_corpus.random((CLASSES, HIDDEN), low=-0.1, high=0.1),
    }
    model = Sequential(Linear(INPUTS, HIDDEN, False), Tanh(), Linear(HIDDEN, CLASSES, False))
    optimizer = torch.optim.SGD(model.to(gpu_device.native).parameters(), lr=RATE)
    start = {name: gpu_device.put(array) for name, array in weights.items()}
    batch, targets = gpu_device.put(x), gpu_device.put(labels)

    def reset():
        model.load_state_dict(start)
        optimizer.zero_grad()

    def step():
        torch.nn.functional.cross_entropy(model(batch), targets).backward()
        optimizer.step()

    gpu_timer(step, setup=reset, items=BATCH, unit="sample")

    assert_close(model.state_dict(), stepped(weights, x, labels), atol=1e-6)
