"""Add, change and remove one mailbox in the text of a settings file, and keep all the rest."""

import re
import tomllib
from collections.abc import Callable, Mapping
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Array

from spamfilter.errors import SettingsError

Values = Mapping[str, str | bool | None]  # None takes a key away

_BOM = "\ufeff"
_REMOVED = "removed by spamfilter setup"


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
