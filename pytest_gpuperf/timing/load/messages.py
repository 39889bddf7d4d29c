"""What a response or a stream's item says, in the shapes that inference servers give it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

_HTTP_ERRORS = range(400, 600)
_FAILURES = {"error", "abort", "response.failed"}
_WIDTH = 32
_MESSAGE_STARTS = ("{", "data:", "event:", "error:", "id:")


def refuse_an_error(given: object) -> None:
    """An error is often the quickest response of all, and may come under status 200."""
    for part in given[:_WIDTH] if isinstance(given, list | tuple) else [given]:
        if isinstance(part, BaseException):
            raise part
    # A mapping's "status" may be the answer itself.
    status = _field(given, "status_code") or getattr(given, "status", None)
    if isinstance(status, int) and status in _HTTP_ERRORS:
        raise AssertionError(f"the request was answered with status {status}")
    for message in _messages(given, "error", "abort", "failed"):
        if _is_an_error(message):
            raise AssertionError(f"the request was answered with an error: {given!r:.200}")


def _is_an_error(message: object) -> bool:
    error = _field(message, "error")
    said = getattr(error, "message", error)
    if isinstance(said, str | Mapping | Exception | bool) and said:
        return True
    words = [_field(message, name) for name in ("type", "object", "event", "status")]
    words += [_field(each, "finish_reason") for each in (message, *(_choices(message) or ()))]
    return any(isinstance(word, str) and word in _FAILURES for word in words)


def tokens_in(item: Any) -> int:
    """An OpenAI-style chunk is empty too if it has only a role, a last reason or the usage."""
    chunks = [found for found in map(_choices, _messages(item, '"choices"')) if found is not None]
    if chunks:
        return sum(any(map(_has_content, choices)) for choices in chunks)
    if isinstance(item, str | bytes) and item.strip() in ("data: [DONE]", b"data: [DONE]"):
        return 0
    try:
        return int(item is not None and len(item) > 0)
    except TypeError:  # it has no length, as a token's id has none
        return 1


def _choices(message: object) -> list[object] | None:
    return choices if isinstance(choices := _field(message, "choices"), list) else None


def _has_content(choice: object) -> bool:
    if (delta := _field(choice, "delta")) is None:
        return bool(_field(choice, "text") != "")
    # A pydantic model iterates over its fields, the undeclared ones too.
    fields = dict(delta if hasattr(delta, "__iter__") else vars(delta))
    return any(value for name, value in fields.items() if name != "role")


def _field(message: object, name: str) -> Any:
    return message.get(name) if isinstance(message, Mapping) else getattr(message, name, None)


def _messages(given: object, *words: str) -> Iterator[object]:
    """Text may be JSON, lines of it or server-sent events, and is read if it has such a word."""
    if not isinstance(given, str | bytes):
        yield given
        return
    if not _text(given[:_WIDTH]).lstrip().startswith(_MESSAGE_STARTS):
        return
    text = _text(given)
    if not any(word in text for word in words):
        return
    with suppress(ValueError):
        yield json.loads(text)
        return
    for line in text.split("\n"):
        name, _, value = ("data", "", line) if line.startswith("{") else line.partition(":")
        if name == "event":
            yield {name: value.strip()}
        elif name in ("data", "error") and value.lstrip().startswith("{"):
            with suppress(ValueError):
                yield json.loads(value) if name == "data" else {name: value}


def _text(given: str | bytes) -> str:
    return given if isinstance(given, str) else given.decode("latin-1")
