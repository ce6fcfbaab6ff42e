"""What the watcher needs of a mailbox, whether it is on disk or on a server."""

from collections.abc import Iterator, Sequence
from threading import Event
from typing import Literal, NamedTuple, Protocol

from imapclient import imap_utf7

from spamfilter.errors import SpamFilterError

Mark = Literal["unread", "read", "junk"]
# How much of a message to read, at least. An outline may lack the middle of a large message.
Extent = Literal["whole", "outline", "headers"]

# Each copy's name and mark, without those flagged as deleted. A name lasts while the copy stays in
# its folder. Any part before a "/" changes when the whole folder is numbered afresh.
Listing = dict[str, Mark]

# Keywords, in lower case. A message that has both kinds has neither (RFC 9051, 2.3.2).
JUNK_KEYWORDS = frozenset({"$junk", "junk"})
NOT_JUNK_KEYWORDS = frozenset({"$notjunk", "notjunk", "nonjunk"})


class MailboxError(SpamFilterError):
    """The mailbox is out of reach, perhaps only for now."""

    code = "mailbox-unavailable"


class RefusedError(MailboxError):
    """One folder or message cannot be read or moved. The rest of the mailbox is in reach."""


class BusyError(RefusedError):
    """The server is holding back. The same request may well succeed later."""


class Summary(NamedTuple):
    """What can be known of a copy without downloading it."""

    tag: bytes | None  # the same for all of a message's copies; None where reading costs little
    size: int
    arrived_at: int
    is_delivery: bool = False  # it lies where only new mail is put, whatever its date


class Folder(NamedTuple):
    """`name` is what the mailbox calls it, and `path` what a person would: `Archive/2024`."""

    name: str
    path: str
    flags: frozenset[str] = frozenset()  # in lower case, such as `\junk`


class Mailbox(Protocol):
    """Only `move` and `finish_move` change anything."""

    large_bytes: float  # a message above this size is too costly to read whole without need

    def folders(self) -> list[Folder]:
        """Return the owner's folders. The Inbox has the path `INBOX`."""

    def listing(self, folder: str, hurry: bool = False) -> Listing:
        """Return what a folder holds: the same object as last time if nothing has changed.

        In a `hurry`, it need only be right about what has arrived.
        """

    def summaries(self, folder: str, names: Sequence[str]) -> Iterator[tuple[str, Summary]]:
        """Yield each name with its summary. Skip what cannot be read."""

    def read(
        self, folder: str, names: Sequence[str], extent: Extent = "whole"
    ) -> Iterator[tuple[str, bytes]]:
        """Yield each name with up to MAX_BYTES of its message. Skip what cannot be read."""

    def address(self, folder: str, name: str) -> str:
        """Name a copy as `explain` and the other commands take it."""

    def move(self, name: str, target: str) -> str | None:
        """Move a copy out of the Inbox. Return its new address, or None if it had gone."""

    def finish_move(self, name: str) -> None:
        """Remove what an interrupted `move` left behind. The copy is known to have arrived."""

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
