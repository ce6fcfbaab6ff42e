"""Every row that cannot be rebuilt, out of a store and into one."""

from collections.abc import Generator, Mapping
from typing import Any

from sqlalchemy import Connection, Select, delete, select, update

from spamfilter.store import mailbox_schema, schema
from spamfilter.store.owners import TABLES
from spamfilter.store.writer import insert_rows

Row = dict[str, Any]

# The table behind each kind of row. A lesson's row also has its packed "reading".
KINDS = {
    "model": schema.models,
    "lesson": schema.lessons,
    "retired": schema.retired,
    "mailbox": mailbox_schema.watched_mailboxes,
    "copy": mailbox_schema.watched_copies,
    "message": mailbox_schema.watched_messages,
}
_OF_A_MODEL = ("owner", "tokenizer", "scale", "run", "last_id", "retrained_at")
COLUMNS = {kind: list(table.columns) for kind, table in KINDS.items()} | {
    "model": [schema.models.c[name] for name in _OF_A_MODEL],
    # No watcher holds a mailbox in a copy, so one that is running cannot write stale facts to it.
    "mailbox": [column for column in KINDS["mailbox"].columns if column.name != "holder"],
}


def all_rows(connection: Connection) -> Generator[tuple[str, Row], None, None]:
    """Yield each row with its kind, a few at a time. Close this before the connection."""
    lessons, readings = schema.lessons, schema.readings
    for kind, table in KINDS.items():
        query: Select[Any] = select(*COLUMNS[kind]).order_by(*table.primary_key)
        if table is lessons:
            its_own = (readings.c.owner == lessons.c.owner) & (readings.c.id == lessons.c.id)
            reading = select(readings.c.data).where(its_own).scalar_subquery()
            query = query.add_columns(reading.label("reading"))
        with connection.execute(query, execution_options={"yield_per": 200}) as rows:
            names = list(map(str, rows.keys()))
            for row in rows:
                yield kind, dict(zip(names, row, strict=True))


def is_empty(connection: Connection) -> bool:
    """Whether the store holds no lesson, and remembers no mailbox."""
    tables = (table for kind, table in KINDS.items() if kind != "model")
    return not any(connection.execute(select(table.c.owner).limit(1)).first() for table in tables)


def remove_everything(connection: Connection) -> None:
    """Delete every owner's rows."""
    for table in TABLES:
        connection.execute(delete(table))


def add_rows(connection: Connection, kind: str, rows: list[Row]) -> None:
    """Insert rows of any kind but "model", which `restore_model` is for."""
    table = KINDS[kind]
    names = table.columns.keys()
    insert_rows(connection, table, ([row.get(name, "") for name in names] for row in rows))
    if kind == "lesson":
        readings = ((row["owner"], row["id"], row["reading"]) for row in rows)
        insert_rows(connection, schema.readings, readings)


def restore_model(connection: Connection, owner: str, values: Mapping[str, Any]) -> None:
    """Set some of the columns in an owner's row of `models`."""
    models = schema.models
    connection.execute(update(models).where(models.c.owner == owner).values(**values))
