"""The [watch] table of the settings file, and the mailboxes' locations in it."""

import os
from typing import NamedTuple

from spamfilter.errors import SettingsError
from spamfilter.settings.durations import parse_duration, parse_interval

PASSWORD_SOURCES = ("password_command", "password_file", "password_env")
PASSWORD_VARIABLE = "SPAMFILTER_IMAP_PASSWORD"
_URL_FORM = "imaps://USER@HOST[:PORT], or as imap://USER@HOST[:PORT] for STARTTLS"
_PORTS = {"imaps": 993, "imap": 143}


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
    unsure: str | None = None
    learn_only: bool | None = None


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
    unsure: str | None = None
    learn_only: bool | None = None


def check_mailbox(table: WatchSettings | MailboxSettings) -> None:
    """Refuse a value that no mailbox could use, whether from a table or from the options."""
    if table.grace is not None:
        parse_duration(table.grace, "grace")
    if table.poll is not None:
        parse_interval(table.poll, "poll")
    sources = [key for key in PASSWORD_SOURCES if getattr(table, key) is not None]
    if len(sources) > 1:
        raise SettingsError(f"give only one of {' and '.join(sources)}")


class Account(NamedTuple):
    """An IMAP login."""

    user: str
    host: str
    port: int
    scheme: str = "imaps"  # TLS from the start; with "imap", TLS by STARTTLS

    def __str__(self) -> str:
        from urllib.parse import quote

        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{quote(self.user, safe='@')}@{host}{port}"


def parse_location(location: str) -> Account | str:
    """Return the account that a URL names, or a Maildir's path or pattern as it is."""
    if not location:
        raise SettingsError("a mailbox needs a location: a Maildir or an imaps:// URL")
    if "://" not in location:
        return location

    from urllib.parse import unquote, urlsplit  # too slow for every command to load

    # No message repeats the URL, in case it holds a password.
    try:
        url = urlsplit(location)
        port = url.port
        (url.hostname or "").encode("idna")  # as connecting will
    except ValueError:
        raise SettingsError(f"write the URL as {_URL_FORM}") from None
    if url.password is not None:
        raise SettingsError(
            "a password in the URL can be seen by other users: "
            f"use --password-command, --password-file or {PASSWORD_VARIABLE}"
        )
    if url.scheme not in _PORTS:
        raise SettingsError(f"the scheme is not IMAP's: write the URL as {_URL_FORM}")
    folder = url.path.strip("/").upper()
    if not url.username or not url.hostname or folder not in ("", "INBOX") or url.query:
        raise SettingsError(f"write the URL as {_URL_FORM}")
    return Account(unquote(url.username), url.hostname, port or _PORTS[url.scheme], url.scheme)


def resolve_location(location: str) -> Account | str:
    """Return the account, or the real path, by which the store knows a mailbox."""
    place = parse_location(location)
    return place if isinstance(place, Account) else os.path.realpath(os.path.expanduser(place))
