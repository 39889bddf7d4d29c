"""--gpuperf-benchmark: the fixtures and markers of pytest-benchmark and pytest-codspeed."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Generator
from functools import wraps
from typing import TYPE_CHECKING

import pytest

from . import options

if TYPE_CHECKING:
    from ..timing.benchmark import Benchmark
    from ..timing.timer import Timer

_FIXTURES = _MARKERS = ("benchmark", "codspeed_benchmark")
_NAME = "gpuperf-benchmark"
# A project's `addopts` may hold these after their plugin has gone. Only `only` has an effect.
_FLAGS = ("only", "skip", "disable", "enable", "disable-gc", "autosave", "verbose", "quiet")
_VALUED = (
    *("min-time", "max-time", "min-rounds", "warmup", "warmup-iterations", "timer", "sort"),
    *("group-by", "columns", "name", "storage", "save", "json", "compare", "compare-fail"),
    "histogram",
)
_CODSPEED_VALUED = ("mode", "warmup-time", "max-time", "max-rounds")


def offer(config: pytest.Config, given: object) -> None:
    """After the other plugins and before any conftest, whose own fixture may wrap ours."""
    plugins = config.pluginmanager
    if not options.takes_benchmarks(config, given) or plugins.has_plugin(_NAME):
        return
    others = (sys.modules.get(f"pytest_{name}.plugin") for name in ("benchmark", "codspeed"))
    if options.asks_to_measure(given) or not any(plugins.is_registered(m) for m in others if m):
        plugins.register(_Benchmarks(), _NAME)


def accept_their_options(config: pytest.Config, parser: pytest.Parser) -> None:
    if not config.pluginmanager.has_plugin(_NAME):
        return
    taken, add = options.declared(parser), parser.getgroup("gpuperf").addoption
    flags = {"--codspeed", *(f"--benchmark-{name}" for name in _FLAGS)}
    valued = {f"--benchmark-{name}" for name in _VALUED}
    valued |= {f"--codspeed-{name}" for name in _CODSPEED_VALUED}
    for flag in flags - taken:
        add(flag, action="store_true", help="accepted for another plugin")
    for flag in valued - taken:
        add(flag, nargs="?", help="accepted for another plugin")


def is_one(item: pytest.Item) -> bool:
    has_fixture = not set(_FIXTURES).isdisjoint(getattr(item, "fixturenames", ()))
    return has_fixture or any(map(item.get_closest_marker, _MARKERS))


def is_timed_whole(item: pytest.Item) -> bool:
    """pytest-codspeed times a marked test that takes no fixture to time with."""
    if not item.config.pluginmanager.has_plugin(_NAME):
        return False
    function = getattr(item, "function", None)
    if function is None or inspect.iscoroutinefunction(function):
        return False
    timers = {*_FIXTURES, "gpu_timer", "gpu_model"}
    is_marked = any(map(item.get_closest_marker, _MARKERS))
    return is_marked and timers.isdisjoint(getattr(item, "fixturenames", ()))


def _wraps_ours(item: pytest.Function) -> bool:
    """pytest 8 does not list the fixtures that an overridden fixture needs."""
    for name in _FIXTURES:
        for definition in reversed(item._fixtureinfo.name2fixturedefs.get(name, ())):
            if "gpu_timer" in definition.argnames:
                return True
            if name not in definition.argnames:
                break
    return False


class _Benchmarks:
    def __init__(self) -> None:
        self._whole: set[pytest.Item] = set()

    @pytest.fixture
    def benchmark(self, request: pytest.FixtureRequest, gpu_timer: Timer) -> Benchmark:
        """pytest-benchmark's fixture, measured and gated by gpuperf."""
        return _benchmark_of(request.node)

    @pytest.fixture
    def codspeed_benchmark(self, request: pytest.FixtureRequest, gpu_timer: Timer) -> Benchmark:
        """pytest-codspeed's fixture, measured and gated by gpuperf."""
        return _benchmark_of(request.node)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        # pytest-benchmark would refuse it beside xdist or --benchmark-disable.
        self._only = bool(getattr(config.option, "benchmark_only", False))
        config.option.benchmark_only = False
        config.option.codspeed = False  # or pytest-codspeed would repeat each test around us
        for name in _MARKERS:
            config.addinivalue_line("markers", f"{name}(group=): a benchmark, gated by gpuperf")

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """pytest-benchmark refuses any fixture of that name but its own."""
        plugins, theirs = session.config.pluginmanager, sys.modules.get("pytest_benchmark.plugin")
        if theirs and plugins.is_registered(theirs):
            plugins.unregister(theirs)

    def pytest_plugin_registered(self, manager: pytest.PytestPluginManager) -> None:
        """A conftest's hooks for pytest-benchmark are no error where that is not installed."""
        for name, hook in vars(manager.hook).items():
            for implementation in hook.get_hookimpls() if "pytest_benchmark_" in name else ():
                implementation.optionalhook = True

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """Not earlier: parametrising drops added fixtures, and unittest's tests skip that step."""
        if not isinstance(item, pytest.Function) or "gpu_timer" in item.fixturenames:
            return
        if is_timed_whole(item):
            self._whole.add(item)
        if item in self._whole or _wraps_ours(item):
            item.fixturenames = [*item.fixturenames, "gpu_timer"]  # its siblings share the list

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        from .keys import is_timed

        for item in items if self._only else ():
            if not is_timed(item):
                item.add_marker(
                    pytest.mark.skip(reason="no benchmark, and --benchmark-only is set")
                )

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Function) -> Generator[None, None, None]:
        __tracebackhide__ = True
        if item not in self._whole:
            return (yield)
        test = item.obj

        @wraps(test)
        def timed(**arguments: object) -> None:
            _benchmark_of(item)(test, **arguments)

        item.obj = timed
        try:
            return (yield)
        finally:
            item.obj = test  # it may be run again


def _benchmark_of(item: pytest.Item) -> Benchmark:
    from ..timing.benchmark import Benchmark
    from .state import state_of

    state, callspec = state_of(item), getattr(item, "callspec", None)
    marks = [mark for name in _MARKERS if (mark := item.get_closest_marker(name))]
    marked = marks[0].kwargs if marks else {}
    state.benchmark = Benchmark(
        state.timer,
        name=item.name,
        fullname=item.nodeid,
        param=callspec and callspec.id,
        params=callspec and callspec.params,
        group=marked.get("group"),
        disable_gc=bool(
            marked.get("disable_gc") or item.config.getoption("benchmark_disable_gc", False)
        ),
    )
    return state.benchmark
