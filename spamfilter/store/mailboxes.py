"""What `watch` remembers of one mailbox, and the lock that gives it to one watcher at a time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from secrets import token_hex

from sqlalchemy import ColumnElement, Table, bindparam, delete, select, update

from spamfilter.errors import StoreLockedError
from spamfilter.store.ledger import Ledger
from spamfilter.store.reader import SHARED
from spamfilter.store.schema import watched_copies, watched_mailboxes, watched_messages
from spamfilter.store.store import Store
from spamfilter.store.transactions import Transaction
from spamfilter.watched import Copy, Landmarks, Record, Remembered


class StoredMailbox:
    """A MailboxMemory in the store."""

    def __init__(self, store: Store, owner: str, mailbox: str) -> None:
        self._store = store
        self._key = owner, mailbox
        self._holder: str | None = None

    @contextmanager
    def claim(self) -> Iterator[bool]:
        digest = sha256(repr(self._key).encode()).hexdigest()[:16]
        with self._store.reading():  # creates the store, beside which a lock's file goes
            pass
        with self._store.database.lock(f"watch-{digest}") as locked:
            if locked:
                # A lock can be lost unnoticed, with its connection. Saving checks this as well.
                self._holder = token_hex(8)
                with self._store.writing() as transaction:
                    junk, *rest = self._landmarks(transaction)
                    row = (*self._key, junk, self._holder, *rest)
                    transaction.insert(watched_mailboxes, [row], replace=True)
            yield locked

    def load(self) -> Remembered:
        if not self._store.format():
            return Remembered(Landmarks(), {}, {})
        with self._store.reading() as transaction:
            landmarks = self._landmarks(transaction)
            [copies, records] = (
                transaction.connection.execute(
                    select(*table.columns[2:]).where(self._mine(table))
                ).all()
                for table in (watched_copies, watched_messages)
            )
        return Remembered(
            landmarks,
            {(folder, name): message for folder, name, message in copies},
            {row[0]: Record._make(row[1:]) for row in records},
        )

    def save(
        self,
        landmarks: Landmarks,
        copies: Mapping[Copy, bytes | None],
        records: Mapping[bytes, Record | None],
    ) -> None:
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
        with self._store.writing() as transaction:
            if not transaction.connection.execute(
                update(watched_mailboxes).where(held), landmarks._asdict()
            ).rowcount:
                raise StoreLockedError("another watcher has the mailbox, or the store was replaced")
            for table, keys in doomed.items():
                matches = [table.c[column] == bindparam(column) for column in keys[0]]
                transaction.connection.execute(
                    delete(table).where(self._mine(table), *matches), keys
                )
            rows = ((*self._key, *copy, message) for copy, message in copies.items() if message)
            transaction.insert(watched_copies, rows, replace=True)
            # In order of key, so that a large save writes each page once.
            changed = sorted((key, record) for key, record in records.items() if record)
            full = ((*self._key, message, *record) for message, record in changed)
            transaction.insert(watched_messages, full, replace=True)

    def is_taught_ham(self, identity: bytes) -> bool:
        if not self._store.format():
            return False
        with self._store.reading() as transaction:
            for owner in dict.fromkeys((self._key[0], SHARED)):
                entries = Ledger(transaction, owner).find([identity]).get(identity, ())
                # What another user did with their own copy is no word on this one.
                if counted := [e for e in entries if e.author == self._key[0] or not e.bounded]:
                    return any(entry.label == "ham" for entry in counted)
        return False

    def _landmarks(self, transaction: Transaction) -> Landmarks:
        columns = (watched_mailboxes.c[name] for name in Landmarks._fields)
        query = select(*columns).where(self._mine(watched_mailboxes))
        return Landmarks(*transaction.connection.execute(query).first() or ())

    def _mine(self, table: Table) -> ColumnElement[bool]:
        return (table.c.owner == self._key[0]) & (table.c.mailbox == self._key[1])
