"""One test in several fresh processes at once, started as `torchrun` would start them."""

import math
import os
import signal
import tempfile
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from itertools import zip_longest
from pathlib import Path

from msgspec.structs import replace

from .. import policy
from ..model import Measurement, Trial
from ..timing.mode import Turns
from ..units import timeout
from .cleanup import Cleanup, signal_group
from .messages import EndTurns, Finished, Launch, Ready, RunTest, TakeTurn, TurnTaken
from .server import free_port
from .worker import Worker, together

# Names the folder in which the ranks meet, and in which each leaves what went wrong.
FOLDER_VARIABLE = "GPUPERF_RANKS"
_POLL_S, _GRACE_S = 0.05, 0.3
_DEFAULTS = {"OMP_NUM_THREADS": "1", "TORCH_NCCL_ASYNC_ERROR_HANDLING": "1"}
_STACK_LINES = 6
_WORST_OF_STREAMS = {policy.STREAM_LENGTH: min, policy.SHORTEST: min, policy.LONGEST_GAP: max}


def run(launch: Launch, command: RunTest, size: int, turns: Turns | None) -> Finished:
    """The worst that the ranks measured or, if any went wrong, how the first one did."""
    with closing(Cleanup()) as cleanup:
        folder = Path(tempfile.mkdtemp(dir=cleanup.folder, prefix=""))
        starting = (Worker(each, cleanup) for each in _launches(launch, size, folder))
        with together(starting) as workers, ThreadPoolExecutor(size) as pool:
            endings = [
                pool.submit(_serve, worker, replace(command, slot=rank), None if rank else turns)
                for rank, worker in enumerate(workers)
            ]
            try:
                return _outcome(workers, endings, folder, launch.timeout_s)
            finally:
                if not all(ending.done() for ending in endings) or any(folder.glob("failure*")):
                    for worker in workers:  # their fixtures would wait for the rank that is gone
                        signal_group(worker.pid, signal.SIGKILL)


def _launches(launch: Launch, size: int, folder: Path) -> Iterator[Launch]:
    shared = {
        **dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"], str(size)),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "GROUP_RANK": "0",
        "GROUP_WORLD_SIZE": "1",
        "ROLE_NAME": "default",
        "TORCHELASTIC_RUN_ID": str(uuid.uuid4()),
        "TORCHELASTIC_RESTART_COUNT": "0",
        "TORCHELASTIC_MAX_RESTARTS": "0",
        # With no agent, rank 0 has to serve the store.
        "TORCHELASTIC_USE_AGENT_STORE": "False",
        FOLDER_VARIABLE: str(folder),
    }
    for rank in range(size):
        own = dict.fromkeys(["RANK", "LOCAL_RANK", "ROLE_RANK"], str(rank))
        yield replace(launch, environ=_DEFAULTS | launch.environ | shared | own)


def _serve(worker: Worker, command: RunTest, turns: Turns | None) -> Finished:
    """The turns that this process is given are rank 0's, which the others follow."""
    worker.begin(replace(command, takes_turns=turns is not None), math.inf)
    while not isinstance(said := worker.reply(), Finished):
        assert turns
        if isinstance(said, Ready):
            has_turn = turns.first(said.timer, False, said.is_counted)
        else:
            assert isinstance(said, TurnTaken)
            has_turn = turns.next(said.seconds, said.calls)
        worker.ask(TakeTurn() if has_turn else EndTurns())
    return said


def _outcome(
    workers: list[Worker], endings: list[Future[Finished]], folder: Path, timeout_s: float
) -> Finished:
    """Time is counted in polls, since this process is paused during the other side's turns."""
    for _ in range(math.ceil(timeout_s / _POLL_S)):
        done, running = wait(endings, _POLL_S)
        if any(folder.glob("failure*")) or any(e.result().status != "passed" for e in done):
            return _first_fault(endings, folder)
        if not running:
            trials = [trial for ending in endings if (trial := ending.result().trial)]
            return replace(endings[0].result(), trial=worst_of(trials) if trials else None)
    return _hung(workers, endings, folder, f"hung for {timeout(timeout_s)}")


def worst_of(trials: list[Trial]) -> Trial:
    """Rank 0's, with every figure that any rank gave, each from the rank where it was worst."""
    by_name: dict[str, list[Measurement]] = {}
    for found in (found for trial in trials for found in trial.measurements):
        by_name.setdefault(found.timer, []).append(found)
    # Only rank 0 takes turns, and the others would be paused in the middle of their requests.
    runs_alone = any(found.is_of_a_load for trial in trials[1:] for found in trial.measurements)
    measurements = list(map(_worst, by_name.values()))
    # Each rank has its errors in order, and may have checked fewer results than another.
    largest_first = zip_longest(*(trial.errors[::-1] for trial in trials), fillvalue=0.0)
    return replace(
        trials[0],
        measurements=measurements,
        errors=sorted(map(max, largest_first)),
        room=1 if runs_alone else None,
    )


def _worst(each: list[Measurement]) -> Measurement:
    if (metric := each[0].metric) is None:  # rank 0's laps, each rank's own memory
        unknown = (found for found in each if found.peak_memory_bytes is None)
        fullest = next(unknown, max(each, key=lambda found: found.peak_memory_bytes or 0))
        peak, kept = fullest.peak_memory_bytes, fullest.kept_memory_bytes
        return replace(each[0], peak_memory_bytes=peak, kept_memory_bytes=kept)
    sign = 1 if metric.better == "lower" else -1

    def badness(found: Measurement) -> tuple[bool, float]:
        budget = found.settings.budget_s
        return budget is not None and sign * found.typical > sign * budget, sign * found.typical

    worst = max(each, key=badness)
    of_streams = {
        name: worst_value(found.figures.get(name, 0.0) for found in each)
        for name, worst_value in _WORST_OF_STREAMS.items()
        if name in worst.figures
    }
    return replace(worst, figures=worst.figures | of_streams)


def _first_fault(endings: list[Future[Finished]], folder: Path) -> Finished:
    """The other ranks soon fail too, when their connections close. A crash writes no failure."""
    wait(endings, _GRACE_S)
    for rank, ending in enumerate(endings):
        is_silent = ending.done() and not (folder / f"failure{rank}").exists()
        if is_silent and (found := ending.result()).status != "passed":
            who = "" if found.status == "skipped" else f"rank {rank} "
            return Finished(found.status, who + found.message)
    first = min(folder.glob("failure*"), key=lambda file: file.stat().st_mtime_ns)
    rank_name = first.name.replace("failure", "rank ")
    return Finished("failed", f"{rank_name} failed: {first.read_text(encoding='utf-8')}")


def _hung(
    workers: list[Worker], endings: list[Future[Finished]], folder: Path, how: str
) -> Finished:
    running = [rank for rank, ending in enumerate(endings) if not ending.done()]
    for rank in running:
        with suppress(OSError):
            os.kill(workers[rank].pid, signal.SIGUSR1)
    time.sleep(_GRACE_S)
    lines = [f"{' and '.join(f'rank {rank}' for rank in running)} {how}"]
    for rank in running:
        stack = folder / f"stack{rank}"
        frames = stack.read_text(errors="replace").splitlines()[1:] if stack.exists() else []
        own = [frame for frame in frames if "/_pytest/" not in frame and "/pluggy/" not in frame]
        lines += [f"rank {rank} is at:", *own[:_STACK_LINES]]
    return Finished("failed", "\n".join(lines))
