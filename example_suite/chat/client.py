"""Questions, and the text of their answers as it streams in."""

import json
from itertools import product

import httpx2

_QUESTIONS = [
    "{}: what is it best known for?",
    "{}: plan a weekend there for a family with two small children and no car.",
    "{}: describe its weather.",
    "{}: I am moving there for work next spring. What should I know about finding a flat?",
    "{}: write the first line of a novel that is set there.",
    "{}: which dishes should a visitor try?",
    "{}: explain its history to a ten-year-old, in short sentences and with no dates.",
    "{}: how do people get to work?",
]
_CITIES = [
    *("Paris", "Cairo", "Lima", "Tokyo", "Oslo", "Nairobi", "Sydney", "Toronto", "Mumbai"),
    *("Lisbon", "Seoul", "Havana", "Vienna", "Istanbul", "Bangkok", "Dublin", "Athens"),
]
PROMPTS = [question.format(city) for question, city in product(_QUESTIONS, _CITIES)]


def prompt(number):
    """No two are alike, and neighbours differ from their first word on."""
    rounds, place = divmod(number, len(PROMPTS))
    return f"{rounds}. {PROMPTS[place]}" if rounds else PROMPTS[place]


class Chat(httpx2.Client):
    def __init__(self, url, tokens):
        # llama-server closes a connection after a stream, even one that it promised to keep.
        super().__init__(base_url=url, headers={"Connection": "close"}, timeout=60, trust_env=False)
        self._options = {"stream": True, "temperature": 0, "max_tokens": tokens, "ignore_eos": True}

    def ask(self, question):
        body = {"messages": [{"role": "user", "content": question}], **self._options}
        with self.stream("POST", "/v1/chat/completions", json=body) as response:
            for line in response.raise_for_status().iter_lines():
                if line.startswith("data: {"):
                    (choice,) = json.loads(line.removeprefix("data: "))["choices"]
                    yield choice["delta"].get("content")
