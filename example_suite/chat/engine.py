"""Greedy decoding. Requests take turns on the model, one token at a time."""

from concurrent.futures import ThreadPoolExecutor

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


class Engine:
    def __init__(self, folder):
        device = "cuda" if torch.cuda.is_available() else "cpu"
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).to(device)
        self._queue = ThreadPoolExecutor(1)

    def generate(self, messages, count):
        """It never ends early, so that every run does the same work."""
        prompt = self._tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=True
        )
        ids, cache = prompt["input_ids"], None
        for _ in range(count):
            ids, cache = self._queue.submit(self._step, ids, cache).result()
            yield self._tokenizer.decode(ids)

    @torch.inference_mode()
    def _step(self, ids, cache):
        tokens = torch.tensor([ids], device=self._model.device)
        output = self._model(tokens, past_key_values=cache, logits_to_keep=1)
        scores = output.logits[0, -1]
        scores[self._tokenizer.eos_token_id] = -torch.inf
        return [int(scores.argmax())], output.past_key_values
