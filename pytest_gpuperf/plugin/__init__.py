"""The pytest plugin. Every pytest run loads this module, so it imports next to nothing."""

import os
import sys
from collections.abc import Generator
from contextlib import suppress

import pytest

from ..errors import GpuperfError, is_for_users
from . import benchmark, options
from .fixtures import *  # noqa: F403
from .servers import gpu_server as gpu_server


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    options.declare(parser)
    # Where pytest can keep no bytecode, rewriting our assertions costs every process a second.
    getattr(pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("pytest_gpuperf")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser
) -> Generator[None, None, None]:
    if options.asks_to_measure(early_config.known_args_namespace):
        # Before a conftest starts JAX, which would take 75% of the card from fresh processes.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # A fresh process must start as this one did, before any conftest changed it.
    early_config.stash[options.PRISTINE] = list(sys.path), dict(os.environ)
    if options.asks_to_measure(early_config.known_args_namespace):
        # It marks the daemons that this run's conftests and tests start.
        os.environ.setdefault("GPUPERF_RUN", str(os.getpid()))
    with suppress(GpuperfError):  # pytest_configure says what is wrong
        benchmark.offer(early_config, early_config.known_args_namespace)
    before = options.declared(parser)
    yield
    added = (option for option in options.every(parser) if before.isdisjoint(option.names()))
    early_config.stash[options.OF_THE_PROJECT] = list(added)
    benchmark.accept_their_options(early_config, parser)
    early_config.stash[options.HAS_ALIAS] = options.offer_baseline_alias(parser)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    if contact := os.environ.pop("GPUPERF_WORKER", None):
        from .worker import WorkerPlugin

        config.pluginmanager.register(WorkerPlugin(config, contact), "gpuperf-worker")
        return (yield)
    status = yield
    # Only here is the status final: pytest.exit() and other plugins may each have set it to 0.
    if status == pytest.ExitCode.OK and _is_strict_gate(config):
        if options.FAILED not in config.stash:
            print("gpuperf: no latency was checked, and a strict run must check at least one")
        if config.stash.get(options.FAILED, True):
            return pytest.ExitCode.TESTS_FAILED
    return status


def _is_strict_gate(config: pytest.Config) -> bool:
    if not options.is_active(config) or options.is_dry(config) or hasattr(config, "workerinput"):
        return False
    return options.mode(config) != "update" and options.is_strict(config)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", options.MARKER_HELP)
    try:
        benchmark.offer(config, config.option)
        if config.pluginmanager.has_plugin("gpuperf-worker"):
            return
        if not options.is_active(config):
            options.check_inactive(config)
            return
        _refuse_torchrun()
        from .runner import Runner

        runner = Runner.measuring(config)
        config.pluginmanager.register(runner, "gpuperf-runner")
        if not hasattr(config, "workerinput"):
            from .session import GateSession

            config.pluginmanager.register(GateSession(config, runner), "gpuperf-session")
    except GpuperfError as error:
        raise pytest.UsageError(f"gpuperf: {error}") from None


def _refuse_torchrun() -> None:
    if "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") not in ("", "0", "1"):
        raise GpuperfError(
            "RANK and WORLD_SIZE are set, as by torchrun, and separate runs of pytest cannot be "
            "measured in step. Start pytest once, and mark each such test with "
            f"@pytest.mark.gpuperf(ranks={os.environ['WORLD_SIZE']}), which starts its ranks"
        )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> None:
    if any("ranks" in mark.kwargs for mark in item.iter_markers("gpuperf")):
        worker = item.config.pluginmanager.get_plugin("gpuperf-worker")
        if not (worker and worker.rank):
            from . import ranks

            ranks.take_over(item)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call: pytest.CallInfo[None]) -> Generator[None, object, object]:
    """Our frames are left out of the traceback of an error that is meant for users."""
    for entry in call.excinfo.traceback if call.excinfo else ():
        if str(entry.frame.f_globals.get("__name__")).startswith("pytest_gpuperf."):
            entry.frame.f_globals.setdefault("__tracebackhide__", is_for_users)
    return (yield)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marks = metafunc.definition.iter_markers("gpuperf")
    devices = next((mark.kwargs["devices"] for mark in marks if "devices" in mark.kwargs), None)
    if devices is None:
        return
    has_fixture = not {"gpu_device", "gpu_timer", "gpu_metric"}.isdisjoint(metafunc.fixturenames)
    if not has_fixture and not benchmark.is_timed_whole(metafunc.definition):
        return
    if "gpu_device" not in metafunc.fixturenames:
        metafunc.fixturenames.append("gpu_device")
    specs = list(devices) if isinstance(devices, list | tuple) else [str(devices)]
    metafunc.parametrize("gpu_device", specs, indirect=True)
