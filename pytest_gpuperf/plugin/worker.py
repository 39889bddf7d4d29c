"""Turns a fresh pytest into a server that runs the tests it is told to, and reports nothing."""

import json
from collections.abc import Generator
from pathlib import Path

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
    "continue_on_collection_errors": True,
}


class WorkerPlugin:
    def __init__(self, config: pytest.Config, launch_json: str) -> None:
        launch = json.loads(launch_json)
        self._link = Link(*launch["pipes"])
        self._old = [Path(part) for part in launch["old"] or []]
        self._runner = Runner(config, Path(launch["anchor"]), Mode(), lock=False)
        self._broken: dict[str, str] = {}
        self._done = Finished("passed")
        config.pluginmanager.register(self._runner, "gpuperf-runner")
        own_files = {name: f"{launch['scratch']}/{name}" for name in ("basetemp", "log_file")}
        for name, muted in (_MUTED | own_files).items():
            if hasattr(config.option, name):
                setattr(config.option, name, muted)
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

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        config, runner = session.config, self._runner
        items = {keys.id_of(item, runner.anchor): item for item in session.items}
        old = self._old
        origins = OriginCheck(old[0], old[1], old[2], config.rootpath) if old else None
        timed = [id for id, item in items.items() if keys.is_timed(item)]
        command = self._link.exchange(Collected(list(items), timed, self._broken))
        while isinstance(command, RunTest):
            turns = self._link if command.take_turns else None
            runner.slot = command.slot
            runner.mode = Mode(
                brief=command.brief,
                linger_s=command.linger_s,
                rate_against_peak=command.rate_against_peak,
                turns=turns,
            )
            self._done = Finished("passed")
            config.hook.pytest_runtest_protocol(
                item=items[command.id], nextitem=items.get(command.then or "")
            )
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


def brief_failure(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2]
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = crash.message.splitlines()[:1] if crash else report.longreprtext.splitlines()[-1:]
    return "".join(lines).removeprefix("E ").strip()
