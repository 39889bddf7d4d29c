"""Text generation with distilgpt2."""

from functools import partial

import pytest

from pytest_gpuperf import assert_close

from .inference import trained

pytestmark = [pytest.mark.trained, pytest.mark.gpuperf(devices=["torch"], clock="host")]
PROMPT, NEW_TOKENS = "A kernel that was fast last week is slow today, because", 16


@pytest.fixture(scope="module")
def distilgpt2():
    pytest.importorskip("torch")
    transformers, folder = pytest.importorskip("transformers"), trained.folder_of("distilgpt2")
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(PROMPT, return_tensors="pt")
    return transformers.AutoModelForCausalLM.from_pretrained(folder), tokens["input_ids"]


def decoded_plainly(model, tokens, count):
    """With no cache and no options: the whole text goes through the model for each token."""
    import torch

    with torch.no_grad():
        for _ in range(count):
            tokens = torch.cat([tokens, model(tokens).logits[:, -1:].argmax(-1)], dim=1)
    return tokens


def test_generation(gpu_device, gpu_corpus, gpu_timer, distilgpt2):
    model, prompt = (part.to(gpu_device.native) for part in distilgpt2)
    gpu_corpus.track("prompt", prompt)
    generate = partial(model.generate, prompt, do_sample=False, pad_token_id=0)

    first = gpu_timer(partial(generate, max_new_tokens=1), name="first token")
    text = gpu_timer(
        partial(generate, max_new_tokens=NEW_TOKENS), name="text", items=NEW_TOKENS, unit="token"
    )

    assert_close(first, decoded_plainly(model, prompt, 1))
    assert_close(text, decoded_plainly(model, prompt, NEW_TOKENS))
