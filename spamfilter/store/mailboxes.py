"""What `watch` remembers of one mailbox, and the lock that gives it to one watcher at a time."""

import fcntl
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from hashlib import sha256
from secrets import token_hex
from typing import NamedTuple

from sqlalchemy import ColumnElement, Table, bindparam, delete, select, update

from spamfilter.errors import StoreLockedError
from spamfilter.store.ledger import Ledger
from spamfilter.store.mailbox_schema import watched_copies, watched_mailboxes, watched_messages
from spamfilter.store.reader import SHARED, connect_postgres
from spamfilter.store.store import Store
from spamfilter.store.writer import insert_rows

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


class Snapshot(NamedTuple):
    """All that is remembered. `junk` is None until the first run has finished."""

    junk: str | None
    copies: dict[Copy, bytes]
    records: dict[bytes, Record]


class MailboxMemory:
    """One owner's memory of one mailbox. Until it is claimed, it writes nothing."""

    def __init__(self, store: Store, owner: str, mailbox: str) -> None:
        self._store = store
        self._key = owner, mailbox
        self._holder: str | None = None

    @contextmanager
    def claim(self) -> Iterator[bool]:
        """Yield whether the mailbox is ours. The claim ends with the block, or with the process."""
        digest = sha256(repr(self._key).encode()).digest()[:8]
        lock = self._lock_postgres if self._store.address.is_postgres else self._lock_file
        with lock(digest) as locked:
            if locked:
                # A lock can be lost unnoticed, with its connection. Saving checks this as well.
                self._holder = token_hex(8)
                with self._store.writer.transaction() as connection:
                    junk = select(watched_mailboxes.c.junk).where(self._mine(watched_mailboxes))
                    row = (*self._key, connection.scalar(junk), self._holder)
                    insert_rows(connection, watched_mailboxes, [row], replace=True)
            yield locked

    def load(self) -> Snapshot:
        """Read everything."""
        if not self._store.reader.exists():
            return Snapshot(None, {}, {})
        with self._store.writer.reading() as connection:
            [junks, copies, records] = (
                connection.execute(select(*table.columns[2:]).where(self._mine(table))).all()
                for table in (watched_mailboxes, watched_copies, watched_messages)
            )
        return Snapshot(
            junks[0].junk if junks else None,
            {(folder, name): message for folder, name, message in copies},
            {row[0]: Record._make(row[1:]) for row in records},
        )

    def save(
        self,
        junk: str | None,
        copies: Mapping[Copy, bytes | None],
        records: Mapping[bytes, Record | None],
    ) -> None:
        """Write changes, all or none. A copy or record that is None is deleted."""
        if self._holder is None:
            return
        doomed = defaultdict(list)
        for (folder, name), message in copies.items():
            if message is None:
                doomed[watched_copies].append({"folder": folder, "name": name})
        for message, record in records.items():
            if record is None:
                doomed[watched_messages].append({"message": message})  # type: ignore[dict-item]
        held = self._mine(watched_mailboxes) & (watched_mailboxes.c.holder == self._holder)
        with self._store.writer.transaction() as connection:
            if not connection.execute(
                update(watched_mailboxes).where(held), {"junk": junk}
            ).rowcount:
                raise StoreLockedError("another watcher has the mailbox, or the store was replaced")
            for table, keys in doomed.items():
                matches = [table.c[column] == bindparam(column) for column in keys[0]]
                connection.execute(delete(table).where(self._mine(table), *matches), keys)
            rows = ((*self._key, *copy, message) for copy, message in copies.items() if message)
            insert_rows(connection, watched_copies, rows, replace=True)
            # In order of key, so that a large save writes each page once.
            changed = sorted((key, record) for key, record in records.items() if record)
            full = ((*self._key, message, *record) for message, record in changed)
            insert_rows(connection, watched_messages, full, replace=True)

    def is_taught_ham(self, identity: bytes) -> bool:
        """Whether the ledger holds this message as ham: the owner's, or else the shared one."""
        if not self._store.reader.exists():
            return False
        with self._store.writer.reading() as connection:
            for owner in dict.fromkeys((self._key[0], SHARED)):
                if entry := Ledger(connection, owner).find([identity]).get(identity):
                    return entry.label == "ham"
        return False

    def _mine(self, table: Table) -> ColumnElement[bool]:
        return (table.c.owner == self._key[0]) & (table.c.mailbox == self._key[1])

    @contextmanager
    def _lock_file(self, digest: bytes) -> Iterator[bool]:
        address = self._store.address
        path = f"{os.path.realpath(address.target)}-watch-{digest.hex()}.lock"
        with self._store.writer.reading():  # creates the store, and so its folder
            pass
        try:
            descriptor = os.open(path, os.O_CREAT | os.O_WRONLY, 0o600)
        except OSError as error:
            raise address.fault(error) from None
        try:
            try:
                # Unlike flock, this does not pass to forked workers, which may outlive a crash.
                fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                locked = True
            except (BlockingIOError, PermissionError):
                locked = False
            except OSError as error:
                raise address.fault(error) from None
            yield locked
        finally:
            os.close(descriptor)

    @contextmanager
    def _lock_postgres(self, digest: bytes) -> Iterator[bool]:
        with closing(connect_postgres(self._store.address)) as connection:
            connection.autocommit = True
            key = int.from_bytes(digest, signed=True)
            try:
                [locked] = connection.execute("SELECT pg_try_advisory_lock(%s)", [key]).fetchone()
            except connection.Error as error:
                raise self._store.address.fault(error) from None
            yield locked
