"""The TCP ports on which servers listen."""

import os
import socket
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

import psutil

from .family import family

# From Linux's sock_diag(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _DONE = 4, 20, 3
_DUMP_REQUEST, _LISTENING = 0x301, 1 << 10
_REQUEST, _HEADER = struct.Struct("=IHH8xBBxxI48x"), struct.Struct("=IH")
_PORT_AND_INODE = struct.Struct("!20xH62xI")

# A port, and a number that tells its socket from another one on that port.
Listener = tuple[int, int]


def ports_of(processes: Iterable[psutil.Process]) -> set[int]:
    return {port for port, _ in _listeners_of(processes)}


def _listeners_of(processes: Iterable[psutil.Process]) -> Iterator[Listener]:
    for process in processes:
        with suppress(psutil.Error, OSError):
            found = process.net_connections("tcp")
            yield from ((c.laddr.port, process.pid) for c in found if c.status == "LISTEN")


def listeners() -> set[Listener]:
    """Of the whole machine, since a daemon or a container's proxy is in no test's family."""
    if sys.platform != "linux":  # only root may ask there
        return set(_listeners_of(family(os.getpid())))
    try:
        return {*_from_the_kernel(socket.AF_INET), *_from_the_kernel(socket.AF_INET6)}
    except OSError:  # a sandbox may lack this call
        found = psutil.net_connections("tcp")
        return {(c.laddr.port, c.pid or 0) for c in found if c.laddr and c.status == "LISTEN"}


def _from_the_kernel(addresses: int) -> Iterator[Listener]:
    """It is asked after each test, and psutil takes over a hundred times as long."""
    wanted = addresses, socket.IPPROTO_TCP, _LISTENING
    # A suite that forbids the network replaces `socket.socket`.
    kernel = socket.SocketType(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG)
    with closing(kernel):
        kernel.send(_REQUEST.pack(_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, *wanted))
        replies = b""
        while True:
            replies = replies or kernel.recv(2**16)
            size, kind = _HEADER.unpack_from(replies)
            if kind == _DONE:
                return
            if kind != _SOCK_DIAG_BY_FAMILY:
                raise OSError("the kernel does not list its sockets")
            yield _PORT_AND_INODE.unpack_from(replies)
            replies = replies[size:]
