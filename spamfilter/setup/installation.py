"""What setup leaves in one person's home: mailboxes in a settings file, and their passwords."""

import os
import re
import stat
import time
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Array

from spamfilter.errors import SettingsError
from spamfilter.filter import SpamFilter
from spamfilter.settings import Settings, xdg_folder
from spamfilter.settings.file import load_settings
from spamfilter.settings.watch import PASSWORD_SOURCES, Account, MailboxSettings
from spamfilter.setup.providers import account_at
from spamfilter.system.private_file import private_file
from spamfilter.watch.target import Target, find_targets

Place = Account | str  # or a Maildir's real path
Values = Mapping[str, str | bool | None]  # None takes a key away

_BOM = "\ufeff"
_REMOVED = "removed by spamfilter setup"


def place_of(address: str, places: Iterable[Place]) -> Account | None:
    """Return the account among these that has this mail address."""
    for place in places:
        if isinstance(place, Account) and (
            place.user.lower() == address.lower() or place == account_at(address, "icloud")
        ):
            return place
    return None


class Installation:
    """A settings file, which need not exist yet. `db` and `model` are the command's options."""

    def __init__(self, file: Path, db: str | None, model: str | None) -> None:
        self.file = file
        self._text = ""
        in_file = Settings()
        os.environ.pop("SPAMFILTER_DB", None)  # it is in `db`, and a service would not have it
        if file.exists():
            in_file = load_settings(file)
            self._text = file.read_bytes().decode()
        if db and "://" not in db:
            db = os.path.abspath(db)
        self._in_file = in_file.overridden(None, None, None)
        self.settings = in_file.overridden(db, model, None)
        watch = in_file.watch
        self.listed = find_targets([], MailboxSettings(), watch) if watch.mailboxes else []
        # Not beside the settings, which people publish with their other dot files.
        self._passwords = Path(xdg_folder("XDG_DATA_HOME", "~/.local/share"), "passwords")

    def watched(self, options: MailboxSettings) -> dict[Place, Target]:
        """Return the listed mailboxes, and those that `watch` was given by hand."""
        with SpamFilter(settings=self.settings) as spam_filter:
            checked = spam_filter.status().mailboxes
        users = {each.mailbox: each.user or None for each in checked}
        users |= {str(target.place): target.settings.user for target in self.listed}
        targets = (self.target(name, options._replace(user=user)) for name, user in users.items())
        return {target.place: target for target in targets}

    def target(self, place: Place, options: MailboxSettings) -> Target:
        """Return a mailbox as the watcher would see it, once these options were saved."""
        [target] = find_targets([str(place)], options, self.settings.watch)
        return target

    def open(self, target: Target) -> SpamFilter:
        """Return the filter that a mailbox teaches."""
        return SpamFilter(settings=self.settings, user=target.settings.user)

    def check(self) -> None:
        """Refuse now what could not be saved later."""
        with_mailbox(self._with_options(), None, {"location": "."})

    def save(self, place: Place, options: MailboxSettings, password: str | None) -> Path | None:
        """List a mailbox, or update it. Return where the password is kept, if one is given."""
        index, stored = self._index(place), self._password_file(place)
        values = {key: value for key, value in options._asdict().items() if value}
        if index is None:
            self._enrol(self.target(place, options))
            values = {"location": str(place)} | values
        if password is not None:
            self._passwords.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._passwords.mkdir(mode=0o700, exist_ok=True)
            with private_file(str(stored)) as file:
                file.write(f"{password}\n".encode())
            values |= dict.fromkeys(PASSWORD_SOURCES) | {"password_file": str(stored)}
        elif options.password_command:
            values = dict.fromkeys(PASSWORD_SOURCES) | values
        self._write(with_mailbox(self._with_options(), index, values))
        if options.password_command:
            stored.unlink(missing_ok=True)
        return None if password is None else stored

    def remove(self, target: Target) -> None:
        """Expect no more checks of a mailbox, and take away its settings and stored password."""
        with self.open(target) as spam_filter:
            spam_filter.mailbox_memory(target.name).forget_checks()
        index = self._index(target.place)
        if index is None:
            return
        text = without_mailbox(self._text, index)
        if text or self.file.is_symlink():
            self._write(text)
        else:
            self.file.unlink()
        self._password_file(target.place).unlink(missing_ok=True)
        del self.listed[index]

    def _enrol(self, target: Target) -> None:
        """Count the login as a new mailbox's first check, so that `doctor` misses the next one."""
        with self.open(target) as spam_filter:
            stored = spam_filter.mailbox_memory(target.name)
            with stored.claim():  # which creates the store
                stored.note_check(None, None, int(time.time()))

    def _with_options(self) -> str:
        """Return the text with `db` and `model` in it, as the watcher gets no options."""
        written = tomllib.loads(self._text.removeprefix(_BOM))
        values = {}
        for key in ("db", "model"):
            if (value := getattr(self.settings, key)) != getattr(self._in_file, key):
                if key in written or self.listed:
                    cause = f"--{key} differs from what {self.file} gives the watcher"
                    raise SettingsError(cause, f"set `{key}` there, or name another with --config")
                values[key] = value
        return with_settings(self._text, values)

    def _write(self, text: str) -> None:
        if text == self._text:
            return
        mode = stat.S_IMODE(self.file.stat().st_mode) if self.file.exists() else None
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with private_file(str(self.file)) as file:
            file.write(text.encode())
        has_new_url = self.settings.db != self._in_file.db and "://" in (self.settings.db or "")
        if mode is not None and not has_new_url:  # which may hold a password
            self.file.chmod(mode)

    def _index(self, place: Place) -> int | None:
        return next((n for n, target in enumerate(self.listed) if target.place == place), None)

    def _password_file(self, place: Place) -> Path:
        name = f"{place.user}@{place.host}:{place.port}" if isinstance(place, Account) else "-"
        return self._passwords / quote(name, safe="@:")


# Edits to the file's text, which keep all the rest of it.


def with_settings(text: str, values: Mapping[str, str]) -> str:
    """Return the text with these new top-level settings, which must stand above any table."""
    return _edited(text, lambda toml: tomlkit.dumps(values) + toml)


def with_mailbox(text: str, index: int | None, values: Values) -> str:
    """Return the text with these values in the mailbox at `index`, or else in a new one."""

    def edit(toml: str) -> str:
        document = tomlkit.parse(toml)
        mailboxes = document.get("watch", {}).get("mailboxes")
        given = {key: value for key, value in values.items() if value is not None}
        if index is not None:
            mailbox = mailboxes[index]
            for key in values.keys() - given.keys():
                mailbox.pop(key, None)
            mailbox.update({key: new for key, new in given.items() if mailbox.get(key) != new})
        elif isinstance(mailboxes, Array):
            mailboxes.append(given)
        else:  # a table may always follow the others, wherever the first mailboxes stand
            gap = "" if not toml else "\n" if toml.endswith("\n") else "\n\n"
            return f"{toml}{gap}[[watch.mailboxes]]\n{tomlkit.dumps(given)}"
        return tomlkit.dumps(document)

    return _edited(text, edit)


def without_mailbox(text: str, index: int) -> str:
    """Return the text less the mailbox at `index`."""

    def edit(toml: str) -> str:
        document: Any = tomlkit.parse(toml)
        mailboxes = document["watch"]["mailboxes"]
        if not isinstance(mailboxes, AoT):
            del mailboxes[index]
            return tomlkit.dumps(document)
        # tomlkit would drop the comments below the table too, which are about what follows.
        mailbox = mailboxes[index]
        for key in mailbox.keys() - {"location"}:
            del mailbox[key]
        mailbox["location"] = _REMOVED
        table = rf"(?m)(?:^\r?\n)?^[ \t]*\[\[.*\n((?:[ \t]*(?:#.*|\r)?\n)*).*{_REMOVED}.*\n?"
        return re.sub(table, r"\1", tomlkit.dumps(document))

    return _edited(text, edit)


def _edited(text: str, edit: Callable[[str], str]) -> str:
    """Apply an edit within the file's own byte order mark and line ends."""
    bom = _BOM if text.startswith(_BOM) else ""
    toml = text.removeprefix(_BOM)
    is_crlf = 0 < toml.count("\r\n") == toml.count("\n")
    try:
        edited = edit(toml.replace("\r\n", "\n") if is_crlf else toml)
        tomllib.loads(edited)
    except (TOMLKitError, tomllib.TOMLDecodeError):
        fix = "write its `watch` as a [watch] table"
        raise SettingsError("the settings file cannot be edited as it is written", fix) from None
    return bom + (edited.replace("\n", "\r\n") if is_crlf else edited)
