"""The [serve] table of the settings file."""

from typing import NamedTuple


class ServeSettings(NamedTuple):
    """Where the daemon listens, whom it trusts, and its limits."""

    milter: str | None = None
    spamd: str | None = None
    socket_mode: str = "0660"
    socket_group: str | None = None
    workers: int | None = None
    reject_score: float | None = None
    tell_over_tcp: bool = False
    personal_models: bool = False
    max_scan_bytes: int = 64 * 1024 * 1024
    max_message_bytes: int = 256 * 1024 * 1024
    max_connections: int = 1024
    spamd_timeout: float = 30.0
    milter_timeout: float = 3600.0
