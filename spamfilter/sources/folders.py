"""Which files in a folder hold its mail, on disk and in an archive alike."""

import os
import re
from collections.abc import Callable, Iterator

from spamfilter.sources.items import Objection, Unreadable, reason_for

Entries = dict[str, bool]  # each name in a folder, and whether it is a folder too
ListFolder = Callable[[str], Entries]

# A Maildir name ends in ":2," and its flags; ";" or "!" stands in where a colon is not allowed.
_FLAGGED_DELETED = r"[:;!]2,[A-Za-z]*T[A-Za-z]*$"
# What mail programs and file managers keep beside the mail.
_SKIPPED_STARTS = (
    ".",
    *("dovecot.index", "dovecot.list.index", "dovecot.map.index", "dovecot.mailbox.log"),
    "dovecot-uidvalidity",
)
_SKIPPED_ENDS = (
    *(".msf", ".mozmsgs"),  # Thunderbird
    *(".emlxpart", ".plist"),  # Apple Mail
    *(".cmeta", ".ev-summary", ".ev-summary-meta", ".ibex.index", ".ibex.index.data"),  # Evolution
)
_SKIPPED_NAMES = {
    *("msgFilterRules.dat", "popstate.dat", "filterlog.html", "junklog.html"),
    *("table_of_contents", "Envelope Index", "Envelope Index-shm", "Envelope Index-wal"),
    *("dovecot-uidlist", "dovecot-keywords", "dovecot-acl", "dovecot-acl-list"),
    *("maildirfolder", "maildirsize", "__MACOSX", "Thumbs.db", "desktop.ini"),
}
# Names that a person might also give a folder of mail, and the neighbour that gives them away.
_SKIPPED_BESIDE = {"Attachments": "Messages", "subscriptions": "dovecot-uidvalidity"}


def walk(
    root: str, list_folder: ListFolder, objection: Objection | None = None
) -> Iterator[str | Unreadable]:
    """Yield the files under `root`, but none from another Maildir, which may hold another class."""
    in_maildir = False
    stack = [(root, True)]
    while stack:
        path, is_folder = stack.pop()
        try:
            entries = list_folder(path) if is_folder else {}
        except OSError as error:
            yield Unreadable(path, reason_for(error))
            continue
        if is_folder and _is_maildir(entries):
            if path == root:
                in_maildir, objection = True, None
                stack = [(os.path.join(root, n), True) for n in ("new", "cur") if entries.get(n)]
        elif objection and path != root and (reason := objection(os.path.basename(path))):
            yield Unreadable(path, reason)
        elif is_folder:
            above = os.path.join(path, "")
            names = [name for name in _mail_names(entries) if not (in_maildir and entries[name])]
            stack += [(above + name, entries[name]) for name in reversed(names)]
        else:
            yield path


def on_disk(root: str) -> ListFolder:
    """Return a way to list the folders under `root` that follows links, but not in circles."""
    real_root = os.path.realpath(root)
    first_paths = {real_root: root}

    def list_folder(path: str) -> Entries:
        real = os.path.realpath(path)
        is_above = real != real_root and os.path.commonpath((real, real_root)) == real
        if is_above or first_paths.setdefault(real, path) != path:
            return {}
        with os.scandir(path) as entries:
            # `is_dir` needs no system call, but raises for a link that leads to itself.
            return {e.name: os.path.isdir(e) if e.is_symlink() else e.is_dir() for e in entries}

    return list_folder


def packed_folder(list_folder: ListFolder) -> str:
    """Return the folder that an archive was made of: the deepest that holds everything."""
    path = ""
    while not _is_maildir(entries := list_folder(path)):
        folders = [name for name, is_folder in entries.items() if is_folder]
        maildirs = [name for name in folders if _is_maildir(list_folder(os.path.join(path, name)))]
        names = {*_mail_names(entries), *maildirs} or set(folders)
        if len(names) != 1 or (only := names.pop()) not in folders:
            break
        path = os.path.join(path, only)
    return path


def why_empty(root: str, list_folder: ListFolder, archive: str = "") -> str:
    """Say why a folder gave no mail."""
    stack = [root]
    while stack:
        path = stack.pop()
        try:
            entries = list_folder(path)
        except OSError:
            continue
        if path != root and _is_maildir(entries) and next(walk(path, list_folder), None):
            example = f"{archive}:{path}" if archive else path
            return f"mail only in subfolders, which must be named one by one, such as {example}"
        stack += [os.path.join(path, n) for n in sorted(entries, reverse=True) if entries[n]]
    return f"no mail in this {'archive' if archive else 'folder'}"


def _is_maildir(entries: Entries) -> bool:
    # Copies often lack the empty folders, but "new" alone is too common a name to tell by.
    return bool(entries.get("cur") or (entries.get("new") and entries.get("tmp")))


def _mail_names(entries: Entries) -> list[str]:
    """Return a folder's names in order, less hidden files, indexes and deleted messages."""
    skipped = _SKIPPED_NAMES | {name for name, clue in _SKIPPED_BESIDE.items() if clue in entries}
    return sorted(
        name
        for name in entries
        if not (name in skipped or name.startswith(_SKIPPED_STARTS) or name.endswith(_SKIPPED_ENDS))
        and not ("T" in name and re.search(_FLAGGED_DELETED, name))
    )
