"""A text encoder as a service: its tail under load, and its quality beside its speed."""

import asyncio
from itertools import cycle

import numpy as np
import pytest

from pytest_gpuperf import assert_close

pytest.importorskip("onnx")

from .inference import trained

pytestmark = [pytest.mark.trained, pytest.mark.usefixtures("onnx_device")]
TEXTS = ["The kernel got slower.", "This routine takes longer now.", "Cats like warm milk."]


@pytest.fixture(scope="module")
def inputs_of():
    tokenizer = pytest.importorskip("tokenizers").Tokenizer
    tokenizer = tokenizer.from_file(str(trained.files_of("minilm")[1]))
    tokenizer.enable_padding(length=16)

    def inputs_of(texts):
        ids = np.array([found.ids for found in tokenizer.encode_batch(texts)])
        return {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}

    return inputs_of


def embeddings(outputs, inputs):
    summed = (outputs["last_hidden_state"] * inputs["attention_mask"][..., None]).sum(1)
    return summed / np.linalg.norm(summed, axis=1, keepdims=True)


class BatchingServer:
    """The requests that arrive while the model is busy make up its next batch."""

    def __init__(self, encode):
        self._encode, self._waiting, self._model = encode, [], asyncio.Lock()

    async def embed(self, text):
        self._waiting.append((text, answer := asyncio.Future()))
        async with self._model:
            if not answer.done():
                batch, self._waiting = self._waiting, []
                rows = await asyncio.to_thread(self._encode, [text for text, _ in batch])
                for (_, waiter), row in zip(batch, rows, strict=True):
                    waiter.set_result(row)
        return answer.result()


def test_batching_server(gpu_model, gpu_timer, inputs_of):
    model, texts = gpu_model(trained.files_of("minilm")[0]), cycle(TEXTS)

    def encode(texts):
        return embeddings(model.predict(inputs := inputs_of(texts)), inputs)

    async def request():
        return (text := next(texts)), await server.embed(text)

    server = BatchingServer(encode)
    answers = gpu_timer.load(request, requests=300, rate=100, budget={"p99": "1s"})

    alone = dict(zip(TEXTS, encode(TEXTS), strict=True))
    for text, embedding in answers:
        assert_close(embedding, alone[text], atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_quality_beside_speed(gpu_model, gpu_metric, inputs_of, scratch, dtype):
    original = path = trained.files_of("minilm")[0]
    if dtype == "int8":
        quantization = pytest.importorskip("onnxruntime.quantization")
        quantization.quantize_dynamic(original, path := scratch / "minilm-int8.onnx")
    inputs = inputs_of(TEXTS)

    found = embeddings(gpu_model(path).time(inputs), inputs)

    right = embeddings(gpu_model(original).predict(inputs), inputs)
    agreement = (found * right).sum(1).mean()
    gpu_metric("agreement", agreement, better="higher", tolerance="2%", budget=0.9, portable=True)
