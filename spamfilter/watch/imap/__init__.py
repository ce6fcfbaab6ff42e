"""An IMAP account, over two connections.

One stays in the Inbox, since a server can take a second to open a large folder. The other visits
the rest, read-only.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from threading import Event
from urllib.parse import quote, unquote

from spamfilter.mail.limits import MAX_BYTES
from spamfilter.settings.watch import Account, MailboxSettings
from spamfilter.watch.imap.connection import ImapConnection, Opened, Reply, plain_errors
from spamfilter.watch.imap.fetching import Fetcher, FetchRequest, sections
from spamfilter.watch.mailbox import (
    ANSWERED,
    FILED_KEYWORD,
    FLAGGED,
    KEYWORDS,
    READ,
    TAG_HEADERS,
    Copy,
    Extent,
    Listing,
    MailFolder,
    Marks,
    RefusedError,
    Summary,
    decode_name,
    plain_run,
    tag_of_headers,
    tag_of_id,
)
from spamfilter.watch.target import read_secret

INBOX = "INBOX"
IDLE_SECONDS = 240  # servers allow 29 minutes, but routers forget a quiet connection far sooner
FETCH_MESSAGES = 500
FETCH_BYTES = 8 << 20
LARGE_BYTES = 256 << 10
# An outline is both ends of a large message, since its text can come before or after attachments.
START_BYTES, END_BYTES = 96 << 10, 32 << 10

# A folder, and then a copy as the log names it, or as RFC 5092 does. UIDVALIDITY is optional.
_PATH = re.compile(
    r"(.*?)(?::(?:(\d+)/)?(\d+)|(?:;UIDVALIDITY=(\d+))?/?;UID=(\d+))?", re.IGNORECASE | re.DOTALL
)

_Found = tuple[list[int], dict[int, Marks]]  # a folder's UIDs, and the marks of those not just read


class Imap:
    """A `Mailbox` on a server. A copy's name is `UIDVALIDITY/UID`."""

    large_bytes: float = LARGE_BYTES

    def __init__(
        self,
        account: Account,
        settings: MailboxSettings,
        warn: Callable[[str], None],
        readonly: bool = False,
        stop: Event | None = None,
    ) -> None:
        self._account = account
        self._listings: dict[str, tuple[Opened, _Found | None, Listing]] = {}
        self._paths = {INBOX: INBOX}
        self._fetcher = Fetcher(warn, stop or Event())
        secret = read_secret(settings, account)
        with ExitStack() as resources:
            self._inbox_connection, self._folder_connection = (
                resources.enter_context(closing(ImapConnection(account, settings, secret)))
                for _ in range(2)
            )
            with plain_errors("open the Inbox"):
                self._inbox_connection.open(INBOX, readonly)
                # Other people's folders, and shared ones, are not the owner's to teach from.
                named = self._folder_connection.has_capability("NAMESPACE")
                spaces = self._folder_connection.namespace()[1:] if named else ()
            prefixes = [os.fsdecode(prefix) for space in spaces for prefix, _ in space or ()]
            self._foreign = tuple(filter(None, prefixes))
            self._resources = resources.pop_all()

    def folders(self) -> list[MailFolder]:
        with plain_errors("list the folders"):
            listed = self._folder_connection.list_folders()
        folders = [MailFolder(INBOX, INBOX)]
        for raw_flags, delimiter, raw_name in listed:
            flags = frozenset(flag.decode("ascii", "replace").lower() for flag in raw_flags)
            name = os.fsdecode(raw_name)
            if name.upper() == INBOX or name.startswith(self._foreign) or not name.isascii():
                continue
            if flags.isdisjoint((r"\noselect", r"\nonexistent")):
                parts = name.split(delimiter.decode()) if delimiter else [name]
                folders.append(MailFolder(name, "/".join(map(decode_name, parts)), flags))
        self._paths = {folder.name: folder.path for folder in folders}
        return folders

    def listing(self, folder: str, hurry: bool = False) -> Listing:
        return self._fetcher.patiently(lambda: self._listing(folder, hurry))

    def _listing(self, folder: str, hurry: bool) -> Listing:
        last_opened, last_found, last = self._listings.get(folder, (None, None, {}))
        since = 0
        with plain_errors(f"list {decode_name(folder)}"):
            if folder == INBOX:
                self._inbox_connection.noop()
                self._inbox_connection.take_news()
                opened = self._inbox_connection.opened
                if hurry and last:  # a listing is in order of UID, so what has arrived comes last
                    [since] = opened.uids([next(reversed(last))])
                found = _search(self._inbox_connection, since)
            else:
                opened = self._folder_connection.open(folder, readonly=True)
                if opened == last_opened and opened.modseq:
                    return last
                found = _search(self._folder_connection) if opened.exists else ([], {})
        # Naming every copy takes longer than the search, so that waits for a change.
        if (opened, found) != (last_opened, last_found):
            uids, marks = found
            listing = {opened.name(uid): marks.get(uid, READ) for uid in uids}
            listing = last | listing if since else listing
            last = last if listing == last else listing
        self._listings[folder] = opened, (None if since else found), last
        return last

    def summaries(self, folder: str, names: Sequence[str]) -> Iterator[tuple[str, Summary]]:
        with self._in(folder, "read") as connection:
            has_ids = connection.has_capability("X-GM-EXT-1")
            item = "X-GM-MSGID" if has_ids else f"BODY.PEEK[HEADER.FIELDS ({TAG_HEADERS})]"
            request = connection.opened.uids(names), f"RFC822.SIZE INTERNALDATE {item}"
            for uid, reply in self._fetcher.fetch(connection, [request]):
                yield connection.opened.name(uid), _summary(reply)

    def read(
        self, folder: str, names: Sequence[str], extent: Extent = "whole"
    ) -> Iterator[tuple[str, bytes]]:
        with self._in(folder, "read") as connection:
            requests = self._requests(connection, connection.opened.uids(names), extent)
            for uid, reply in self._fetcher.fetch(connection, requests):
                if raw := _joined(reply):
                    yield connection.opened.name(uid), raw

    def address(self, folder: str, name: str) -> str:
        # Nothing here means anything to a shell, which could cut it short to a whole folder.
        place = f"{self._account}/{quote(self._paths.get(folder, folder))}"
        return f"{place}:{name}" if name else place

    def copy_at(self, address: str) -> Copy | None:
        login, path, validity, uid = split_url(address)
        folder = next((name for name, known in self._paths.items() if known == path), None)
        if login != str(self._account) or not (folder and validity and uid):
            return None
        name = f"{validity}/{uid}"
        with self._in(folder, "read") as connection:
            return (folder, name) if connection.holds(name) else None

    def search(self, folder: str, header: str, text: str) -> Iterator[str]:
        with self._in(folder, "search") as connection:
            connection.noop()
            uids = connection.find(f'UNDELETED HEADER {header} "{plain_run(text)}"')
        return map(connection.opened.name, sorted(set(uids), reverse=True))

    def move(self, folder: str, name: str, target: str, is_filing: bool = False) -> str | None:
        connection = self._connection(folder)
        with plain_errors("move it"):
            if not connection.has_capability("MOVE") and not connection.has_capability("UIDPLUS"):
                raise RefusedError(
                    "the server has neither MOVE nor UIDPLUS, so a move could expunge other mail"
                )
            if folder != INBOX:
                connection.open(folder, readonly=False)
            if not connection.holds(name):  # moving what has gone is no error in IMAP
                return None
            [uid] = connection.opened.uids([name])
            connection.set_keyword(uid, FILED_KEYWORD, is_filing)
            new_name = connection.move_one(uid, target)
        return self.address(target, new_name or "")

    def finish_move(self, name: str) -> None:
        with plain_errors("finish a move"):
            if self._inbox_connection.has_capability("UIDPLUS"):
                for uid in self._inbox_connection.opened.uids([name]):
                    self._inbox_connection.expunge_one(uid)

    def wait(self, seconds: float, stop: Event) -> bool:
        seconds = min(seconds, IDLE_SECONDS)
        with plain_errors("wait for mail"):
            if self._inbox_connection.take_news():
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

    def _connection(self, folder: str) -> ImapConnection:
        return self._inbox_connection if folder == INBOX else self._folder_connection

    @contextmanager
    def _in(self, folder: str, action: str) -> Iterator[ImapConnection]:
        """Yield a connection that has a folder open, and put its errors in plain words."""
        connection = self._connection(folder)
        with plain_errors(f"{action} {decode_name(folder)}"):
            if connection.opened.folder != folder:
                connection.open(folder, readonly=True)
            yield connection

    def _requests(
        self, connection: ImapConnection, uids: list[int], extent: Extent
    ) -> Iterator[FetchRequest]:
        """Group messages so that no reply fills the memory."""
        whole = f"BODY.PEEK[]<0.{MAX_BYTES}>"
        for start in range(0, len(uids), FETCH_MESSAGES):
            some = uids[start : start + FETCH_MESSAGES]
            if extent == "headers" or (extent == "whole" and len(some) == 1):
                yield some, whole if extent == "whole" else "BODY.PEEK[HEADER]"
                continue
            replies = dict(self._fetcher.fetch(connection, [(some, "RFC822.SIZE")]))
            group: list[int] = []
            total = 0
            for uid in filter(replies.__contains__, some):
                size = replies[uid][b"RFC822.SIZE"]
                if extent == "outline" and size > self.large_bytes:
                    # A size can be an estimate, so the second range allows for more.
                    end = f"BODY.PEEK[]<{size - END_BYTES}.{2 * END_BYTES}>"
                    yield [uid], f"{end} BODY.PEEK[]<0.{START_BYTES}>"
                    continue
                if group and total + size > FETCH_BYTES:
                    yield group, whole
                    group, total = [], 0
                group.append(uid)
                total += size
            yield group, whole


def split_url(url: str) -> tuple[str, str, str | None, str | None]:
    """Return a URL's account and folder, and its UIDVALIDITY and UID if it has them."""
    scheme, _, rest = url.partition("://")
    login, _, path = rest.partition("/")
    parts = _PATH.fullmatch(path)
    assert parts  # anything can be a folder's name
    folder = unquote(parts[1]).strip("/") or INBOX
    return f"{scheme}://{login}", folder, parts[2] or parts[4], parts[3] or parts[5]


def _summary(reply: Reply) -> Summary:
    size, date = reply.get(b"RFC822.SIZE") or 0, reply.get(b"INTERNALDATE")
    arrived_at = int(date.timestamp()) if date else 0
    if number := reply.get(b"X-GM-MSGID"):
        return Summary(tag_of_id(number), size, arrived_at)
    tag = tag_of_headers(_joined(reply), size, arrived_at, size > LARGE_BYTES)
    return Summary(tag, size, arrived_at)


def _joined(reply: Reply) -> bytes:
    """Return the part of a message that a reply holds. Two ranges are joined at whole lines."""
    start, *ends = sections(reply) or [b""]
    if not ends:
        return start
    return start[: start.rfind(b"\n") + 1 or None] + ends[0].partition(b"\n")[2]


def _search(connection: ImapConnection, since: int = 0) -> _Found:
    """List the open folder. Searches are many times quicker than fetching every flag."""
    uids = sorted(connection.find("UNDELETED", since))
    marks = dict.fromkeys(connection.find("UNSEEN", since), 0)
    keywords = {f"KEYWORD {word}": KEYWORDS.get(word.lower()) for word in connection.keywords}
    for criteria, mark in ({"FLAGGED": FLAGGED, "ANSWERED": ANSWERED} | keywords).items():
        if mark:
            for uid in connection.find(criteria, since):
                marks[uid] = marks.get(uid, READ) | mark
    return uids, marks
