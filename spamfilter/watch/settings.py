"""The [watch] table of the settings file."""

from typing import NamedTuple


class MailboxSettings(NamedTuple):
    """One [[watch.mailboxes]] table. What it leaves out comes from [watch]."""

    location: str = ""
    user: str | None = None
    junk: str | None = None
    trash: str | None = None
    ham_folders: tuple[str, ...] | None = None
    ignore_folders: tuple[str, ...] | None = None
    grace: str | None = None
    poll: str | None = None
    password_command: str | None = None
    password_file: str | None = None
    password_env: str | None = None
    oauth2: bool | None = None
    ca_file: str | None = None


class WatchSettings(NamedTuple):
    """The mailboxes to watch, and what holds for all of them."""

    mailboxes: tuple[MailboxSettings, ...] = ()
    junk: str | None = None
    trash: str | None = None
    ham_folders: tuple[str, ...] = ()
    ignore_folders: tuple[str, ...] = ()
    grace: str = "7d"
    poll: str = "60s"
    password_command: str | None = None
    password_file: str | None = None
    password_env: str | None = None
    oauth2: bool = False
    ca_file: str | None = None
