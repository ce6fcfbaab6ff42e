"""What `doctor` asks of a store. Nothing here writes to it, or creates or migrates it."""

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from spamfilter.errors import StoreCorruptError
from spamfilter.store.address import Address
from spamfilter.store.reader import PATIENCE, Reader, connect_postgres, connect_sqlite

if TYPE_CHECKING:
    from spamfilter.store.ledger import Entry


class Totals(NamedTuple):
    """How many lessons an owner's ledger holds."""

    spam: int
    ham: int
    pending: int


def stored_format(address: Address) -> str | None:
    """Return the store's Alembic revision, or None where a Reader has more to say."""
    opened = connect_postgres(address) if address.is_postgres else connect_sqlite(address, PATIENCE)
    with closing(opened) as connection:
        try:
            row = connection.execute("SELECT version_num FROM alembic_version").fetchone()
        except connection.Error:
            return None
    return row[0] if row else None


def take_time(reader: Reader) -> None:
    """Let the statements of this snapshot run for as long as a large store needs."""
    if reader.address.is_postgres:
        reader.query("SET LOCAL statement_timeout = 0")


def file_damage(reader: Reader) -> str | None:
    """Return the first thing that SQLite finds wrong with its file."""
    [(verdict,)] = reader.query("PRAGMA integrity_check(1)")
    return None if verdict == "ok" else verdict.splitlines()[-1]


def distinct_words(reader: Reader, owner: str) -> int:
    """Return how many rows an owner has in `words`."""
    return int(reader.query("SELECT count(*) FROM words WHERE owner = ?", owner)[0][0])


def missing_parts(reader: Reader) -> list[str]:
    """Return the tables, columns and indexes that this release needs and the store lacks."""
    from spamfilter.store.owners import TABLES

    if reader.address.is_postgres:
        sql = """
            SELECT relname, attname FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
            WHERE pg_table_is_visible(pg_class.oid)
        """
    else:
        sql = """
            SELECT part.name, field.name
            FROM sqlite_master AS part LEFT JOIN pragma_table_info(part.name) AS field
        """
    columns = set(reader.query(sql))
    names = {name for name, _ in columns}
    missing = []
    for table in TABLES:
        if table.name not in names:
            missing.append(f"table {table.name}")
            continue
        missing += [f"column {c}" for c in table.columns if (table.name, c.name) not in columns]
        missing += [f"index {index.name}" for index in table.indexes if index.name not in names]
    return missing


def closed_tables(reader: Reader) -> tuple[str, list[str]]:
    """Return our PostgreSQL role, quoted, and the tables that it may not both read and change."""
    from spamfilter.store.owners import TABLES

    rights = ("SELECT", "INSERT", "UPDATE", "DELETE")
    may = " AND ".join(f"has_table_privilege(to_regclass(name), '{right}')" for right in rights)
    sql = f"SELECT name FROM unnest(?::text[]) AS name WHERE NOT ({may})"
    closed = reader.query(sql, [table.name for table in TABLES])
    [(role,)] = reader.query("SELECT quote_ident(current_user)")
    return role, [name for (name,) in closed]


def is_read_only(reader: Reader) -> bool:
    """Whether PostgreSQL refuses all writes, as a standby does."""
    return reader.query("SHOW transaction_read_only") == [("on",)]


def ledger_faults(reader: Reader) -> list[str]:
    """Return the ways in which the ledger's tables contradict each other."""
    its_own = "WHERE readings.owner = lessons.owner AND readings.id = lessons.id"
    last_id = "SELECT last_id FROM models WHERE owner = lessons.owner"
    tests = {
        "lessons without their text": f"lessons WHERE NOT EXISTS(SELECT 1 FROM readings {its_own})",
        "texts without a lesson": f"readings WHERE NOT EXISTS(SELECT 1 FROM lessons {its_own})",
        "lessons with an unknown label": "lessons WHERE label NOT IN ('spam', 'ham')",
        "lessons that no model knows of": f"lessons WHERE id > coalesce(({last_id}), 0)",
    }
    found = {what: reader.query(f"SELECT count(*) FROM {rows}") for what, rows in tests.items()}
    return [f"{what}: {number}" for what, [(number,)] in found.items() if number]


def totals(reader: Reader, owner: str) -> Totals:
    """Count an owner's lessons in the ledger itself."""
    sql = """
        SELECT count(weight) FILTER (WHERE label = 'spam'),
            count(weight) FILTER (WHERE label = 'ham'), count(*) - count(weight)
        FROM lessons WHERE owner = ?
    """
    return Totals(*reader.query(sql, owner)[0])


def entries(reader: Reader, owner: str) -> "list[Entry]":
    """Return an owner's lessons, oldest first."""
    from spamfilter.store.ledger import Entry

    sql = f"SELECT {', '.join(Entry._fields)} FROM lessons WHERE owner = ? ORDER BY id"
    return list(map(Entry._make, reader.query(sql, owner)))


def readings(reader: Reader, lessons: "Sequence[Entry]") -> list[bytes]:
    """Return the packed readings of a few of one owner's lessons."""
    ids = [entry.id for entry in lessons]
    sql = f"SELECT id, data FROM readings WHERE owner = ? AND id IN ({', '.join('?' * len(ids))})"
    found = dict(reader.query(sql, lessons[0].owner, *ids))
    if len(found) < len(ids):
        raise StoreCorruptError("a lesson's text is missing from the store")
    return [found[number] for number in ids]
