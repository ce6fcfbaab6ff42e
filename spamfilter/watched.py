"""What `watch` remembers of a mailbox. The store keeps it, and the watcher gives it meaning."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

Copy = tuple[str, str]  # a folder, and a name within it


class Record(NamedTuple):
    """What has happened to a message: the rest of its row in `watched_messages`."""

    in_junk: bool = False  # the side that it belongs on
    copies: int = 0  # the most copies that it has had on that side
    strays: int = 0  # copies on the other side that are no sign of a move
    fresh: bool = False  # it is new, and every folder has yet to be scanned for it
    filing: str | None = None  # the Inbox copy that the watcher is about to move
    moved: bool = False  # the owner has moved it, so nothing more is inferred
    inferred: str | None = None  # the label last inferred, even if it was then passed over
    doubled_at: int | None = None  # when a copy was first seen on the other side
    read_at: int | None = None  # when its grace period began: on being read, or delivered to Junk
    gone_at: int | None = None  # when its last copy went
    alias: bytes | None = None  # its fingerprint if it is known by its tag, and the reverse
    arrived_at: int | None = None
    size: int | None = None
    apart: int | None = None  # if it was set apart as unsure, the copies that it had elsewhere
    sent: bool | None = None  # it has been dealt with as sent mail


class Landmarks(NamedTuple):
    """What is remembered of a mailbox as a whole: the rest of its row in `watched_mailboxes`."""

    junk: str | None = None  # None until the first run has finished
    unsure: str | None = None
    since: int | None = None  # mail from before this is not new; None as release 0.1.0 left it
    horizon: str | None = None  # nor is mail that the Inbox numbers up to this copy


class Remembered(NamedTuple):
    """All that is remembered."""

    landmarks: Landmarks
    copies: dict[Copy, bytes]
    records: dict[bytes, Record]


class MailboxMemory(Protocol):
    """One owner's memory of one mailbox. Until it is claimed, it writes nothing."""

    def claim(self) -> AbstractContextManager[bool]:
        """Yield whether the mailbox is ours. The claim ends with the block, or with the process."""

    def load(self) -> Remembered:
        """Read everything."""

    def save(
        self,
        landmarks: Landmarks,
        copies: Mapping[Copy, bytes | None],
        records: Mapping[bytes, Record | None],
    ) -> None:
        """Write changes, all or none. A copy or record that is None is deleted."""

    def is_taught_ham(self, identity: bytes) -> bool:
        """Whether the ledger holds this message as ham: the owner's, or else the shared one."""
