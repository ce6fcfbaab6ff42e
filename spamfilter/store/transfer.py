"""Every row that cannot be rebuilt, out of a store and into one."""

from collections.abc import Generator
from typing import Any

from sqlalchemy import Select, delete, select

from spamfilter.store import schema
from spamfilter.store.transactions import Transaction

Row = dict[str, Any]

# The table behind each kind of row. A lesson's row also has its packed "reading".
KINDS = {
    "model": schema.models,
    "lesson": schema.lessons,
    "retired": schema.retired,
    "sender": schema.senders,
    "judged": schema.judged,
    "mailbox": schema.watched_mailboxes,
    "copy": schema.watched_copies,
    "message": schema.watched_messages,
}
_OF_A_MODEL = ("owner", "tokenizer", "scale", "middle", "last_id", "retrained_at")
COLUMNS = {kind: list(table.columns) for kind, table in KINDS.items()} | {
    "model": [schema.models.c[name] for name in _OF_A_MODEL],
    # No watcher holds a mailbox in a copy, so one that is running cannot write stale facts to it.
    "mailbox": [column for column in KINDS["mailbox"].columns if column.name != "holder"],
}


def all_rows(transaction: Transaction) -> Generator[tuple[str, Row], None, None]:
    """Yield each row with its kind, a few at a time. Close this before the connection."""
    lessons, readings = schema.lessons, schema.readings
    for kind, table in KINDS.items():
        query: Select[Any] = select(*COLUMNS[kind]).order_by(*table.primary_key)
        if table is lessons:
            its_own = (readings.c.owner == lessons.c.owner) & (readings.c.id == lessons.c.id)
            reading = select(readings.c.data).where(its_own).scalar_subquery()
            query = query.add_columns(reading.label("reading"))
        with transaction.connection.execute(query, execution_options={"yield_per": 200}) as rows:
            names = list(map(str, rows.keys()))
            for row in rows:
                yield kind, dict(zip(names, row, strict=True))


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


def add_rows(transaction: Transaction, kind: str, rows: list[Row]) -> None:
    """Insert rows of any kind but "model"."""
    table = KINDS[kind]
    names = table.columns.keys()
    transaction.insert(table, ([row.get(name, "") for name in names] for row in rows))
    if kind == "lesson":
        readings = ((row["owner"], row["id"], row["reading"]) for row in rows)
        transaction.insert(schema.readings, readings)
