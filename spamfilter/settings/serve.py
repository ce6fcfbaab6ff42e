"""The [serve] table of the settings file, and the socket addresses in it."""

import os
import re
from typing import NamedTuple

from spamfilter.errors import SettingsError

SPAM_POINTS, MAX_POINTS = 5.0, 99.9  # the scale of the scores in headers, and of `reject_score`
_LEAST = {
    "workers": 1,
    "max_connections": 1,
    "max_scan_bytes": 1024,
    "max_message_bytes": 1024,
    "max_held_bytes": 1024 * 1024,
    "spamd_timeout": 0.1,
    "milter_timeout": 0.1,
}


class ServeSettings(NamedTuple):
    """Where the daemon listens, whom it trusts, and its limits."""

    milter: str | None = None
    spamd: str | None = None
    http: str | None = None
    socket_mode: str = "0660"
    socket_group: str | None = None
    workers: int | None = None
    reject_score: float | None = None
    tell_over_tcp: bool = False
    personal_models: bool = False
    user_names: str = "address"
    lesson_spool: str | None = None
    max_scan_bytes: int = 64 * 1024 * 1024
    max_message_bytes: int = 256 * 1024 * 1024
    max_connections: int = 1024
    spamd_timeout: float = 30.0
    milter_timeout: float = 3600.0
    max_held_bytes: int = 192 * 1024 * 1024

    @property
    def addresses(self) -> dict[str, str]:
        """The address of each protocol that has one."""
        named = {"milter": self.milter, "spamd": self.spamd, "http": self.http}
        return {protocol: address for protocol, address in named.items() if address}

    def check(self) -> None:
        """Refuse a value that the daemon could not use."""
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if value is not None and not least <= value < float("inf"):
                raise SettingsError(f"serve.{name} must be at least {least}, not {value}")
        if self.reject_score is not None and not SPAM_POINTS <= self.reject_score <= MAX_POINTS:
            raise SettingsError(
                f"serve.reject_score is in points, from {SPAM_POINTS} (all spam) to {MAX_POINTS};"
                f" {self.reject_score} is outside that"
            )
        if not re.fullmatch(r"0?[0-7]{3}", mode := self.socket_mode):
            raise SettingsError(f'serve.socket_mode is octal, like "0660"; not {mode!r}')
        if (names := self.user_names) not in ("address", "local-part"):
            raise SettingsError(f'serve.user_names is "address" or "local-part", not {names!r}')
        for address in self.addresses.values():
            parse_address(address)


# As the socket module takes it: the path of a Unix socket, or a host and a TCP port.
SocketAddress = str | tuple[str, int]


def parse_address(text: str) -> SocketAddress:
    """Read `unix:PATH`, `HOST:PORT`, or `PORT` for loopback. Postfix's `inet:` may come first."""
    if text.startswith(("unix:", "/")) and (path := text.removeprefix("unix:")):
        return os.path.expanduser(path)
    host, _, port = text.removeprefix("inet:").rpartition(":")
    if not (port.isdecimal() and len(port) <= 5 and int(port) < 65536):
        raise SettingsError(f"{text!r} is not an address: write unix:PATH or HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


def spell_address(address: SocketAddress) -> str:
    """Write an address as it would be typed."""
    if isinstance(address, str):
        return f"unix:{address}"
    host, port = address[:2]  # the system adds more for IPv6
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
