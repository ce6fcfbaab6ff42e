"""Connecting, listening safely, and what Linux offers to make both quicker."""

import errno
import os
import select
import selectors
import shutil
import socket
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from spamfilter.errors import SettingsError
from spamfilter.settings.serve import SocketAddress, spell_address

BACKLOG = 1024
_EPOLLEXCLUSIVE = 1 << 28  # from eventpoll.h; a Python built with old headers lacks the name


def connect(address: SocketAddress, timeout: float) -> socket.socket:
    """A connection to `address`, or OSError."""
    if isinstance(address, tuple):
        return socket.create_connection(address, timeout)
    client = socket.socket(socket.AF_UNIX)
    try:
        client.settimeout(timeout)
        client.connect(address)
    except OSError:
        client.close()
        raise
    return client


@contextmanager
def listening(address: SocketAddress, mode: int, group: str | None) -> Iterator[socket.socket]:
    """A non-blocking listener. A Unix socket gets `mode` and `group`, and is removed afterwards."""
    with ExitStack() as stack:
        try:
            if isinstance(address, str):
                _remove_if_stale(address)
                stack.callback(_tidy_up, address)
                listener = stack.enter_context(socket.socket(socket.AF_UNIX))
                listener.bind(address)
                # Nobody can connect before listen(), so the socket is never open to more than this.
                os.chmod(address, mode)
                if group:
                    shutil.chown(address, group=group)
                listener.listen(BACKLOG)
            else:
                listener = stack.enter_context(_listen_tcp(*address))
        except (OSError, LookupError, UnicodeError) as fault:
            reason = getattr(fault, "strerror", None) or fault
            raise SettingsError(f"cannot listen on {spell_address(address)}: {reason}") from fault
        listener.setblocking(False)
        yield listener


def wake_one_process(selector: selectors.BaseSelector, listener: socket.socket) -> None:
    """On Linux, have a new client wake only the first idle process, whose caches are warm."""
    if sys.platform == "linux" and isinstance(selector, selectors.EpollSelector):
        with select.epoll.fromfd(os.dup(selector.fileno())) as epoll:
            epoll.unregister(listener)
            epoll.register(listener, select.EPOLLIN | _EPOLLEXCLUSIVE)


def acknowledge_now(client: socket.socket) -> None:
    """On Linux, acknowledge what was read over TCP without the usual wait of 40 ms for a reply."""
    if sys.platform == "linux":  # the option lapses, so it is set after each read
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def _listen_tcp(host: str, port: int) -> socket.socket:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    # For a name with both kinds, such as localhost, IPv4 is the one that every client tries.
    family, _, _, _, where = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    listener = socket.create_server(where, family=family, backlog=BACKLOG)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _tidy_up(path: str) -> None:
    with suppress(OSError):  # a successor may have taken the path while we finished
        _remove_if_stale(path)


def _remove_if_stale(path: str) -> None:
    """Remove a socket that nobody listens on. Anything else at its path is an OSError."""
    try:
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise OSError(errno.EEXIST, "that file is not a socket")
        connect(path, timeout=1).close()
    except FileNotFoundError:
        return
    except ConnectionRefusedError:
        os.unlink(path)
    else:
        raise OSError(errno.EADDRINUSE, "another daemon is listening there")
