"""The `gpu_server` fixture. A server lasts as long as the test or fixture that started it."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import pytest

from ..errors import GpuperfError, called_as
from ..units import parse_seconds
from . import options

if TYPE_CHECKING:
    from ..processes.server import Server

# A dying server's connections close a moment before its status is known.
_DYING_S = 0.3


@pytest.fixture(scope="session")
def gpu_server(request: pytest.FixtureRequest) -> Iterator[Callable[..., Server]]:
    """Starts a server on a free port, and ends it: `gpu_server("serve --port {port}").url`."""
    request.config.pluginmanager.register(servers := Servers(request))
    yield servers.start
    request.config.pluginmanager.unregister(servers)


class Servers:
    def __init__(self, session: pytest.FixtureRequest) -> None:
        self._timeout_s = options.parsed(session.config, "timeout", parse_seconds)
        # The last is the one whose code is running.
        self._owners: list[pytest.FixtureRequest | pytest.Item] = [session]
        self._running: set[Server] = set()

    @called_as('gpu_server(["serve", "--port", "{port}"], ready="/health", env={})')
    def start(
        self,
        command: str | Sequence[object],
        *,
        ready: str | None = None,
        env: Mapping[str, object] | None = None,
    ) -> Server:
        from ..processes.server import Server

        if not isinstance(ready, str | None) or " " in (ready or "") or "://" in (ready or ""):
            raise GpuperfError(f"ready is a path such as '/health', got {ready!r}")
        server = Server(command, {} if env is None else env)
        self._owners[-1].addfinalizer(server.close)
        server.wait_until_ready(ready, self._timeout_s)
        self._running.add(server)
        self._owners[-1].addfinalizer(lambda: self._running.discard(server))
        return server

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        __tracebackhide__ = True
        return (yield from self._running_code_of(request))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        outcome = yield from self._running_code_of(item)
        for server in self._running.copy():
            if server.status():  # with 0, the test may have asked it to stop
                self._running.remove(server)  # or every later test would fail for it
                raise server.death()
        return outcome

    def _running_code_of(
        self, owner: pytest.FixtureRequest | pytest.Item
    ) -> Generator[None, object, object]:
        __tracebackhide__ = True
        self._owners.append(owner)
        try:
            return (yield)
        except Exception as error:
            for server in self._running:
                if server.status(_DYING_S) is not None:
                    raise server.death() from error
                if log := server.log():  # one of its workers may have died
                    error.add_note(f"The log of the server at {server.url} ends:{log}")
            raise
        finally:
            self._owners.pop()
