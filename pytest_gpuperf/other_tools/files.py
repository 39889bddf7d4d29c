"""Telling which tool wrote a file. One that we do not read is named, and never called damaged."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import GpuperfError
from ..formats.files import MAX_JSON_BYTES, read_text
from . import google_benchmark, llama_bench, nvbench, pytest_benchmark
from .report import Report

# Some keys at the top of each tool's files, or of their rows. The first that fits counts.
_KEYS = [
    (google_benchmark.NAME, {"context", "benchmarks"}),
    (google_benchmark.NAME, {"real_time", "benchmarks"}),
    (nvbench.NAME, {"devices", "benchmarks"}),
    (llama_bench.NAME, {"n_prompt", "n_gen", "avg_ns"}),
    ("asv", {"commit_hash", "results"}),
    ("pyperf", {"benchmarks", "metadata"}),
    ("pytest-codspeed", {"creator", "instrument"}),
    ("vLLM", {"request_throughput"}),
    (pytest_benchmark.NAME, {"benchmarks"}),
]
_READERS: dict[str, Any] = {
    tool.NAME: tool.read for tool in (google_benchmark, nvbench, llama_bench, pytest_benchmark)
}
# As C prints them, which is no JSON.
_NOT_FINITE = r"\b(?:nan|inf)\b"
_WHAT_WE_READ = f"gpuperf reads its own runs and baselines, and the JSON of {', '.join(_READERS)}."


def read(path: Path) -> list[Report] | None:
    """None if it is meant as a file of ours, sound or not."""
    text = read_text(path, MAX_JSON_BYTES)
    if not text.strip():
        raise GpuperfError(f"{path} is empty. Did the program that was to write it fail?")
    content = _parsed(text)
    first = content[0] if isinstance(content, list) and content else content
    keys = set(first) if isinstance(first, dict) else set()
    with suppress(LookupError, TypeError):
        keys |= {"real_time"}.intersection(first["benchmarks"][0])
    tool = next((name for name, own in _KEYS if own <= keys), None)
    if tool in _READERS:
        rows = [content] if tool == llama_bench.NAME and first is content else content
        try:
            return list(_READERS[tool](rows))
        except (AttributeError, ArithmeticError, LookupError, TypeError, ValueError) as error:
            what = f"no {error}" if isinstance(error, KeyError) else error
            cause = f"{path} lists benchmarks, but not as {tool} does ({what})"
            raise GpuperfError(f"{cause}. {_WHAT_WE_READ}") from None
    if tool is None and re.search(r'"format":\s*\d|"entries":', text):
        return None
    if content is None and text.lstrip().startswith(("{", "[")):
        raise GpuperfError(f"{path} is not complete JSON. Was the program that wrote it stopped?")
    kind = "no JSON" if content is None else f"a file of {tool}" if tool else "JSON of another kind"
    raise GpuperfError(f"{path} is {kind}. {_WHAT_WE_READ}")


def _parsed(text: str) -> Any:
    """One value, or a list with that of each line. None if it is neither."""
    if re.search(_NOT_FINITE, text):
        text = re.sub(
            rf'("(?:[^"\\]|\\.)*")|-?{_NOT_FINITE}', lambda found: found[1] or "NaN", text
        )
    for parts in ([text], filter(str.strip, text.splitlines())):
        try:
            values = [json.loads(part, parse_float=_number) for part in parts]
        except (ValueError, RecursionError):
            continue
        return values[0] if len(values) == 1 else values
    return None


def _number(text: str) -> float:
    """A script that filters a file may turn 512 into 512.0, which is the same setting."""
    return int(text[:-2]) if text.endswith(".0") else float(text)
