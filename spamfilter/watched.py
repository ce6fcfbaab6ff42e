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
    inferred: str | None = None  # the label last inferred
    doubled_at: int | None = None  # when a copy was first seen on the other side
    read_at: int | None = None  # when its grace period began
    gone_at: int | None = None  # when its last copy went
    alias: bytes | None = None
    arrived_at: int | None = None
    size: int | None = None
    apart: int | None = None
    sent: bool | None = None


class Remembered(NamedTuple):
    """All that is remembered. `junk` is None until the first run has finished."""

    junk: str | None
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
        junk: str | None,
        copies: Mapping[Copy, bytes | None],
        records: Mapping[bytes, Record | None],
    ) -> None:
        """Write changes, all or none. A copy or record that is None is deleted."""

    def is_taught_ham(self, identity: bytes) -> bool:
        """Whether the ledger holds this message as ham: the owner's, or else the shared one."""
