"""Turns a fresh pytest into a server that runs the tests it is told to, and reports nothing."""

import argparse
import gc
import re
from collections.abc import Generator
from glob import glob
from pathlib import Path
from typing import Any

import msgspec
import pytest

from ..checkout.proof import commands
from ..checkout.proof.origins import OriginWriter
from ..devices import registry
from ..inputs.packages import Packages
from ..model import Trial
from ..processes import messages
from ..processes.bootstrap import STARTING_THRESHOLD
from ..processes.link import Link
from ..processes.messages import Collected, Collision, Command, Finished, Project, Reply, RunTest
from ..profiling import compiles
from ..reports.text import printable
from ..timing.mode import Mode
from ..units import parse_seconds
from . import keys, options
from .ids import Ids
from .ranks import Rank
from .runner import Runner

# Options, of pytest and common plugins, that would write a report, stop early or run elsewhere.
_MUTED = {
    **dict.fromkeys(["xmlpath", "htmlpath", "report_log", "allure_report_dir", "pastebin"]),
    **dict.fromkeys(["benchmark_json", "benchmark_save", "benchmark_autosave", "numprocesses"]),
    **dict.fromkeys(["lf", "failedfirst", "newfirst", "cacheclear", "json_report"], False),
    **dict.fromkeys(["stepwise", "stepwise_skip", "stepwise_reset", "usepdb", "trace"], False),
    **{"maxfail": 0, "reruns": 0, "dist": "no", "distload": False, "tx": []},
    **{"benchmark_disable": True, "benchmark_only": False},
    "continue_on_collection_errors": True,
}
_OUT_OF_MEMORY = re.compile(
    r"out.?of.?(memory|resources)|MemoryError|RESOURCE_EXHAUSTED|ALLOC(ATION)?_FAIL", re.I
)
# A line of a server's log, or an error that it sent. It may outlive running out of memory.
_OF_A_SERVER = re.compile(r"^E +(?:\| |AssertionError: the request was answered).*", re.MULTILINE)
_HELD = re.compile(r"Errno|OSError|\b(in use|busy|taken|port|lock(ed)?)\b", re.IGNORECASE)


class WorkerPlugin:
    def __init__(self, config: pytest.Config, contact: str) -> None:
        """`contact` is what the bootstrap left: two pipes, a threshold and the launch's file."""
        read_fd, write_fd, self._gc_threshold, launch_file = contact.split(" ", 3)
        self._link = Link(int(read_fd), int(write_fd))
        launch: messages.Launch = messages.decode(Path(launch_file).read_bytes(), messages.Launch)
        self.launch = launch
        self._runner = Runner(config, Ids(Path(launch.anchor), launch.trees), Mode(), lock=False)
        self._packages = Packages(Path(launch.trees[0]))
        self._origins = OriginWriter(launch.import_log) if launch.import_log else None
        if launch.import_log:
            commands.follow(launch.trees)
        if compiles.is_counting():
            compiles.listen()
        self.rank = Rank.of_this_process()
        self._broken: dict[str, str] = {}
        self._all_items: list[pytest.Item] = []
        self._done = Finished("passed")
        config.pluginmanager.register(self._runner, "gpuperf-runner")
        # A socket's path has room for only 107 bytes.
        own_files = {"basetemp": f"{launch.scratch}/t", "log_file": f"{launch.scratch}/log"}
        for name, muted in (_MUTED | own_files).items():
            if hasattr(config.option, name):
                setattr(config.option, name, muted)
        if launch.whole_suite:
            _select_as_configured(config)
        if launch.trees[0] != launch.trees[-1]:  # a test or file that was named may not exist yet
            files = [argument.partition("::")[0] for argument in config.args]
            config.args = [file for file in files if config.option.pyargs or Path(file).exists()]

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """The scratch folder, with the old code in it, may lie inside the working tree."""
        return True if collection_path == Path(self.launch.scratch).parent else None

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        for recorder in ("lfplugin", "nfplugin"):  # they would overwrite what --lf remembers
            if plugin := session.config.pluginmanager.get_plugin(recorder):
                session.config.pluginmanager.unregister(plugin)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if not report.passed:
            place = keys.relative(collector.path, self._runner.anchor)
            self._broken["" if place == "." else place] = brief_failure(report)
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._all_items.append(item)

    def _unsharded(self, config: pytest.Config) -> list[pytest.Item]:
        """After pytest's own filters alone. Another plugin's may split the suite, or skip work."""
        items = list(self._all_items)
        for name in ("mark", "main"):
            plugin: Any = config.pluginmanager.get_plugin(name)
            plugin.pytest_collection_modifyitems(items=items, config=config)
        return items

    def _timed(self, items: list[pytest.Item]) -> dict[str, str]:
        names = map(self._runner.ids.of, filter(keys.is_timed, items))
        return {found.address: found.id for found in names}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        config, runner = session.config, self._runner
        selected = {runner.ids.of(item).address: item for item in session.items}
        unsharded = self._unsharded(config)
        # Such a plugin may choose otherwise here than it did in the run itself.
        items = {runner.ids.of(item).address: item for item in unsharded} | selected
        project = Project(
            str(config.rootpath),
            str(config.inipath or ""),
            options.value(config, "build"),
            options.parsed(config, "timeout", parse_seconds),
            self._packages.built() if not self.launch.import_log else [],
            options.at_once(config),
            options.flag(config, "install_old"),
        )
        collected = Collected(list(items), self._timed(session.items), self._broken, project)
        collected.selected, collected.unsharded = list(selected), self._timed(unsharded)
        if gc.get_threshold()[0] == STARTING_THRESHOLD:  # or the project has set its own
            gc.set_threshold(int(self._gc_threshold))
        command = self._reply(collected)
        while isinstance(command, RunTest):
            runner.slot, runner.waits_at_body = command.slot, command.waits_at == "body"
            runner.packages = self._packages if command.assignment.lists_packages else None
            runner.mode = Mode(
                **vars(command.assignment),
                wanted=self._link.wanted,
                turns=self._link if command.takes_turns else None,
                run_pid=self.launch.run_pid,
                rank_sync=self.rank.rank_sync if self.rank else None,
                timeout_s=self.launch.timeout_s,
            )
            self._done = Finished("passed")
            # The session's fixtures stay to the end, since any test may be run again to profile it.
            # Ranks end with their test, and their fixtures must be torn down in step.
            last: Any = None if self.rank else session
            then = items.get(command.then or "", last)
            config.hook.pytest_runtest_protocol(item=items[command.address], nextitem=then)
            if command.waits_at:  # other processes share the device
                registry.release_memory()
            command = self._reply(self._done)
        self._link.close()
        gc.freeze()  # or the process would search all its libraries for garbage as it ends
        return True

    def _reply(self, reply: Reply) -> Command | None:
        if self._origins:
            self._origins.write()
        return self._link.exchange(reply)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        done = self._done
        if payload := getattr(report, "gpuperf_trial", None):
            done.trial = msgspec.json.decode(payload, type=Trial)
        if done.status == "failed" or getattr(report, "gpuperf_xpassed", False):
            return
        if report.failed:
            done.status, done.message = "failed", brief_failure(report)
            if self.rank:
                self.rank.fail(done.message, report)
            done.collision = _collision(done.message, report.when, report.longreprtext)
        elif report.skipped and (payload or report.when == "setup"):  # not just a subtest
            done.status, done.message = "skipped", brief_failure(report)
            done.collision = "resource" if _HELD.search(done.message) else None


def _collision(message: str, when: str, details: str = "") -> Collision | None:
    """A failed assertion in the test's body is a wrong answer, whatever else is running."""
    if _OUT_OF_MEMORY.search("".join(_OF_A_SERVER.findall(details))):
        return "memory"
    if message.startswith(("AssertionError", "assert ")):
        return "assertion" if when == "setup" else None
    if _OUT_OF_MEMORY.search(message):
        return "memory"
    return "resource" if when == "setup" or _HELD.search(message) else None


def _select_as_configured(config: pytest.Config) -> None:
    """Undo the choice of tests that the command line made, and keep that of `addopts`."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-k", dest="keyword", default="")
    parser.add_argument("-m", dest="markexpr", default="")
    for flag in ("--deselect", "--ignore", "--ignore-glob"):
        parser.add_argument(flag, action="append")
    vars(config.option).update(vars(parser.parse_known_args(config.getini("addopts"))[0]))
    root = config.rootpath
    paths = [str(found) for path in config.getini("testpaths") for found in glob(str(root / path))]
    config.args = paths or [str(root)]


def brief_failure(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, tuple):
        return printable(report.longrepr[2])
    crash = getattr(report.longrepr, "reprcrash", None)
    # NumPy's assertions start with an empty line.
    message = re.sub(r"\A(\S+:)\s+", r"\1 ", crash.message) if crash else ""
    lines = message.splitlines()[:1] or report.longreprtext.splitlines()[-1:]
    return printable("".join(lines).removeprefix("E ").strip())
