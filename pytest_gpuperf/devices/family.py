"""A process and all that it has started."""

from contextlib import suppress
from pathlib import Path

import psutil


def family(pid: int | None = None) -> list[psutil.Process]:
    """psutil reads every process of the machine for this, which is too slow to do between turns."""
    found = []
    with suppress(psutil.Error, OSError):
        found = [process := psutil.Process(pid)]
        if not (lists := list(Path(f"/proc/{process.pid}/task").glob("*/children"))):
            return found + process.children(recursive=True)
        for file in lists:
            with suppress(OSError):  # that thread has ended
                found += [
                    each for child in file.read_bytes().split() for each in family(int(child))
                ]
    return found


def listening_ports(pid: int | None = None) -> set[int]:
    ports = set()
    for process in family(pid):
        with suppress(psutil.Error):
            ports |= {c.laddr.port for c in process.net_connections("tcp") if c.status == "LISTEN"}
    return ports
