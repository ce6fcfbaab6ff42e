"""What `watch` remembers of each mailbox, and the lock that gives it to one watcher at a time.

The rows are plain here. watch/memory.py gives them their meaning.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import sha256
from secrets import token_hex
from typing import Any

from sqlalchemy import ColumnElement, Table, bindparam, delete, select, update

from spamfilter.errors import StoreLockedError
from spamfilter.store.ledger import Ledger
from spamfilter.store.reader import SHARED
from spamfilter.store.schema import watched_copies, watched_mailboxes, watched_states
from spamfilter.store.store import Store
from spamfilter.store.transactions import Transaction

Values = Sequence[Any]  # a row, without its owner and mailbox


class StoredMailbox:
    """One owner's rows for one mailbox. Until it is claimed, `save` writes nothing."""

    def __init__(self, store: Store, owner: str, mailbox: str) -> None:
        self._store = store
        self._key = owner, mailbox
        self._holder: str | None = None

    @contextmanager
    def claim(self) -> Iterator[bool]:
        """Yield whether the mailbox is ours. The claim ends with the block, or with the process."""
        digest = sha256(repr(self._key).encode()).hexdigest()[:16]
        with self._store.reading():  # creates the store, beside which a lock's file goes
            pass
        with self._store.database.lock(f"watch-{digest}") as locked:
            if locked:
                # A lock can be lost unnoticed, with its connection. Saving checks this as well.
                self._holder = token_hex(8)
                with self._store.writing() as transaction:
                    [row] = self._rows(transaction, watched_mailboxes) or [(None,) * 5]
                    held = (*self._key, self._holder, *row[1:])
                    transaction.insert(watched_mailboxes, [held], replace=True)
            yield locked

    def load(self) -> tuple[Values, Sequence[Values], Sequence[Values]]:
        """Return the mailbox's own row without its holder, its copies, and its messages."""
        if not self._store.format():
            return (), [], []
        with self._store.reading() as transaction:
            own, copies, states = (
                self._rows(transaction, table)
                for table in (watched_mailboxes, watched_copies, watched_states)
            )
        return own[0][1:] if own else (), copies, states

    def save(
        self,
        mailbox: Mapping[str, Any],
        copies: Mapping[tuple[str, str], bytes | None],
        states: Mapping[bytes, Values | None],
    ) -> None:
        """Write changes, all or none. A copy or a state that is None is deleted."""
        if self._holder is None:
            return
        held = self._mine(watched_mailboxes) & (watched_mailboxes.c.holder == self._holder)
        with self._store.writing() as transaction:
            query = update(watched_mailboxes).where(held)
            if not transaction.connection.execute(query, mailbox).rowcount:
                raise StoreLockedError("another watcher has the mailbox, or the store was replaced")
            self._write(transaction, watched_copies, {c: m and (m,) for c, m in copies.items()})
            self._write(transaction, watched_states, {(m,): row for m, row in states.items()})

    def is_taught_ham(self, identity: bytes) -> bool:
        """Whether the ledger holds this message as ham: the owner's, or else the shared one."""
        if not self._store.format():
            return False
        with self._store.reading() as transaction:
            for owner in dict.fromkeys((self._key[0], SHARED)):
                entries = Ledger(transaction, owner).find([identity]).get(identity, ())
                # What another user did with their own copy is no word on this one.
                if counted := [e for e in entries if e.author == self._key[0] or not e.bounded]:
                    return any(entry.label == "ham" for entry in counted)
        return False

    def _rows(self, transaction: Transaction, table: Table) -> Sequence[Values]:
        query = select(*table.columns[2:]).where(self._mine(table))
        return transaction.connection.execute(query).all()

    def _write(
        self, transaction: Transaction, table: Table, changes: Mapping[Any, Values | None]
    ) -> None:
        names = table.primary_key.columns.keys()[2:]
        doomed = [dict(zip(names, key, strict=True)) for key, row in changes.items() if not row]
        if doomed:
            matches = (table.c[name] == bindparam(name) for name in names)
            transaction.connection.execute(delete(table).where(self._mine(table), *matches), doomed)
        # In order of key, so that a large save writes each page once.
        rows = sorted((*self._key, *key, *row) for key, row in changes.items() if row)
        transaction.insert(table, rows, replace=True)

    def _mine(self, table: Table) -> ColumnElement[bool]:
        return (table.c.owner == self._key[0]) & (table.c.mailbox == self._key[1])


def upgraded_row(kind: object, old: dict[str, Any]) -> dict[str, Any]:
    """Turn a row of revision 0001 or 0002, from a store or an export, into one of 0003."""
    if kind == "mailbox":
        ends = {"new_from": old.pop("since", None), "last_old_copy": old.pop("horizon", None)}
        return old | ends
    if kind != "message":
        return old
    get = old.get
    stages = (
        ("filing", get("filing"), None),
        ("gone", get("gone_at"), get("gone_at")),
        ("new", get("fresh"), get("read_at")),
        ("half-moved", get("doubled_at"), get("doubled_at")),
        ("grace", get("read_at"), get("read_at")),
        ("settled", True, None),
    )
    stage, since = next((stage, since) for stage, applies, since in stages if applies)
    # Mail that came to Junk in any other way has been learned, or waits to be.
    was_filed = get("in_junk") and not get("read_at") and not get("filing")
    decision = "moved" if get("moved") else get("inferred") or ("filed" if was_filed else "none")
    same = ("owner", "mailbox", "message", "filing", "copies", "alias", "arrived_at", "size")
    return {name: get(name) for name in same} | {
        "side": "junk" if get("in_junk") else "kept" if get("apart") is None else "unsure",
        "stage": stage,
        "since": since,
        "decision": decision,
        "copies_across": get("strays"),
        "copies_kept": get("apart") or 0,
        "signs": -1,  # all of them, so that what the owner did long ago is not taken for news
        "is_sent": bool(get("sent")),
    }
