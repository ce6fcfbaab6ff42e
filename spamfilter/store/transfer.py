"""Every row that cannot be rebuilt, out of a store and into one."""

from collections.abc import Generator
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import delete, select

from spamfilter.store import schema
from spamfilter.store.ledger import Entry, Ledger
from spamfilter.store.transactions import Transaction
from spamfilter.store.verdicts import refresh_texts

Row = dict[str, Any]

# The table behind each kind of row. A lesson's row also has its packed "reading".
KINDS = {
    "model": schema.models,
    "lesson": schema.lessons,
    "retired": schema.retired,
    "sender": schema.senders,
    "judged": schema.judged,
    "verdict": schema.verdicts,
    "mailbox": schema.watched_mailboxes,
    "copy": schema.watched_copies,
    "message": schema.watched_states,
    "move": schema.announced_moves,
    "check": schema.mailbox_checks,
}
_OF_A_MODEL = ("owner", "tokenizer", "scale", "middle", "last_id", "retrained_at", "authserv_id")
COLUMNS = {kind: list(table.columns) for kind, table in KINDS.items()} | {
    "model": [schema.models.c[name] for name in _OF_A_MODEL],
    "lesson": [column for column in schema.lessons.columns if column.name not in ("block", "line")],
    # No watcher holds a mailbox in a copy, so one that is running cannot write stale facts to it.
    "mailbox": [column for column in KINDS["mailbox"].columns if column.name != "holder"],
}


def all_rows(transaction: Transaction) -> Generator[tuple[str, Row], None, None]:
    """Yield each row with its kind, a few at a time. Close this before the connection."""
    run = transaction.connection.execute
    for kind, table in KINDS.items():
        names = [str(column.name) for column in COLUMNS[kind]]
        if table is schema.lessons:
            for owner in (
                run(select(table.c.owner).distinct().order_by(table.c.owner)).scalars().all()
            ):
                ledger = Ledger(transaction, owner)
                for entry, data in ledger.with_readings(ledger.entries(checked=False)):
                    yield kind, {name: getattr(entry, name) for name in names} | {"reading": data}
            continue
        query = select(*COLUMNS[kind]).order_by(*table.primary_key)
        with run(query, execution_options={"yield_per": 200}) as rows:
            yield from ((kind, dict(zip(names, row, strict=True))) for row in rows)


def is_empty(transaction: Transaction) -> bool:
    """Whether the store holds no lesson, and remembers no mailbox."""
    tables = (table for kind, table in KINDS.items() if kind != "model")
    run = transaction.connection.execute
    return not any(run(select(table.c.owner).limit(1)).first() for table in tables)


def remove_rows(transaction: Transaction, owner: str | None = None) -> None:
    """Delete one owner's rows from every table, or else all rows."""
    for table in schema.metadata.sorted_tables:
        doomed = delete(table) if owner is None else delete(table).where(table.c.owner == owner)
        if transaction.connection.execute(doomed).rowcount:
            transaction.note_erasure()
            if table is schema.verdicts:
                refresh_texts(transaction)


def add_rows(transaction: Transaction, kind: str, rows: list[Row]) -> None:
    """Insert rows of any kind but "model"."""
    if kind != "lesson":
        names = KINDS[kind].columns.keys()
        transaction.insert(KINDS[kind], ([row.get(name, "") for name in names] for row in rows))
        return
    for owner, group in groupby(rows, itemgetter("owner")):
        packed, entries = zip(*((row.pop("reading"), Entry(**row)) for row in group), strict=True)
        Ledger(transaction, owner).add(entries, packed)
