"""How well a streaming chat server is measured and gated.

    python benchmarks/chat.py agreement SERVER [AIPERF]
    python benchmarks/chat.py timings GGUF
    python benchmarks/chat.py gate SERVER RUNS [CHANGE...]
    python benchmarks/chat.py streams

SERVER is `own`, the example suite's; `paced`, the same API with sleeps in place of a model; or
a GGUF file for `llama-server`. `agreement` runs one load with the plugin and with NVIDIA's
AIPerf, each on a fresh server. Both stamp a chunk when they read it, so a reader that has to wait
for a core sees one long gap and then gaps of zero. AIPerf's many processes compete for cores, so
each tool's tail is also held against the moments at which the server sent those very tokens.
`timings` compares with llama-server's own clock.

`gate` makes each change, and gates it against the code before. `streams` holds 256 streams of
a known pace at once.
"""

import asyncio
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from gate import commit
from load import results
from tabulate import tabulate

from pytest_gpuperf.devices import registry
from pytest_gpuperf.processes.server import Server
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing.timer import Mode, Timer

sys.path.insert(0, str(ROOT := Path(__file__).parents[1]))
from example_suite.chat.client import Chat, prompt
from example_suite.inference import trained

REQUESTS, TOKENS = 100, 8
SERVE = """
import itertools, os, sys, time
from chat.server import Server

CHANGE = {change!r}
numbers, firsts_s = itertools.count(), []
moments = open(os.environ.get("MOMENTS", os.devnull), "w")

def paced(messages, count):
    time.sleep(0.02 + len(messages[0]["content"]) / 10_000)
    for _ in range(count):
        time.sleep(0.004)
        yield " word"

def delay(seconds):
    time.sleep(seconds)

def changed(messages, count):
    began, number, sent = time.monotonic(), next(numbers), []
    for place, token in enumerate(generate(messages, count)):
        taken_s = time.monotonic() - began
        if place == 0:
            firsts_s.append(taken_s)
        if CHANGE == "tail" and place == 0 and number % 20 == 19:
            delay(2 * sorted(firsts_s)[-2] - taken_s)
        elif CHANGE == "stall" and place == count // 2:
            delay(0.1)
        elif CHANGE == "slower":
            delay(taken_s / 4)
        sent.append(began := time.monotonic())
        yield token
    print(*sent, flush=True, file=moments)

if sys.argv[1] == "paced":
    generate = paced
else:
    from chat.engine import Engine
    generate = Engine(sys.argv[1]).generate
Server(changed, int(sys.argv[2])).serve_forever()
"""
TEST = """
from chat.client import Chat, prompt
from launch import COMMAND

def test_chat(gpu_timer, gpu_server):
    with Chat(gpu_server(COMMAND, ready="/health").url, {tokens}) as chat:
        gpu_timer.load(
            chat.ask, inputs=lambda n: (prompt(n),), requests={requests}, concurrency={concurrency}
        )
"""
# Ours, with AIPerf's name and statistic.
FIGURES = {
    "first_item": ("time_to_first_token", "p50"),
    "first_item_p99": ("time_to_first_token", "p99"),
    "per_item": ("inter_token_latency", "p50"),
    "gap_p99": ("inter_chunk_latency", "p99"),
    "items_per_s": ("output_token_throughput", "avg"),
}


def command(server: str, change: str, script: Path) -> list[str]:
    if server.endswith(".gguf"):  # its only planted change is to lose threads
        threads = ["--threads", "1"] if change == "slower" else []
        return ["llama-server", "-m", server, "--host", "127.0.0.1", "--port", "{port}", *threads]
    model = server if server == "paced" else str(trained.folder_of("smollm"))
    return [sys.executable, str(script), model, "{port}"]


def write(folder: Path, server: str, change: str) -> None:
    (folder / "serve.py").write_text(SERVE.format(change=change))
    words = command(server, change, Path("serve.py"))
    (folder / "launch.py").write_text(f"COMMAND = {words}  # {change}\n")


@contextmanager
def project(server: str):
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(ROOT / "example_suite/chat", Path(scratch, "project/chat")).parent
        (folder / ".gitignore").write_text("__pycache__\n")
        concurrency = 4 if server == "paced" else 1
        test = TEST.format(tokens=TOKENS, requests=REQUESTS, concurrency=concurrency)
        (folder / "test_it.py").write_text(test)
        write(folder, server, "before")
        yield folder


@contextmanager
def running(server: str, folder: Path):
    environ = {"MOMENTS": folder / "moments"}
    with closing(Server(command(server, "", folder / "serve.py"), environ)) as started:
        started.wait_until_ready("/health", 300)
        yield started.url


def by_aiperf(aiperf: str, url: str, folder: Path) -> dict:
    """It sends the same prompts in the same order, and the warm-up's first."""
    numbers = [*range(REQUESTS, REQUESTS + 12), *range(REQUESTS)]
    lines = (json.dumps({"text": prompt(n), "output_length": TOKENS}) for n in numbers)
    (folder / "prompts.jsonl").write_text("\n".join(lines))
    options = f"""
        profile --model smollm --url {url} --endpoint-type chat --streaming --concurrency 1
        --request-count {REQUESTS} --warmup-request-count 12 --input-file prompts.jsonl
        --custom-dataset-type single_turn --dataset-sampling-strategy sequential
        --use-legacy-max-tokens --extra-inputs ignore_eos:true --extra-inputs temperature:0
        --no-gpu-telemetry --no-server-metrics --ui none --artifact-dir out --tokenizer
    """
    words = [aiperf, *options.split(), trained.folder_of("smollm")]
    subprocess.run(words, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return json.loads((folder / "out/profile_export_aiperf.json").read_bytes())


def sent_gap_p99_ms(folder: Path) -> float | None:
    """Of the requests that were measured last, if the server is ours."""
    if not (folder / "moments").exists():
        return None
    return 1000 * np.quantile(np.diff(np.loadtxt(folder / "moments")[-REQUESTS:]), 0.99)


def agreement(server: str, aiperf: str = "aiperf") -> None:
    timer = Timer(registry.host(), Settings(), Mode())
    with project(server) as folder:
        with running(server, folder) as url:
            theirs = by_aiperf(aiperf, url, folder)
        read_and_sent = {"AIPerf": (theirs["inter_chunk_latency"]["p99"], sent_gap_p99_ms(folder))}
        with running(server, folder) as url, Chat(url, TOKENS) as chat:
            timer.load(chat.ask, inputs=lambda n: (prompt(n),), requests=REQUESTS, concurrency=1)
        own_ms = 1000 * timer.measurements["load.gap_p99"].value
        read_and_sent["Ours"] = own_ms, sent_gap_p99_ms(folder)
    compare(timer, {part: theirs[name][key] for part, (name, key) in FIGURES.items()}, "AIPerf")
    rows = [
        [tool, read, sent, f"{read / sent - 1:+.1%}"]
        for tool, (read, sent) in read_and_sent.items()
        if sent
    ]
    if rows:
        headers = ["The p99 of the gaps, in ms", "As read", "As the server sent them", "Apart"]
        print(f"\n{tabulate(rows, headers, 'github', '.4g')}")


def timings(server: str) -> None:
    """Each chunk says when the server made its token, so both figures are of the same requests."""

    def ask(question):
        body = {"messages": [{"role": "user", "content": question}], "max_tokens": TOKENS}
        body |= {"stream": True, "temperature": 0, "ignore_eos": True, "timings_per_token": True}
        with chat.stream("POST", "/v1/chat/completions", json=body) as response:
            yield from (json.loads(line[6:]) for line in response.iter_lines() if "{" in line)

    def tokens(chunk):
        return int(bool(chunk["choices"][0]["delta"].get("content")))

    timer = Timer(registry.host(), Settings(), Mode())
    with running(server, Path()) as url, Chat(url, TOKENS) as chat:
        answers = timer.load(ask, inputs=lambda n: (prompt(n),), tokens=tokens, requests=REQUESTS)
    said = [[chunk["timings"] for chunk in answer if tokens(chunk)] for answer in answers]
    firsts = [each[0]["prompt_ms"] + each[0]["predicted_ms"] for each in said]
    gaps = [np.diff([token["predicted_ms"] for token in each]) for each in said]
    theirs = {
        "first_item": np.median(firsts),
        "first_item_p99": np.quantile(firsts, 0.99),
        "per_item": np.median([each.mean() for each in gaps]),
        "gap_p99": np.quantile(np.concatenate(gaps), 0.99),
        "items_per_s": 1000 * sum(map(len, said)) / (sum(firsts) + np.concatenate(gaps).sum()),
    }
    compare(timer, theirs, "The server")


def compare(timer: Timer, theirs: dict[str, float], name: str) -> None:
    rows = []
    for part, other in theirs.items():
        found = timer.measurements[f"load.{part}"]
        own = found.value * (1000 if found.metric.unit == "s" else 1)
        rows.append([part, own, other, f"{own / other - 1:+.1%}"])
    print(tabulate(rows, ["Result, in ms or a second", "Ours", name, "Apart"], "github", ".4g"))


def gate(server: str, runs: str, *changes: str) -> None:
    known = ["unchanged", *([] if server.endswith(".gguf") else ["tail", "stall"]), "slower"]
    if not set(changes) <= set(known):
        sys.exit(f"the changes for this server are {', '.join(known)}")
    with project(server) as folder:
        commit(folder)
        for change in changes or known:
            write(folder, server, change)
            began = time.monotonic()
            every = [results(folder, "--gpuperf-against=HEAD") for _ in range(int(runs))]
            red = sum(any(found["verdict"] == "regressed" for found in run) for run in every)
            verdicts = Counter(found["verdict"] for run in every for found in run)
            causes = Counter(
                found["causes"][0].split("  ")[1] if "  " in found["causes"][0] else "none"
                for run in every
                for found in [found for found in run if found["causes"]][:1]
            )
            print(
                f"{change}: {red} of {runs} runs red; verdicts {dict(verdicts)}; first causes "
                f"{dict(causes)}; {(time.monotonic() - began) / int(runs):.0f} s a run",
                flush=True,
            )


def streams() -> None:
    """Each token is 1 kB and takes 20 ms, so 256 streams could give 12,800 a second."""

    def on_a_thread():
        for _ in range(50):
            time.sleep(0.02)
            yield bytes(1000)

    async def in_a_task():
        for _ in range(50):
            await asyncio.sleep(0.02)
            yield bytes(1000)

    rows = []
    for request in (in_a_task, on_a_thread):
        for requests in (256, 1024):
            timer = Timer(registry.host(), Settings(), Mode())
            timer.load(request, requests=requests, concurrency=256)
            gap_s, tail_s, per_s = (
                timer.measurements[f"load.{part}"].value
                for part in ("per_item", "gap_p99", "items_per_s")
            )
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
            rows.append([request.__name__, requests, 1000 * gap_s, 1000 * tail_s, per_s, peak])
    headers = ["Stream", "Requests", "Gap, ms", "Its p99", "Tokens a second", "Peak, MB"]
    print(tabulate(rows, headers, "github", ".1f"))


if __name__ == "__main__":
    {"agreement": agreement, "timings": timings, "gate": gate, "streams": streams}[sys.argv[1]](
        *sys.argv[2:]
    )
