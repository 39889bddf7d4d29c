"""--gpuperf-benchmark: the fixtures and markers of pytest-benchmark and pytest-codspeed."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Generator
from functools import wraps
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import pytest

from . import options

if TYPE_CHECKING:
    from ..benchmark.fixture import Benchmark
    from ..timing.timer import Timer

_FIXTURES = _MARKERS = ("benchmark", "codspeed_benchmark")
_NAME = "gpuperf-benchmark"
# A project's `addopts` may hold these after their plugin has gone. Most have no effect.
_FLAGS = (
    *("only", "skip", "disable", "enable", "disable-gc", "autosave", "save-data", "verbose"),
    "quiet",
)
_VALUED = (
    *("min-time", "max-time", "min-rounds", "warmup", "warmup-iterations", "timer", "sort"),
    *("group-by", "columns", "name", "storage", "save", "json", "compare", "compare-fail"),
    *("histogram", "time-unit", "netrc", "precision", "confidence", "calibration-precision"),
    *("cprofile", "cprofile-loops", "cprofile-top", "cprofile-dump"),
)
# Suites import the fixture's class from these, for their annotations.
_MODULES = ("pytest_benchmark.fixture", "pytest_benchmark.plugin", "pytest_codspeed.plugin")
_CODSPEED_VALUED = ("mode", "warmup-time", "max-time", "max-rounds")
_HELP = "accepted for another plugin"


def offer(config: pytest.Config, given: object) -> None:
    """After the other plugins and before any conftest, whose own fixture may wrap ours."""
    plugins = config.pluginmanager
    if not options.takes_benchmarks(config, given) or plugins.has_plugin(_NAME):
        return
    others = (sys.modules.get(f"pytest_{name}.plugin") for name in ("benchmark", "codspeed"))
    if options.asks_to_measure(given) or not any(plugins.is_registered(m) for m in others if m):
        plugins.register(_Benchmarks(), _NAME)
        _stand_in_for_absent_plugins()


def _stand_in_for_absent_plugins() -> None:
    from ..benchmark.fixture import Benchmark

    unloaded = [name for name in _MODULES if name not in sys.modules]
    for name in [name for name in unloaded if find_spec(name.partition(".")[0]) is None]:
        top, _, part = name.partition(".")
        empty = module_from_spec(ModuleSpec(top, None, is_package=True))
        package = sys.modules.setdefault(top, empty)
        sys.modules[name] = vars(package)[part] = module_from_spec(ModuleSpec(name, None))
        for module in (package, sys.modules[name]):
            vars(module)["BenchmarkFixture"] = Benchmark


def accept_their_options(config: pytest.Config, parser: pytest.Parser) -> None:
    if not config.pluginmanager.has_plugin(_NAME):
        return
    taken, add = options.declared(parser), parser.getgroup("gpuperf").addoption
    flags = {"--codspeed", *(f"--benchmark-{name}" for name in _FLAGS)}
    valued = {f"--benchmark-{name}" for name in _VALUED}
    valued |= {f"--codspeed-{name}" for name in _CODSPEED_VALUED}
    for flag in flags - taken:
        add(flag, action="store_true", help=_HELP)
    for flag in valued - taken:
        add(flag, nargs="+" if flag.endswith("compare-fail") else "?", help=_HELP)


def is_one(item: pytest.Item) -> bool:
    has_fixture = not set(_FIXTURES).isdisjoint(getattr(item, "fixturenames", ()))
    return has_fixture or any(map(item.get_closest_marker, _MARKERS))


def is_timed_whole(item: pytest.Item) -> bool:
    """pytest-codspeed times a marked test that takes no fixture to time with."""
    function = getattr(item, "function", None)
    is_plain = function is not None and not inspect.iscoroutinefunction(function)
    if not is_plain or not item.config.pluginmanager.has_plugin(_NAME):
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

    @pytest.fixture
    def benchmark_weave(self, benchmark: Benchmark) -> Callable[..., None]:
        """pytest-benchmark's short form of `benchmark.weave`."""
        return benchmark.weave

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

        skip = pytest.mark.skip(reason="no benchmark, and --benchmark-only is set")
        for item in items:
            if self._only and not is_timed(item):
                item.add_marker(skip)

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
    from ..benchmark.fixture import Benchmark
    from .state import state_of

    state, callspec = state_of(item), getattr(item, "callspec", None)
    marks = [mark for name in _MARKERS if (mark := item.get_closest_marker(name))]
    if item.config.getoption("benchmark_skip", False) and not state.mode.measuring:
        pytest.skip("--benchmark-skip is set")
    chosen = _chosen(item.config) | (dict(marks[0].kwargs) if marks else {})
    param, params = (callspec.id, callspec.params) if callspec else (None, None)
    state.benchmark = Benchmark(state.timer, item.name, item.nodeid, param, params, chosen)
    item.addfinalizer(state.benchmark._cleanup)
    return state.benchmark


def _chosen(config: pytest.Config) -> dict[str, Any]:
    """The options that are followed. They are parsed already if their plugin is installed."""
    timer = config.getoption("benchmark_timer", None)
    if isinstance(timer, str):
        timer = resolve_name(timer.replace("pep418.", "time."))
    return {
        "disable_gc": config.getoption("benchmark_disable_gc", False),
        "min_rounds": int(config.getoption("benchmark_min_rounds", None) or 5),
        "timer": getattr(timer, "target", timer),
    }
