"""Servers that the run's own tests have left listening. They would answer for both sides."""

import os
from contextlib import suppress

import psutil

from ..devices.family import own_family
from ..devices.ports import ports_of
from .cleanup import marked


class Leftovers:
    def __init__(self) -> None:
        processes = own_family()
        for pid in marked("GPUPERF_RUN", os.environ.get("GPUPERF_RUN", "")):
            with suppress(psutil.Error):
                processes.append(psutil.Process(pid))
        self._ports = ports_of(set(processes))
        self._earlier = self._connections()

    def called(self) -> set[int]:
        """The ports that have been connected to since then."""
        return {port for port, _ in self._connections() - self._earlier}

    def _connections(self) -> set[tuple[int, int]]:
        """Each with the client's port. The system lists a closed one for another minute."""
        ends = set()
        with suppress(psutil.Error):  # macOS tells only root
            for each in psutil.net_connections("tcp") if self._ports else ():
                if each.laddr and each.raddr:
                    ends |= {(each.laddr.port, each.raddr.port), (each.raddr.port, each.laddr.port)}
        return {(port, client) for port, client in ends if port in self._ports}
