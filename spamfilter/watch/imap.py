"""An IMAP account, over two connections.

One stays in the Inbox, since a server can take a second to open a large folder. The other visits
the rest, read-only.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from threading import Event

from imapclient import DELETED, exceptions

from spamfilter.mail.limits import MAX_BYTES
from spamfilter.settings.watch import Account, MailboxSettings
from spamfilter.watch.imap_connection import HANG_UPS, ImapConnection, Opened, plain_errors
from spamfilter.watch.mailbox import (
    JUNK_KEYWORDS,
    NOT_JUNK_KEYWORDS,
    Folder,
    Listing,
    MailboxError,
    Mark,
    RefusedError,
    decode_name,
)
from spamfilter.watch.target import read_secret

INBOX = "INBOX"
IDLE_SECONDS = 240  # servers allow 29 minutes, but routers forget a quiet connection far sooner
FETCH_MESSAGES = 500
FETCH_BYTES = 8 << 20
DAMAGED_SECONDS = 600  # a message that made the server hang up is left alone this long
MAX_DAMAGED = 20  # in one reading; each costs a login, and a failed disk would damage them all


class Imap:
    """A `Mailbox` on a server. A copy's name is `UIDVALIDITY/UID`."""

    def __init__(
        self,
        account: Account,
        settings: MailboxSettings,
        warn: Callable[[str], None],
        readonly: bool = False,
    ) -> None:
        self._account, self._settings, self._warn = account, settings, warn
        self._readonly = readonly
        self._listings: dict[str, tuple[Opened | None, Listing]] = {}
        self._damaged: dict[tuple[str, str], float] = {}  # when each copy is next worth a try
        self._missed_news = False
        secret = read_secret(settings)
        with ExitStack() as resources:
            self._inbox_connection = self._connect(secret)
            resources.callback(lambda: self._inbox_connection.close())  # whichever it is by then
            self._folder_connection = self._connect(secret)
            resources.callback(lambda: self._folder_connection.close())
            with plain_errors("open the Inbox"):
                self._inbox = self._inbox_connection.open(INBOX, readonly)
                # Other people's folders, and shared ones, are not the owner's to teach from.
                named = self._folder_connection.has_capability("NAMESPACE")
                spaces = self._folder_connection.namespace()[1:] if named else ()
            prefixes = [os.fsdecode(prefix) for space in spaces for prefix, _ in space or ()]
            self._foreign = tuple(filter(None, prefixes))
            self._resources = resources.pop_all()

    def folders(self) -> list[Folder]:
        with plain_errors("list the folders"):
            listed = self._folder_connection.list_folders()
        folders = [Folder(INBOX, INBOX)]
        for raw_flags, delimiter, raw_name in listed:
            flags = frozenset(flag.decode("ascii", "replace").lower() for flag in raw_flags)
            name = os.fsdecode(raw_name)
            if name.upper() == INBOX or name.startswith(self._foreign) or not name.isascii():
                continue
            if flags.isdisjoint((r"\noselect", r"\nonexistent")):
                parts = name.split(delimiter.decode()) if delimiter else [name]
                folders.append(Folder(name, "/".join(map(decode_name, parts)), flags))
        return folders

    def listing(self, folder: str, hurry: bool = False) -> Listing:
        last_opened, last = self._listings.get(folder, (None, {}))
        with plain_errors(f"list {decode_name(folder)}"):
            if folder == INBOX:
                self._inbox_connection.noop()
                self._inbox_connection.take_news()
                opened, listing = self._inbox, self._list_inbox(last if hurry else {})
            else:
                opened = self._folder_connection.open(folder, readonly=True)
                if opened == last_opened and opened.modseq:
                    return last
                listing = _list(self._folder_connection, opened) if opened.exists else {}
        self._listings[folder] = opened, (last if listing == last else listing)
        return self._listings[folder][1]

    def read(self, folder: str, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        with plain_errors(f"read {decode_name(folder)}"):
            opened = self._connection(folder).opened
            if not opened or opened.folder != folder:
                opened = self._connection(folder).open(folder, readonly=True)
            now = time.monotonic()
            self._damaged = {copy: due for copy, due in self._damaged.items() if due > now}
            uids = _uids([name for name in names if (folder, name) not in self._damaged], opened)
            # One damaged or newly expunged message fails a whole command.
            suspects: list[int] = []
            for start in range(0, len(uids), FETCH_MESSAGES):
                waiting = uids[start : start + FETCH_MESSAGES]
                try:
                    for batch in _batches(self._connection(folder), waiting):
                        yield from self._fetch(opened, batch)
                        waiting = waiting[len(batch) :]
                except HANG_UPS:
                    self._reconnect(opened)
                except exceptions.IMAPClientError:
                    pass
                suspects += waiting
            yield from self._fetch_singly(opened, suspects)

    def move(self, name: str, target: str) -> bool:
        connection, uids = self._inbox_connection, _uids([name], self._inbox)
        with plain_errors("move it"):
            if not connection.has_capability("MOVE") and not connection.has_capability("UIDPLUS"):
                raise RefusedError(
                    "the server has neither MOVE nor UIDPLUS, so a move could expunge other mail"
                )
            # Moving a message that has gone is no error in IMAP, so look first.
            connection.noop()
            if not connection.search(["UID", uids[0], "UNDELETED"]):
                return False
            if connection.has_capability("MOVE"):
                connection.move(uids, target)
            else:
                connection.copy(uids, target)
                self.finish_move(name)
        return True

    def finish_move(self, name: str) -> None:
        connection, uids = self._inbox_connection, _uids([name], self._inbox)
        with plain_errors("finish a move"):
            if uids and connection.has_capability("UIDPLUS"):
                connection.add_flags(uids, [DELETED], silent=True)
                connection.uid_expunge(uids)

    def wait(self, seconds: float, stop: Event) -> bool:
        seconds = min(seconds, IDLE_SECONDS)
        with plain_errors("wait for mail"):
            missed, self._missed_news = self._missed_news, False
            if self._inbox_connection.take_news() or missed:
                return True
            if not self._inbox_connection.has_capability("IDLE"):
                stop.wait(seconds)
                self._inbox_connection.noop()
            elif self._inbox_connection.listen(seconds, stop):
                return True
            self._folder_connection.noop()  # keeps it alive too
            return self._inbox_connection.take_news()

    def close(self) -> None:
        self._resources.close()

    def _list_inbox(self, known: Listing) -> Listing:
        """Add what has arrived to a listing, which is in order of UID."""
        if not known:
            return _list(self._inbox_connection, self._inbox)
        [newest] = _uids([next(reversed(known))], self._inbox)
        return known | _list(self._inbox_connection, self._inbox, since=newest)

    def _connection(self, folder: str) -> ImapConnection:
        return self._inbox_connection if folder == INBOX else self._folder_connection

    def _connect(self, secret: str) -> ImapConnection:
        connection = ImapConnection(self._account, self._settings.ca_file)
        try:
            connection.log_in(self._account.user, secret, bool(self._settings.oauth2))
        except BaseException:
            connection.close()
            raise
        return connection

    def _reconnect(self, opened: Opened) -> None:
        """Replace the connection that had this folder open. Any failure ends the session."""
        is_inbox = opened.folder == INBOX
        self._connection(opened.folder).close()
        try:
            connection = self._connect(read_secret(self._settings))
            if is_inbox:
                self._inbox_connection, self._missed_news = connection, True
            else:
                self._folder_connection = connection
            with plain_errors(f"open {decode_name(opened.folder)} again"):
                reopened = connection.open(opened.folder, self._readonly or not is_inbox)
        except RefusedError as error:
            raise MailboxError(str(error)) from error
        if reopened.validity != opened.validity:
            raise MailboxError(f"{decode_name(opened.folder)} has been numbered afresh")

    def _fetch(self, opened: Opened, uids: list[int]) -> Iterator[tuple[str, bytes]]:
        replies = self._connection(opened.folder).fetch(uids, [f"BODY.PEEK[]<0.{MAX_BYTES}>"])
        for uid, reply in replies.items():
            raw = reply.get(b"BODY[]<0>") or reply.get(b"BODY[]")
            if raw and isinstance(raw, bytes):
                yield f"{opened.validity}/{uid}", raw

    def _fetch_singly(self, opened: Opened, uids: list[int]) -> Iterator[tuple[str, bytes]]:
        """Find the damaged ones. The newest go first, so that old damage never hides new mail."""
        folder, damaged = decode_name(opened.folder), 0
        for uid in reversed(uids):
            if damaged == MAX_DAMAGED:
                raise RefusedError(f"cannot read the rest of {folder}: too much of it is damaged")
            try:
                yield from self._fetch(opened, [uid])
            except HANG_UPS:
                self._reconnect(opened)
                self._warn(f"cannot read UID {uid} in {folder}: the server hangs up on it")
                due = time.monotonic() + DAMAGED_SECONDS
                self._damaged[opened.folder, f"{opened.validity}/{uid}"] = due
                damaged += 1
            except exceptions.IMAPClientError as error:
                self._warn(f"cannot read UID {uid} in {folder}: {error}")


def _list(connection: ImapConnection, opened: Opened, since: int = 0) -> Listing:
    """List the open folder. Searches are many times quicker than fetching every flag."""
    uids = sorted(connection.find("UNDELETED", since))
    marks: dict[int, Mark] = dict.fromkeys(connection.find("UNSEEN", since), "unread")
    not_junk = [word for word in connection.keywords if word.lower() in NOT_JUNK_KEYWORDS]
    for word in connection.keywords:
        if word.lower() in JUNK_KEYWORDS:
            criteria = " UNKEYWORD ".join([f"KEYWORD {word}", *not_junk])
            marks |= dict.fromkeys(connection.find(criteria, since), "junk")
    prefix = f"{opened.validity}/"
    return {f"{prefix}{uid}": marks.get(uid, "read") for uid in uids}


def _uids(names: Sequence[str], opened: Opened) -> list[int]:
    """Return the UIDs that still mean the same messages."""
    parts = (name.partition("/") for name in names)
    return sorted(int(uid) for validity, _, uid in parts if int(validity) == opened.validity)


def _batches(connection: ImapConnection, uids: list[int]) -> Iterator[list[int]]:
    """Group messages so that no reply fills the memory."""
    sizes = connection.fetch(uids, ["RFC822.SIZE"]) if len(uids) > 1 else {}
    batch: list[int] = []
    total = 0
    for uid in uids:
        size = sizes.get(uid, {}).get(b"RFC822.SIZE", FETCH_BYTES)
        if batch and total + size > FETCH_BYTES:
            yield batch
            batch, total = [], 0
        batch.append(uid)
        total += size
    yield batch
