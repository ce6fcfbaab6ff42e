"""What `watch` remembers of each mailbox, and the lock that gives it to one watcher at a time.

The rows are plain here. watch/memory.py gives them their meaning.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import sha256
from secrets import token_hex
from typing import Any

from sqlalchemy import ColumnElement, Select, Table, bindparam, delete, select, update

from spamfilter.errors import StoreLockedError
from spamfilter.results import MailboxHealth
from spamfilter.settings.watch import WatchSettings, resolve_location
from spamfilter.store.ledger import Ledger
from spamfilter.store.reader import SHARED
from spamfilter.store.schema import (
    announced_moves,
    mailbox_checks,
    watched_copies,
    watched_mailboxes,
    watched_states,
)
from spamfilter.store.store import Store
from spamfilter.store.transactions import Transaction
from spamfilter.system.terminal import printable

_DAY = 86400
_ANNOUNCED_SECONDS = 90 * _DAY
_LATE_SECONDS = 600  # beyond two missed checks, to allow for a restart or a slow pass
_ABANDONED_SECONDS = 30 * _DAY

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
                    [row] = self._read(watched_mailboxes) or [(None,) * 5]
                    held = (*self._key, self._holder, *row[1:])
                    transaction.insert(watched_mailboxes, [held], replace=True)
            yield locked

    def load_mailbox(self) -> Values:
        """Return the mailbox's own row, without its holder."""
        return next(iter(self._read(watched_mailboxes)), ())[1:]

    def load(self) -> tuple[Values, Sequence[Values], Sequence[Values]]:
        """Return that, the copies and the states. Only a claim keeps them from changing."""
        return self.load_mailbox(), self._read(watched_copies), self._read(watched_states)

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

    def is_taught(self, identity: bytes, label: str, outright: bool = False) -> bool:
        """Whether the ledger gives a message this label: the owner's, or else the shared one."""
        if not self._store.format():
            return False
        with self._store.reading() as transaction:
            for owner in dict.fromkeys((self._key[0], SHARED)):
                entries = Ledger(transaction, owner).find([identity]).get(identity, ())
                # What another user did with their own copy is no word on this one.
                if counted := [e for e in entries if e.author == self._key[0] or not e.bounded]:
                    return any(e.label == label and not (outright and e.inferred) for e in counted)
        return False

    def announce_move(self, identity: bytes, label: str | None) -> None:
        """Tell this mailbox's watcher to learn no move that means `label`. None ends that."""
        if label is None and self.announced_move(identity) is None:
            return
        now, moves = int(time.time()), announced_moves
        with self._store.writing() as transaction:
            is_old = moves.c.moved_at < now - _ANNOUNCED_SECONDS
            transaction.connection.execute(delete(moves).where(self._of(identity) | is_old))
            if label:
                transaction.insert(moves, [(*self._key, identity, label == "spam", now)])

    def announced_move(self, identity: bytes) -> str | None:
        """Return the label of a message's last announced move."""
        rows = self._select(select(announced_moves.c.to_junk).where(self._of(identity)))
        return next(("spam" if to_junk else "ham" for (to_junk,) in rows), None)

    def note_check(self, error: str | None, every: float | None, now: int) -> None:
        """Record a check and its `error`, if there is a store. Without `every`, estimate that."""
        if not self._store.format():
            return
        with self._store.writing() as transaction:
            [last] = self._read(mailbox_checks) or [(None,) * 4]
            checked_at, tried_at, was_every, _ = last
            if every is None and error and was_every:  # or a failure after an outage would hide it
                every = was_every
            elif every is None and tried_at:
                # A run by hand between two of cron's must not make the next one seem late.
                every = max(now - tried_at, (was_every or 0) // 2)
            seconds = None if every is None else max(1, round(every))
            row = checked_at if error else now, now, seconds, error and printable(error)
            transaction.insert(mailbox_checks, [(*self._key, *row)], replace=True)

    def forget_checks(self) -> None:
        """Expect no more checks of this mailbox."""
        if self._store.format():
            with self._store.writing() as transaction:
                doomed = mailbox_checks.c.mailbox == self._key[1]
                transaction.connection.execute(delete(mailbox_checks).where(doomed))

    def _of(self, identity: bytes) -> ColumnElement[bool]:
        moves = announced_moves.c
        return (moves.mailbox == self._key[1]) & (moves.identity == identity)

    def _read(self, table: Table) -> Sequence[Values]:
        return self._select(select(*table.columns[2:]).where(self._mine(table)))

    def _select(self, query: Select[Any]) -> Sequence[Values]:
        """Within a write, this joins its transaction. It creates no store."""
        if not self._store.format():
            return []
        with self._store.reading() as transaction:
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


def mailbox_health(
    transaction: Transaction, user: str | None, settings: WatchSettings
) -> list[MailboxHealth]:
    """Return how one user's mailboxes are doing, or everyone's, with those never yet watched."""
    now, found = time.time(), []
    listed = {printable(str(resolve_location(m.location))): m.user for m in settings.mailboxes}
    rows = transaction.connection.execute(select(mailbox_checks)).all()
    for owner, mailbox, checked_at, tried_at, every, error in rows:
        # A mailbox that was only named to the command may have been a typing error, or a trial.
        if mailbox not in listed and now > tried_at + (_ABANDONED_SECONDS if checked_at else _DAY):
            continue
        if not checked_at:
            is_overdue = True
        elif every:
            is_overdue = now > checked_at + 2 * every + _LATE_SECONDS
        else:
            is_overdue = mailbox in listed and now > checked_at + _DAY + _LATE_SECONDS
        failed_at = tried_at if error else None
        found.append(MailboxHealth(owner, mailbox, checked_at, every, error, failed_at, is_overdue))
    for mailbox in listed.keys() - {row.mailbox for row in rows}:
        found.append(MailboxHealth(listed[mailbox] or SHARED, mailbox))
    return sorted((each for each in found if user in (None, each.user)), key=lambda each: each[:2])


def upgraded_row(kind: object, old: dict[str, Any]) -> dict[str, Any]:
    """Turn a row of revision 0001 or 0002, from a store or an export, into one of 0003.

    That revision's migration calls this, so it must never change.
    """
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
