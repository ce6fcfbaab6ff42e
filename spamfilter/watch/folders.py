"""Which folder is which."""

import re
from enum import IntEnum
from typing import NamedTuple

from spamfilter.errors import SettingsError
from spamfilter.settings.watch import MailboxSettings
from spamfilter.sources.folder_names import ALL, ARCHIVE, JUNK, SENT, TRASH, UNSORTED, plain
from spamfilter.watch.mailbox import MailFolder


class FolderRole(IntEnum):
    """Folders are scanned in this order, so that mail seen in All Mail is seen in its folder."""

    ALL = 0  # a view of the other folders, which may also hold mail that is in none of them
    OTHER = 1
    SENT = 2
    TRASH = 3
    JUNK = 4
    UNSURE = 5
    ARCHIVE = 6  # mail is put here to be out of sight, which says less than a choice of folder
    GOOD = 7  # the owner's own folders
    INBOX = 8


class JunkFolderError(SettingsError):
    """There is no Junk folder, or more than one."""


class Layout(NamedTuple):
    """The folders to watch, by name and in the order of scanning."""

    roles: dict[str, FolderRole]
    paths: dict[str, str]
    inbox: str
    junk: str  # "" if there is none, which only a watcher that files nothing allows
    unsure: str | None
    summary: str


# A copy of a whole account in an archive brings these along.
_NEVER_HAM = JUNK | TRASH | SENT | UNSORTED
_SUSPECT = re.compile(r"spam|junk|phish|\bscams?\b|quarant|\btrash\b")  # such as "Old spam"
_VIEWS = frozenset({r"\flagged", r"\important"})
_PREFIX = re.compile(r"^(?:inbox|\[gmail\]|\[google mail\])[/.]")
_NONE = MailFolder("", "")


def lay_out(
    folders: list[MailFolder],
    chosen: MailboxSettings,
    last_junk: str | None = None,
    last_unsure: str | None = None,
) -> Layout:
    """Give each folder its role. Raise SettingsError rather than guess at Junk."""
    inbox = next((folder for folder in folders if folder.path == "INBOX"), None)
    if inbox is None:
        raise SettingsError("there is no Inbox")
    rest = [folder for folder in folders if folder != inbox]
    junk, junk_reason = _find_junk(rest, chosen, last_junk)
    trash, trash_reason = _find(rest, chosen.trash, "trash", TRASH)
    if junk in trash:  # deleting good mail would teach spam
        raise SettingsError(f"{_list([junk])} cannot be both Junk and Trash")
    rest = [folder for folder in rest if folder != junk]
    unsure = _find_unsure([each for each in rest if each not in trash], chosen.unsure, last_unsure)
    ignored = [each for name in chosen.ignore_folders or () for each in _named(rest, name, None)]
    named = [
        each for name in chosen.ham_folders or () for each in _named(rest, name, "ham_folders")
    ]
    aside = [junk, *unsure, *(each for each in rest if each.flags & {r"\junk", r"\drafts"})]
    archives = [each for each in rest if r"\archive" in each.flags or _short(each) in ARCHIVE]

    roles = {inbox: FolderRole.INBOX} | ({junk: FolderRole.JUNK} if junk.name else {})
    for folder in rest:
        if folder in unsure:
            roles[folder] = FolderRole.UNSURE
        elif _within(folder, ignored) or folder.flags & _VIEWS:
            continue
        elif _within(folder, trash):
            roles[folder] = FolderRole.TRASH
        elif r"\all" in folder.flags or _short(folder) in ALL:
            roles[folder] = FolderRole.ALL
        elif folder in named:
            roles[folder] = FolderRole.GOOD
        elif r"\sent" in folder.flags or _short(folder) in SENT:
            roles[folder] = FolderRole.SENT
        elif _within(folder, aside) or not _may_hold_ham(folder, named):
            roles[folder] = FolderRole.OTHER
        else:
            roles[folder] = FolderRole.ARCHIVE if _within(folder, archives) else FolderRole.GOOD

    ordered = sorted(roles, key=lambda folder: (roles[folder], folder.path))
    return Layout(
        {folder.name: roles[folder] for folder in ordered},
        {folder.name: folder.path for folder in ordered},
        inbox.name,
        junk.name,
        unsure[0].name if unsure else None,
        (f"Junk is {_list([junk])} ({junk_reason}); " if junk.name else "there is no Junk; ")
        + (f"Trash is {_list(trash)} ({trash_reason})" if trash else "there is no Trash")
        + (f"; unsure mail goes to {_list(unsure)}" if chosen.unsure else ""),
    )


def find_folder(folders: list[MailFolder], name: str) -> MailFolder:
    """Return the one folder that a name means."""
    found = _named(folders, name, "the folder")
    if len(found) > 1:
        raise SettingsError(f"{name!r} could be any of {_list(found)}")
    return found[0]


def _find_junk(
    folders: list[MailFolder], chosen: MailboxSettings, last: str | None
) -> tuple[MailFolder, str]:
    found, reason = _find(folders, chosen.junk, "junk", JUNK)
    if len(found) == 1:
        return found[0], reason
    for folder in found:
        if folder.name == last:  # a client has since made a second one
            return folder, "as before"
    fix = "with --junk or the junk setting; nothing was moved"
    if found:
        raise JunkFolderError(f"Junk could be any of {_list(found)}: name one {fix}")
    if chosen.learn_only:  # a server makes it only when the first spam comes
        return _NONE, ""
    raise JunkFolderError(f"there is no Junk folder: create one, or name yours {fix}")


def _find_unsure(
    folders: list[MailFolder], setting: str | None, last: str | None
) -> list[MailFolder]:
    """A folder that is no longer named keeps its role, or its mail would pass for good."""
    if setting:
        return _named(folders, setting, "unsure")[:1]
    return [folder for folder in folders if folder.name == last]


def _find(
    folders: list[MailFolder], setting: str | None, use: str, names: frozenset[str]
) -> tuple[list[MailFolder], str]:
    if setting:
        return _named(folders, setting, use), "by setting"
    if flagged := [folder for folder in folders if f"\\{use}" in folder.flags]:
        return flagged, "by its special-use flag"
    return [folder for folder in folders if _short(folder) in names], "by its name"


def _named(folders: list[MailFolder], name: str, setting: str | None) -> list[MailFolder]:
    """Find the folders that a name means. If it comes from a `setting`, there must be one."""
    found = [folder for folder in folders if name in (folder.name, folder.path)] or [
        folder
        for folder in folders
        if plain(name).lstrip(".")
        in (plain(folder.path), _short(folder), plain(folder.name).lstrip("."))
    ]
    if setting and not found:
        choices = _list(folders) or "none"
        kind = JunkFolderError if setting == "junk" else SettingsError
        raise kind(f"{setting} cannot be {name!r}; the folders to choose from: {choices}")
    return found


def _short(folder: MailFolder) -> str:
    return _PREFIX.sub("", plain(folder.path))


def _within(folder: MailFolder, parents: list[MailFolder]) -> bool:
    return any(f"{folder.path}/".startswith(f"{parent.path}/") for parent in parents)


def _may_hold_ham(folder: MailFolder, named: list[MailFolder]) -> bool:
    """Go by the path, below any folder that the owner has named as good."""
    vouched = max((len(each.path) for each in named if _within(folder, [each])), default=0)
    path = plain(folder.path[vouched:])
    is_plain = _NEVER_HAM.isdisjoint(path.split("/")) and not _SUSPECT.search(path)
    return is_plain and r"\trash" not in folder.flags


def _list(folders: list[MailFolder]) -> str:
    return ", ".join(f'"{folder.path}"' for folder in folders)
