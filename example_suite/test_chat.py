"""SmolLM2-135M-Instruct behind a streaming server: our own, and llama.cpp's if it is supplied."""

import shutil
import sys
from pathlib import Path

import pytest

pytest.importorskip("httpx2")

from .chat.client import Chat, prompt
from .inference import trained

pytestmark = pytest.mark.trained
TOKENS = 8
GGUF = trained.supplied("smollm", ["model.gguf"])


@pytest.fixture(params=["own", *(["llama.cpp"] if GGUF and shutil.which("llama-server") else [])])
def server(request, gpu_server, monkeypatch):
    if request.param == "llama.cpp":
        command = ["llama-server", "--model", *GGUF, "--host", "127.0.0.1", "--port", "{port}"]
    else:
        pytest.importorskip("torch")
        pytest.importorskip("transformers")
        monkeypatch.chdir(Path(__file__).parents[1])
        folder = trained.folder_of("smollm")
        command = [sys.executable, "-m", "example_suite.chat.server", folder, "{port}"]
    return gpu_server(command, ready="/health")


def test_chat(gpu_timer, server):
    with Chat(server.url, TOKENS) as chat:
        assert "Paris" in "".join(filter(None, chat.ask("What is the capital of France?")))

        gpu_timer.load(
            chat.ask,
            inputs=lambda number: (prompt(number),),
            check=lambda answer, _: len(list(filter(None, answer))) == TOKENS,
            requests=100,
            concurrency=1,
        )
