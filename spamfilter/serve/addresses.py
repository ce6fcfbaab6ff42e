"""Socket addresses, and listening on them safely."""

import errno
import os
import shutil
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from spamfilter.errors import SettingsError

LOOPBACK = "127.0.0.1"
BACKLOG = 1024


@dataclass(frozen=True, slots=True)
class UnixAddress:
    """A socket in the file system."""

    path: str

    def __str__(self) -> str:
        return f"unix:{self.path}"


@dataclass(frozen=True, slots=True)
class TcpAddress:
    """A TCP port on one host's address."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


Address = UnixAddress | TcpAddress


def parse_address(text: str) -> Address:
    """Read `unix:PATH`, `HOST:PORT`, or `PORT` for loopback. Postfix's `inet:` may come first."""
    if text.startswith(("unix:", "/")) and (path := text.removeprefix("unix:")):
        return UnixAddress(os.path.expanduser(path))
    host, _, port = text.removeprefix("inet:").rpartition(":")
    if not (port.isdecimal() and len(port) <= 5 and int(port) < 65536):
        raise SettingsError(f"{text!r} is not an address: write unix:PATH or HOST:PORT")
    return TcpAddress(host.strip("[]") or LOOPBACK, int(port))


def connect(address: Address, timeout: float) -> socket.socket:
    """A connection to `address`, or OSError."""
    if isinstance(address, TcpAddress):
        return socket.create_connection((address.host, address.port), timeout)
    client = socket.socket(socket.AF_UNIX)
    try:
        client.settimeout(timeout)
        client.connect(address.path)
    except OSError:
        client.close()
        raise
    return client


def bound_address(listener: socket.socket) -> Address:
    """Where a socket listens, with the port that the system chose for port 0."""
    name = listener.getsockname()
    return UnixAddress(name) if listener.family == socket.AF_UNIX else TcpAddress(*name[:2])


@contextmanager
def listening(address: Address, mode: int, group: str | None) -> Iterator[socket.socket]:
    """A non-blocking listener. A Unix socket gets `mode` and `group`, and is removed afterwards."""
    try:
        if isinstance(address, UnixAddress):
            listener = _listen_unix(address, mode, group)
        else:
            listener = _listen_tcp(address)
    except (OSError, LookupError, UnicodeError) as fault:
        reason = getattr(fault, "strerror", None) or fault
        raise SettingsError(f"cannot listen on {address}: {reason}") from fault
    listener.setblocking(False)
    try:
        yield listener
    finally:
        listener.close()
        if isinstance(address, UnixAddress):
            with suppress(OSError):  # a successor may have taken the path while we finished
                _remove_if_stale(address)


def _listen_tcp(address: TcpAddress) -> socket.socket:
    found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    # For a name with both kinds, such as localhost, IPv4 is the one that every client tries.
    family, _, _, _, where = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    listener = socket.create_server(where, family=family, backlog=BACKLOG)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _listen_unix(address: UnixAddress, mode: int, group: str | None) -> socket.socket:
    _remove_if_stale(address)
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(address.path)
        # Nobody can connect before listen(), so the socket is never open to more than this.
        os.chmod(address.path, mode)
        if group:
            shutil.chown(address.path, group=group)
        listener.listen(BACKLOG)
    except BaseException:
        listener.close()
        raise
    return listener


def _remove_if_stale(address: UnixAddress) -> None:
    """Remove a socket that nobody listens on. Anything else at its path is an OSError."""
    try:
        if not stat.S_ISSOCK(os.lstat(address.path).st_mode):
            raise OSError(errno.EEXIST, "that file is not a socket")
        connect(address, timeout=1).close()
    except FileNotFoundError:
        return
    except ConnectionRefusedError:
        os.unlink(address.path)
    else:
        raise OSError(errno.EADDRINUSE, "another daemon is listening there")
