"""Runs wherever tests do: locks the device, and attaches each test's `Trial` to its report."""

import sys
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from traceback import walk_stack
from typing import Self

import msgspec
import pytest

from ..devices.family import own_family
from ..devices.ports import listeners
from ..devices.room import Room
from ..formats.locks import lock_devices
from ..inputs import built
from ..inputs.packages import Packages
from ..timing.mode import Mode
from ..units import parse_seconds
from . import benchmark, keys, options
from .ids import Ids, tree_of
from .progress import Progress
from .state import STATE, FixtureState

_USES_DEVICE = keys.MEASURING_FIXTURES - {"gpu_kernel"} | {"gpu_device", "gpu_session_device"}


@dataclass
class Collection:
    """What collection says of tests that leave no trial. Only plain data: xdist carries it."""

    # Before any filter: a conftest may drop tests without reporting them as deselected.
    collected: list[str] = field(default_factory=list)
    deselected: list[str] = field(default_factory=list)
    # Tests, files and folders that another plugin left out, as for a shard or because they
    # did not change.
    left_out: list[str] = field(default_factory=list)
    timed: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    # How many selected tests are for pytest-benchmark or pytest-codspeed, and go unmeasured.
    benchmarks: int = 0
    # Test functions whose list of parameters is empty on this machine.
    empty: list[str] = field(default_factory=list)


def own_ids(config: pytest.Config) -> Ids:
    return Ids(options.baseline_dir(config).parent, [str(tree_of(config.rootpath))])


class Runner:
    def __init__(self, config: pytest.Config, ids: Ids, mode: Mode, *, lock: bool) -> None:
        self.ids, self.anchor, self.mode = ids, ids.anchor, mode
        self.packages: Packages | None = None
        self.room: Room | None = None
        # In a worker: whether a test waits for the device before its body, or at its first timer.
        self.waits_at_body = False
        self.slot = int(getattr(config, "workerinput", {}).get("workerid", "gw0")[2:] or 0)
        self.collection = Collection()
        self._config, self._lock = config, lock
        self._defaults = options.timer_settings(config)
        self._progress = Progress(config)
        self._held = ExitStack()
        self._body_ended = self._body_passed = False

    @classmethod
    def measuring(cls, config: pytest.Config) -> Self:
        brief = bool(config.option.gpuperf_against)
        timeout_s = options.parsed(config, "timeout", parse_seconds)
        mode = Mode(
            brief=brief, rate_against_peak=not brief, lists_packages=True, timeout_s=timeout_s
        )
        runner = cls(config, own_ids(config), mode, lock=True)
        runner.packages = Packages(tree := tree_of(config.rootpath))
        runner.room = Room()
        built.follow_programs((str(tree),))
        return runner

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        id = self.ids.of(item).id
        self.collection.collected += self._ids_of([item])
        if any(type(value).__name__ == "NotSetType" for value in keys.parameters(item).values()):
            self.collection.empty.append(id.partition("[")[0])

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self.collection.deselected += self._ids_of(items)
        callers = (frame.f_globals["__name__"] for frame, _ in walk_stack(sys._getframe(1)))
        if not next(name for name in callers if "pluggy" not in name).startswith("_pytest"):
            self.collection.left_out += self._ids_of(items)

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(
        self, collection_path: Path, config: pytest.Config
    ) -> Generator[None, object, object]:
        is_ignored = yield
        hooks = config.pluginmanager.hook.pytest_ignore_collect.get_hookimpls()
        for hook in hooks if is_ignored else ():
            module = hook.function.__module__
            if module.startswith(("_pytest", "pytest_gpuperf")) or "conftest" in module:
                continue
            given = {"collection_path": collection_path, "config": config}
            if {*hook.argnames} <= given.keys() and hook.function(*map(given.get, hook.argnames)):
                self.collection.left_out.append(keys.relative(collection_path, self.anchor))
        return is_ignored

    def _ids_of(self, items: Sequence[pytest.Item]) -> list[str]:
        """All that a baseline may know them by."""
        return [id for names in map(self.ids.of, items) for id in (names.id, names.former_id) if id]

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.passed and isinstance(collector, pytest.File):
            self.collection.files.append(keys.relative(collector.path, self.anchor))
        return report

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        timed = filter(keys.is_timed, session.items)
        self.collection.timed = [self.ids.of(item).id for item in timed]
        untimed = (item for item in session.items if not keys.is_timed(item))
        self.collection.benchmarks = sum(map(benchmark.is_one, untimed))
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["gpuperf"] = msgspec.json.encode(self.collection).decode()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        self._held.close()
        self._body_ended = self._body_passed = False
        watched = (*self._defaults.watch, *["memory"] * self.mode.reads_memory)
        defaults = replace(self._defaults, watch=watched)
        state = item.stash[STATE] = FixtureState(item, defaults, self.mode, self.slot)
        if not _USES_DEVICE.isdisjoint(getattr(item, "fixturenames", ())):
            state.locks = state.needed_locks()
            if self._lock:
                self._held.enter_context(lock_devices(state.locks, self._progress.say))
        yield

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        try:
            if self.waits_at_body:
                self.mode.wanted()
            yield
            item.stash[STATE].check_finished()
            self._body_passed = True
        finally:
            self._body_ended = True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            yield
        finally:
            del item.stash[STATE]  # it holds models and device buffers
            self._held.close()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "teardown":
            vars(report)["gpuperf_place"] = self.ids.of(item).address, self.slot
        # Subtests come through here as calls too, while the body is still running.
        is_last = self._body_ended if call.when == "call" else not report.passed
        state = item.stash.get(STATE, None)
        if is_last and state and (keys.is_timed(item) or "timer" in vars(state)):
            trial = state.trial(self.ids.of(item), self.packages, passed=self._body_passed)
            if self.room and trial.measurements:
                trial.room = trial.room or self.room.processes(own_family()) // state.ranks
                trial.listeners = listeners()
            # One string: xdist drops a worker whose report holds anything but built-in types.
            vars(report).update(
                gpuperf_trial=msgspec.json.encode(trial).decode(),
                gpuperf_xpassed=self._body_passed and _is_xpass(item, report),
            )
        return report

    def pytest_unconfigure(self) -> None:
        self._held.close()


def _is_xpass(item: pytest.Item, report: pytest.TestReport) -> bool:
    """Whether an xfail mark is in force that a failed latency would satisfy."""
    if not (hasattr(report, "wasxfail") or str(report.longrepr).startswith("[XPASS(strict)]")):
        return False
    expected = [mark.kwargs.get("raises") for mark in item.iter_markers("xfail")]
    return any(kind in (None, AssertionError, Exception) for kind in expected)
