"""One mailbox to watch, with every setting for it merged and checked."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from spamfilter.durations import parse_duration
from spamfilter.errors import SettingsError
from spamfilter.watch.settings import MailboxSettings, WatchSettings

DEFAULT_VARIABLE = "SPAMFILTER_IMAP_PASSWORD"
_SOURCES = ("password_command", "password_file", "password_env")
_URL_FORM = "imaps://USER@HOST or imaps://USER@HOST:PORT"


class Account(NamedTuple):
    """An IMAP login."""

    user: str
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == 993 else f":{self.port}"
        return f"imaps://{quote(self.user, safe='@')}@{host}{port}"


@dataclass(frozen=True)
class Target:
    """`place` is an account, or a Maildir's real path. The rest is as in the settings."""

    place: Account | str
    grace: float
    poll: float
    user: str | None = None
    junk: str | None = None
    trash: str | None = None
    ham_folders: tuple[str, ...] = ()
    ignore_folders: tuple[str, ...] = ()
    password_command: str | None = None
    password_file: str | None = None
    password_env: str | None = None
    oauth2: bool = False
    ca_file: str | None = None


def find_targets(
    locations: Sequence[str], options: MailboxSettings, settings: WatchSettings
) -> list[Target]:
    """Return the mailboxes at `locations`, or else those in the settings. `options` win."""
    listed = {_place(mailbox.location): mailbox for mailbox in settings.mailboxes}
    if len(listed) < len(settings.mailboxes):
        raise SettingsError("[[watch.mailboxes]] lists the same mailbox twice")
    places = dict.fromkeys(map(_place, locations)) or listed
    if not places:
        raise SettingsError("name a Maildir or an imaps:// URL, or list some in the settings")
    return [_merge(place, settings, listed.get(place, options), options) for place in places]


def read_secret(target: Target) -> str:
    """Fetch the password or token. It is fetched for each login, because tokens expire."""
    if target.password_command:
        source, content = "the password command", _output(target.password_command)
    elif target.password_file:
        source = target.password_file
        try:
            content = Path(source).expanduser().read_bytes()
        except OSError as error:
            raise SettingsError(f"cannot read {source}: {error.strerror}") from error
    else:
        variable = target.password_env or DEFAULT_VARIABLE
        if variable not in os.environ:
            raise SettingsError(
                f"no password: set {variable}, or use --password-command or --password-file"
            )
        source, content = variable, os.fsencode(os.environ[variable])
    try:
        lines = content.decode("utf-8-sig").strip("\r\n").split("\n")
    except UnicodeDecodeError:
        raise SettingsError(f"the password from {source} is not UTF-8") from None
    if not lines[0]:
        raise SettingsError(f"the password from {source} is empty")
    return lines[0].removesuffix("\r")


def _output(command: str) -> bytes:
    # The command stays out of messages: it may well be `echo` and the password.
    try:
        done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, timeout=120)
    except subprocess.TimeoutExpired:
        raise SettingsError("the password command did not finish in two minutes") from None
    if done.returncode:
        raise SettingsError(f"the password command exited with {done.returncode}")
    return done.stdout


def _merge(place: Account | str, *layers: WatchSettings | MailboxSettings) -> Target:
    values: dict[str, Any] = {}
    for layer in layers:
        given = {key: value for key, value in layer._asdict().items() if value is not None}
        sources = [key for key in _SOURCES if key in given]
        if len(sources) > 1:
            raise SettingsError(f"give only one of {' and '.join(sources)}")
        if sources:
            values |= dict.fromkeys(_SOURCES)
        values |= given
    del values["mailboxes"], values["location"]
    values |= {key: parse_duration(values[key]) for key in ("grace", "poll")}
    if not values["poll"]:
        raise SettingsError("poll must be longer than zero")
    return Target(place, **values)


def _place(location: str) -> Account | str:
    if not location:
        raise SettingsError("a mailbox needs a location: a Maildir or an imaps:// URL")
    if "://" not in location:
        return os.path.realpath(os.path.expanduser(location))
    # No message repeats the URL, in case it holds a password.
    try:
        url = urlsplit(location)
        port = url.port or 993
        (url.hostname or "").encode("idna")  # as connecting will
    except ValueError:
        raise SettingsError(f"write the URL as {_URL_FORM}") from None
    if url.password is not None:
        raise SettingsError(
            "a password in the URL can be seen by other users: "
            f"use --password-command, --password-file or {DEFAULT_VARIABLE}"
        )
    if url.scheme != "imaps":
        raise SettingsError(f"only IMAP over TLS is supported: write the URL as {_URL_FORM}")
    folder = url.path.strip("/").upper()
    if not url.username or not url.hostname or folder not in ("", "INBOX") or url.query:
        raise SettingsError(f"write the URL as {_URL_FORM}")
    return Account(unquote(url.username), url.hostname, port)
