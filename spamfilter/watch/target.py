"""One mailbox to watch, with every setting for it merged."""

import glob
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from getpass import getpass
from pathlib import Path
from typing import Any, NamedTuple

from spamfilter.errors import SettingsError
from spamfilter.settings import Settings
from spamfilter.settings.durations import parse_duration
from spamfilter.settings.watch import (
    PASSWORD_SOURCES,
    PASSWORD_VARIABLE,
    Account,
    MailboxSettings,
    WatchSettings,
    check_mailbox,
    resolve_location,
)
from spamfilter.system.terminal import printable

_FIELD = re.compile(r"\{(user|domain)\}")
_typed: dict[Account, str] = {}  # passwords that were asked for, since a later login cannot ask


class Target(NamedTuple):
    """`place` is an account, or a Maildir's real path, or a pattern of those. Times are seconds."""

    place: Account | str
    grace: float
    poll: float
    settings: MailboxSettings
    keep: int | None = None  # the most lessons of a first run, if not all that the store keeps
    fits_a_pattern: bool = False  # it is one of many users', so none of its links is followed

    @property
    def name(self) -> str:
        """What the log and the store call it."""
        return printable(str(self.place))

    @property
    def is_pattern(self) -> bool:
        """Whether it stands for many users' Maildirs."""
        return isinstance(self.place, str) and "{user}" in self.place


def find_targets(
    locations: Sequence[str], options: MailboxSettings, settings: WatchSettings
) -> list[Target]:
    """Return the mailboxes at `locations`, or else those in the settings. `options` win."""
    check_mailbox(options)
    listed = {resolve_location(mailbox.location): mailbox for mailbox in settings.mailboxes}
    if len(listed) < len(settings.mailboxes):
        raise SettingsError("[[watch.mailboxes]] lists the same mailbox twice")
    places = dict.fromkeys(map(resolve_location, locations)) or listed
    if not places:
        raise SettingsError("name a Maildir or an imaps:// URL, or list some in the settings")
    return [_merge(place, settings, listed.get(place, options), options) for place in places]


def find_maildirs(pattern: str, settings: Settings) -> dict[str, str]:
    """Return each path that fits, with its user's name as the daemon spells it."""
    pieces = _FIELD.split(pattern)
    texts, fields = pieces[::2], pieces[1::2]
    if len(set(fields)) < len(fields):
        raise SettingsError("a pattern can hold {user} and {domain} once each")
    shape = re.compile("([^/]+)".join(map(re.escape, texts)))
    found = {}
    for path in sorted(glob.glob("*".join(map(glob.escape, texts)))):
        if (match := shape.fullmatch(path)) and os.path.isdir(path):
            named = dict(zip(fields, match.groups(), strict=True))
            domain = f"@{named['domain']}" if "domain" in named else ""
            if user := settings.user_at(named["user"] + domain):
                found[path] = user
    return found


def ask_for_password(target: Target) -> None:
    """On a terminal, ask once for the password of an account that has no other source for it."""
    account, settings = target.place, target.settings
    sources = [getattr(settings, name) for name in PASSWORD_SOURCES]
    if any(sources) or PASSWORD_VARIABLE in os.environ or settings.oauth2:
        return
    if isinstance(account, Account) and account not in _typed and sys.stdin and sys.stdin.isatty():
        _typed[account] = getpass(f"Password for {account}: ")


def use_password(target: Target, secret: str) -> None:
    """Have this process log in to an account with a password that is stored nowhere yet."""
    if isinstance(target.place, Account):
        _typed[target.place] = secret


def read_secret(settings: MailboxSettings, account: Account | None = None) -> str:
    """Fetch the password or token. It is fetched for each login, because tokens expire."""
    if account in _typed:
        source, content = "the terminal", os.fsencode(_typed[account])
    elif settings.password_command:
        source, content = "the password command", _output(settings.password_command)
    elif settings.password_file:
        source = settings.password_file
        try:
            content = Path(source).expanduser().read_bytes()
        except OSError as error:
            raise SettingsError(f"cannot read {source}: {error.strerror}") from error
    else:
        variable = settings.password_env or PASSWORD_VARIABLE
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
        if given.keys() & PASSWORD_SOURCES:
            values |= dict.fromkeys(PASSWORD_SOURCES)
        values |= given
    del values["mailboxes"]
    grace, poll = parse_duration(values["grace"]), parse_duration(values["poll"])
    return Target(place, grace, poll, MailboxSettings(**values))
