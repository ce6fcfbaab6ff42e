"""What the watcher needs of a mailbox, whether on disk or on a server, and how it knows a message.

A message has two names: a fingerprint of its content, and a tag that needs no download. Each is
IDENTITY_BYTES that all its deliveries share, and then what tells deliveries apart. A move keeps
both parts. A second delivery of the same spam has its own route, so it cannot be taken for the
first one coming back out of Junk. Stores hold these names, so their recipes cannot change.
"""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from threading import Event
from typing import Literal, NamedTuple, Protocol

from imapclient import imap_utf7

from spamfilter.errors import SettingsError, SpamFilterError
from spamfilter.mail.headers import Headers
from spamfilter.mail.identity import identity, identity_of
from spamfilter.mail.mime import parse

# A copy's marks, as bits. They are plain numbers because each pass tests them for every message.
Marks = int
READ, FLAGGED, ANSWERED, JUNK, NOT_JUNK = 1, 2, 4, 8, 16
FILED = 32  # a watcher has moved it, perhaps one that had another store

Copy = tuple[str, str]  # a folder, and a name within it
# How much of a message to read, at least. An outline may lack the middle of a large message.
Extent = Literal["whole", "outline", "headers"]

# Each copy's name and marks, without those flagged as deleted. A name lasts while the copy stays in
# its folder. Any part before a "/" changes when the whole folder is numbered afresh.
Listing = dict[str, Marks]

FILED_KEYWORD = "spamfilter-filed"
KEYWORDS = {  # in lower case
    "$junk": JUNK,
    "junk": JUNK,
    "$notjunk": NOT_JUNK,
    "notjunk": NOT_JUNK,
    "nonjunk": NOT_JUNK,
    FILED_KEYWORD: FILED,
}

IDENTITY_BYTES = 16
TAG_BYTES = 28  # a fingerprint has 24
TAG_HEADERS = "FROM TO DATE SUBJECT MESSAGE-ID RECEIVED DELIVERED-TO"


class MailboxError(SpamFilterError):
    """The mailbox is out of reach, perhaps only for now."""

    code = "mailbox-unavailable"


class LoginError(SettingsError):
    """The server has refused the password or the token."""


class RefusedError(MailboxError):
    """One folder or message cannot be read or moved. The rest of the mailbox is in reach."""


class BusyError(RefusedError):
    """The server is holding back. The same request may well succeed later."""


class WithheldError(BusyError):
    """The server refuses all of a folder, and has not said that it is busy."""


class Summary(NamedTuple):
    """What can be known of a copy without downloading it."""

    tag: bytes | None  # the same for all of a message's copies; None where reading costs little
    size: int
    arrived_at: int
    is_delivery: bool = False  # it lies where only new mail is put, whatever its date


class MailFolder(NamedTuple):
    """`name` is what the mailbox calls it, and `path` what a person would: `Archive/2024`."""

    name: str
    path: str
    flags: frozenset[str] = frozenset()  # in lower case, such as `\junk`


class Mailbox(Protocol):
    """Only `move` and `finish_move` change anything."""

    large_bytes: float  # a message above this size is too costly to read whole without need

    def folders(self) -> list[MailFolder]:
        """Return the owner's folders. The Inbox has the path `INBOX`."""

    def listing(self, folder: str, hurry: bool = False) -> Listing:
        """Return what a folder holds: the same object as last time if nothing has changed.

        In a `hurry`, it need only be right about what has arrived.
        """

    def summaries(self, folder: str, names: Sequence[str]) -> Iterator[tuple[str, Summary]]:
        """Yield each of some hundreds of names with its summary. Skip what cannot be read."""

    def read(
        self, folder: str, names: Sequence[str], extent: Extent = "whole"
    ) -> Iterator[tuple[str, bytes]]:
        """Yield each name with up to MAX_BYTES of its message. Skip what cannot be read."""

    def address(self, folder: str, name: str) -> str:
        """Name a copy as `explain` and the other commands take it."""

    def copy_at(self, address: str) -> Copy | None:
        """Return the copy that an address names, if it is still there."""

    def search(self, folder: str, header: str, text: str) -> Iterator[str]:
        """Yield, newest first, the copies whose header holds `plain_run(text)`."""

    def move(self, folder: str, name: str, target: str, is_filing: bool = False) -> str | None:
        """Move a copy, and return its new address, or None if it had gone.

        If this `is_filing`, the copy is marked as FILED, where the mailbox allows that.
        """

    def finish_move(self, name: str) -> None:
        """Remove what an interrupted filing left in the Inbox. Its copy has arrived."""

    def wait(self, seconds: float, stop: Event) -> bool:
        """Return true as soon as something may have changed, or false when the time is up."""

    def close(self) -> None:
        """Let go of the mailbox."""


def decode_name(name: str) -> str:
    """Decode a folder's name if it is in modified UTF-7. `R&D` and `Entwürfe` are not."""
    try:
        decoded: str = imap_utf7.decode(name.encode("ascii"))
        return decoded if imap_utf7.encode(decoded) == name.encode() else name
    except UnicodeError:
        return name


def plain_run(text: str) -> str:
    """Return the longest part of a header's text that needs neither quoting nor a charset."""
    runs: list[str] = re.findall(r"[\w.@+=$-]*", text, re.ASCII)
    return max(runs, key=len)[:200]


def fingerprint(raw: bytes) -> bytes:
    """Return a message's identity, followed by a hash of the route it came by."""
    root = parse(raw)
    return identity_of(root) + sha256(_route(root.headers)).digest()[:8]


def tag_of_headers(head: bytes, size: int, arrived_at: int, is_large: bool) -> bytes:
    """Return the tag of a copy, given its TAG_HEADERS."""
    route = _route(parse(head).headers)
    # A client that moves mail by uploading it can add a header and change the date. A small
    # message is then still known by its fingerprint, but a large one has only its route.
    measures = b"%d %d" % (0 if route and is_large else size, 0 if route else arrived_at)
    shared = identity(head if b"message-id" in head.lower() else b"%s\n%d" % (head, size))
    return (shared + sha256(route + measures).digest())[:TAG_BYTES]


def tag_of_id(number: object) -> bytes:
    """Return the tag of a message that the server itself numbers, whatever its labels."""
    return sha256(repr(number).encode()).digest()[:TAG_BYTES]


def is_tag(message: bytes) -> bool:
    """Whether a message's key is its tag."""
    return len(message) == TAG_BYTES


def _route(headers: Headers) -> bytes:
    """Join the Received and Delivered-To values, in their order and without white space."""
    values = {name: iter(headers.get(name, ())) for name in ("received", "delivered-to")}
    hops = "".join(next(values[name]) for name in headers.names if name in values)
    return b"".join(hops.encode("latin-1").split())
