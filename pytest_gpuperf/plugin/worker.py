"""Turns a fresh pytest into a server that runs the tests it is told to, and reports nothing."""

import argparse
import json
from collections.abc import Generator
from glob import glob
from pathlib import Path
from typing import Any

import msgspec
import pytest

from ..records import Trial
from ..reruns.link import Link
from ..reruns.messages import Collected, Finished, RunTest
from ..reruns.origins import OriginCheck
from ..timing.timer import Mode
from . import keys
from .runner import Runner

# Options, of pytest and common plugins, that would write a report, stop early or run elsewhere.
_MUTED = {
    **dict.fromkeys(["xmlpath", "htmlpath", "report_log", "allure_report_dir", "pastebin"]),
    **dict.fromkeys(["benchmark_json", "benchmark_save", "benchmark_autosave", "numprocesses"]),
    **dict.fromkeys(["lf", "failedfirst", "newfirst", "cacheclear", "json_report"], False),
    **dict.fromkeys(["stepwise", "stepwise_skip", "stepwise_reset", "usepdb", "trace"], False),
    **{"maxfail": 0, "reruns": 0, "dist": "no", "distload": False, "tx": []},
    "benchmark_disable": True,
    "continue_on_collection_errors": True,
}


class WorkerPlugin:
    def __init__(self, config: pytest.Config, launch_json: str) -> None:
        launch = json.loads(launch_json)
        self._link = Link(*launch["pipes"])
        self._old = [Path(part) for part in launch["old"] or []]
        self._runner = Runner(config, Path(launch["anchor"]), Mode(), lock=False)
        self._run_pid: int = launch["run_pid"]
        self._broken: dict[str, str] = {}
        self._done = Finished("passed")
        config.pluginmanager.register(self._runner, "gpuperf-runner")
        own_files = {name: f"{launch['scratch']}/{name}" for name in ("basetemp", "log_file")}
        for name, muted in (_MUTED | own_files).items():
            if hasattr(config.option, name):
                setattr(config.option, name, muted)
        self._all_items: list[pytest.Item] = []
        self._whole_suite: bool = launch["whole_suite"]
        if self._whole_suite:
            _select_as_configured(config)
        if self._old:  # a test or file that was named may not exist yet
            files = [argument.partition("::")[0] for argument in config.args]
            config.args = [file for file in files if config.option.pyargs or Path(file).exists()]

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        for recorder in ("lfplugin", "nfplugin"):  # they would overwrite what --lf remembers
            if plugin := session.config.pluginmanager.get_plugin(recorder):
                session.config.pluginmanager.unregister(plugin)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.failed:
            place = keys.relative(collector.path, self._runner.anchor)
            self._broken["" if place == "." else place] = brief_failure(report)
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._all_items.append(item)

    def _selected(self, session: pytest.Session) -> list[pytest.Item]:
        if not self._whole_suite:
            return session.items
        # Only pytest's own filters: another plugin's may be what splits the suite into shards.
        for name in ("mark", "main"):
            plugin: Any = session.config.pluginmanager.get_plugin(name)
            plugin.pytest_collection_modifyitems(items=self._all_items, config=session.config)
        return self._all_items

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        config, runner = session.config, self._runner
        items = {keys.address_of(item, runner.anchor): item for item in self._selected(session)}
        old = self._old
        origins = OriginCheck(old[0], old[1], old[2], config.rootpath) if old else None
        timed = {
            at: keys.id_of(item, runner.anchor) for at, item in items.items() if keys.is_timed(item)
        }
        command = self._link.exchange(Collected(list(items), timed, self._broken))
        while isinstance(command, RunTest):
            turns = self._link if command.take_turns else None
            runner.slot = command.slot
            runner.mode = Mode(
                brief=command.brief,
                linger_s=command.linger_s,
                rate_against_peak=command.rate_against_peak,
                turns=turns,
                run_pid=self._run_pid,
            )
            self._done = Finished("passed")
            config.hook.pytest_runtest_protocol(
                item=items[command.address], nextitem=items.get(command.then or "")
            )
            self._link.unpin()  # a test that failed in its turn has not
            self._done.wrong_origin = origins.complaint() if origins else ""
            command = self._link.exchange(self._done)
        self._link.close()
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        done = self._done
        if payload := getattr(report, "gpuperf_trial", None):
            done.trial = msgspec.json.decode(payload, type=Trial)
        if done.status == "failed" or getattr(report, "gpuperf_xpassed", False):
            return
        if report.failed:
            done.status, done.message = "failed", brief_failure(report)
        elif report.skipped and (payload or report.when == "setup"):  # not just a subtest
            done.status, done.message = "skipped", brief_failure(report)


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
        return report.longrepr[2]
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = crash.message.splitlines()[:1] if crash else report.longreprtext.splitlines()[-1:]
    return "".join(lines).removeprefix("E ").strip()
