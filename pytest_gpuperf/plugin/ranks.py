"""A test with `ranks=`. Only its ranks run it and its fixtures, and this process starts them."""

import faulthandler
import os
import signal
from pathlib import Path
from typing import Self

import pytest
from msgspec.structs import replace

from ..processes import ranks
from ..processes.messages import Launch, RunTest
from ..timing.rank_sync import RankSync
from .launch import launch_of
from .runner import own_ids
from .state import state_of


class Rank:
    """In a process that is one of the ranks."""

    def __init__(self, folder: Path) -> None:
        rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        self.rank_sync, self._failure = (
            RankSync(rank, size, str(folder / "s")),
            folder / f"failure{rank}",
        )
        self._stack = (folder / f"stack{rank}").open("w")
        faulthandler.register(signal.SIGUSR1, self._stack, all_threads=False)

    @classmethod
    def of_this_process(cls) -> Self | None:
        folder = os.environ.pop(ranks.FOLDER_VARIABLE, None)
        return cls(Path(folder)) if folder else None

    def fail(self, message: str, report: pytest.TestReport) -> None:
        """At once, since tearing its fixtures down may wait for the other ranks."""
        self._failure.write_text(f"{message}\n\n{report.longreprtext}", encoding="utf-8")


def take_over(item: pytest.Item) -> None:
    def setup() -> None:
        __tracebackhide__ = True
        state_of(item).require_cards()

    def runtest() -> None:
        __tracebackhide__ = True
        state = state_of(item)
        mode, runner = state.mode, item.config.pluginmanager.get_plugin("gpuperf-runner")
        ids = runner.ids if runner else own_ids(item.config)
        command = RunTest(ids.of(item).address, mode.assignment, only=mode.wanted())
        finished = ranks.run(_launch(item.config, ids.anchor), command, state.ranks, mode.turns)
        if finished.status == "skipped":
            pytest.skip(finished.message.removeprefix("Skipped: "))
        if finished.status == "failed":
            pytest.fail(finished.message, pytrace=False)
        state.of_rank_0 = finished.trial

    vars(item).update(setup=setup, runtest=runtest)


def _launch(config: pytest.Config, anchor: Path) -> Launch:
    """A worker's ranks run the code of its own side."""
    own = launch_of(config, anchor)
    worker = config.pluginmanager.get_plugin("gpuperf-worker")
    return replace(worker.launch, environ=own.environ) if worker else own
