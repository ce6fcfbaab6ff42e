"""Which entries of a folder may hold its mail, on disk and in an archive alike."""

import re
from collections.abc import Callable, Collection

# A Maildir name ends in ":2," and its flags; ";" or "!" stands in where a colon is not allowed.
_FLAGGED_DELETED = r"[:;!]2,[A-Za-z]*T[A-Za-z]*$"
_NOT_MAIL = (
    ".msf",  # Thunderbird's indexes, and its extracts for the desktop's search
    ".mozmsgs",
    ".emlxpart",  # Apple Mail
    ".plist",
    ".cmeta",  # Evolution
    ".ev-summary",
    ".ev-summary-meta",
    ".ibex.index",
    ".ibex.index.data",
)
_BOOKKEEPING = frozenset(
    {
        *("msgFilterRules.dat", "popstate.dat", "filterlog.html", "junklog.html"),
        *("table_of_contents", "Envelope Index", "Envelope Index-shm", "Envelope Index-wal"),
        *("dovecot-uidlist", "dovecot-keywords", "dovecot-acl", "dovecot-acl-list"),
        *("maildirfolder", "maildirsize", "__MACOSX", "Thumbs.db", "desktop.ini"),
    }
)
_PREFIXES = (
    ".",
    *("dovecot.index", "dovecot.list.index", "dovecot.map.index", "dovecot.mailbox.log"),
    "dovecot-uidvalidity",
)
# Names that a person might also give a folder of mail, and the neighbour that gives them away.
_BESIDE = {"Attachments": "Messages", "subscriptions": "dovecot-uidvalidity"}


def mail_names(names: Collection[str]) -> list[str]:
    """Return a folder's entries in order, less hidden files, indexes and deleted messages."""
    passed_over = _BOOKKEEPING | {name for name, clue in _BESIDE.items() if clue in names}
    return sorted(
        name
        for name in names
        if not (name.startswith(_PREFIXES) or name.endswith(_NOT_MAIL) or name in passed_over)
        and not ("T" in name and re.search(_FLAGGED_DELETED, name))
    )


def is_maildir(has_folder: Callable[[str], bool]) -> bool:
    """Say whether a folder is a Maildir, given a way to ask what is in it."""
    # Copies often lack the empty folders, but "new" alone is too common a name to tell by.
    return has_folder("cur") or (has_folder("new") and has_folder("tmp"))


def why_empty(maildir_with_mail: str | None) -> str:
    """Say why a folder gave no mail."""
    if maildir_with_mail is None:
        return "no mail in this folder"
    return f"mail only in subfolders, which must be named one by one, such as {maildir_with_mail}"
