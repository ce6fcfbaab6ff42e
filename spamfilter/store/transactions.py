"""Transactions through SQLAlchemy, and the migrations that create and change the tables."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, MetaData, String, Table, create_engine
from sqlalchemy.exc import DBAPIError

from spamfilter.store.database import Database
from spamfilter.store.reader import REVISIONS, ModelReader
from spamfilter.store.schema import metadata
from spamfilter.system.bundled import bundled

_ROWS_PER_INSERT = 200


class Transaction(NamedTuple):
    """One moment of a store. The reader sees what the connection has written."""

    connection: Connection
    reader: ModelReader

    def insert(self, table: Table, rows: Iterable[Sequence[Any]], replace: bool = False) -> None:
        """Insert whole rows, or `replace` those with the same key.

        Many rows go in each statement, as tuples: SQLAlchemy's handling of each row's parameters
        would take five times as long as the database does.
        """
        mark, run = self.reader.database.placeholder, self.connection.exec_driver_sql
        rows = iter(rows)
        while batch := list(islice(rows, _ROWS_PER_INSERT)):
            if len(batch) == _ROWS_PER_INSERT:
                run(_insert_sql(table, len(batch), mark, replace), (*chain.from_iterable(batch),))
            else:
                run(_insert_sql(table, 1, mark, replace), [*map(tuple, batch)])

    def update(self, table: Table, columns: Sequence[str], rows: list[tuple[Any, ...]]) -> None:
        """Change some columns. Each row has their values, and then its key."""
        mark = self.reader.database.placeholder
        values = ", ".join(f"{name} = {mark}" for name in columns)
        key = " AND ".join(f"{column.name} = {mark}" for column in table.primary_key)
        if rows:
            self.connection.exec_driver_sql(f"UPDATE {table.name} SET {values} WHERE {key}", rows)

    def note_erasure(self) -> None:
        """Have `Store.erase` remove every trace of what this transaction deletes."""
        self.reader.database.note_erasure(self.reader.driver)


class Engine:
    """A pool of connections to one database."""

    def __init__(self, database: Database, create: bool = False) -> None:
        self._database = database
        self._engine = create_engine(
            database.dialect,
            creator=lambda: database.connect(create),
            max_overflow=-1,
            pool_pre_ping=not database.path,
        )

    def close(self) -> None:
        """Drop the connections."""
        self._engine.dispose()

    @contextmanager
    def transaction(self, lock_timeout: float | None = None) -> Iterator[Transaction]:
        """Begin a transaction, which may write if it is told how long to wait for the lock."""
        database = self._database
        driver_error, _ = database.errors  # an OSError within the block is the caller's own
        try:
            connection = self._engine.connect()
        except (DBAPIError, driver_error, OSError) as error:
            raise database.fault(getattr(error, "orig", error)) from None
        try:
            with connection, connection.begin():
                driver = connection.connection.driver_connection
                if lock_timeout is None:
                    database.begin_reading(driver, is_urgent=False)
                else:
                    database.begin_writing(driver, lock_timeout)
                yield Transaction(connection, ModelReader(database, driver, REVISIONS[-1]))
        except (DBAPIError, driver_error) as error:
            raise database.fault(getattr(error, "orig", error)) from None


def migrate(database: Database, lock_timeout: float) -> None:
    """Create the store, or bring it to this release's format, in one transaction."""
    with migrating(database, lock_timeout) as transaction:
        table, exists = transaction.reader.version_table()
        if exists:
            from alembic.command import upgrade
            from alembic.config import Config

            config = Config(attributes={"transaction": transaction})
            config.set_main_option("script_location", bundled("alembic").replace("%", "%%"))
            upgrade(config, "head")
            return
        # A new store does not wait for Alembic. A test holds that both ways give the same tables.
        version = Table(table, MetaData(), Column("version_num", String(32), primary_key=True))
        for tables in (metadata, version.metadata):
            tables.create_all(transaction.connection, checkfirst=False)
        transaction.insert(version, [(REVISIONS[-1],)])


@contextmanager
def migrating(database: Database, lock_timeout: float) -> Iterator[Transaction]:
    """Hold the write lock of a store in any format, or of a new and empty one."""
    with closing(Engine(database, create=True)) as engine, engine.transaction(lock_timeout) as held:
        yield held


@cache
def _insert_sql(table: Table, rows: int, mark: str, replace: bool) -> str:
    names = [f'"{column.name}"' for column in table.columns]
    row = f"({', '.join([mark] * len(names))})"
    sql = f"INSERT INTO {table.name} ({', '.join(names)}) VALUES {', '.join([row] * rows)}"
    if not replace:
        return sql
    keys = [f'"{column.name}"' for column in table.primary_key]
    updates = ", ".join(f"{name} = excluded.{name}" for name in names if name not in keys)
    return f"{sql} ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {updates}"
