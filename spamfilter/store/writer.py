"""Transactions on a store, which is created and migrated as needed."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain, islice
from typing import Any

from sqlalchemy import Connection, Engine, Table, create_engine, func, select
from sqlalchemy.exc import DBAPIError

from spamfilter.bundled import bundled
from spamfilter.errors import StoreError, StoreLockedError
from spamfilter.store.address import Address
from spamfilter.store.reader import Reader, connect_postgres, connect_sqlite

_ADVISORY_LOCK = int.from_bytes(b"spamfilt")
_ROWS_PER_INSERT = 200


class Writer:
    """Gives out connections. One writer at a time holds a store, so none can deadlock."""

    def __init__(self, reader: Reader, lock_timeout: float) -> None:
        self._reader = reader
        self._address = reader.address
        self._lock_timeout = lock_timeout
        self._engine = _make_engine(reader.address, lock_timeout)
        self._inode = 0

    def close(self) -> None:
        """Drop the connections."""
        self._engine.dispose()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Hold the write lock, and commit durably unless the block raises."""
        with self._connect() as connection:
            _lock(connection)
            yield connection
            connection.commit()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Read one moment of the store, without holding up any writer."""
        with self._connect() as connection:
            if self._address.is_postgres:
                connection.execution_options(isolation_level="REPEATABLE READ")
            else:
                connection.exec_driver_sql("BEGIN")
            yield connection

    def scrub(self) -> None:
        """Leave no trace of forgotten rows in SQLite's files."""
        if self._address.is_postgres:
            return
        try:
            with self._connect() as connection:
                # secure_delete misses the copies that page splits leave behind.
                connection.exec_driver_sql("VACUUM")
                deadline = time.monotonic() + self._lock_timeout
                while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    if time.monotonic() > deadline:
                        raise StoreLockedError(f"another process is reading {self._address}")
                    time.sleep(0.02)
        except StoreError as error:
            raise type(error)(f"unlearned, but forget it again to erase it: {error}") from None

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        if not self._reader.exists():
            upgrade(self._address, self._lock_timeout)
        with _plain_errors(self._address):
            inode = 0 if self._address.is_postgres else os.stat(self._address.target).st_ino
            if inode != self._inode:
                self._engine.dispose()
                self._inode = inode
            with self._engine.connect() as connection:
                yield connection


def _make_engine(address: Address, lock_timeout: float) -> Engine:
    """Return an engine for the address. The file of a new SQLite store is private."""
    if address.is_postgres:
        return create_engine(
            "postgresql+psycopg://",
            creator=lambda: connect_postgres(address, lock_timeout=lock_timeout),
            pool_pre_ping=True,
        )
    # The file's name only selects the pool; `creator` opens it.
    return create_engine("sqlite:///store", creator=lambda: _open_sqlite(address, lock_timeout))


def _lock(connection: Connection) -> None:
    """Begin a transaction that excludes every other writer."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    else:
        # A deferred transaction that reads before it writes can lose to another, without waiting.
        connection.exec_driver_sql("BEGIN IMMEDIATE")


def upgrade(address: Address, lock_timeout: float = 30) -> None:
    """Create the store, or migrate it to this release's format, in one transaction."""
    from alembic.command import upgrade as run_migrations
    from alembic.config import Config

    with migrating(address, lock_timeout) as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", bundled("alembic").replace("%", "%%"))
        run_migrations(config, "head")


@contextmanager
def migrating(address: Address, lock_timeout: float = 30) -> Iterator[Connection]:
    """Hold the write lock of a store in any format, or of a new and empty one."""
    engine = _make_engine(address, lock_timeout)
    try:
        with _plain_errors(address), engine.connect() as connection:
            _lock(connection)
            yield connection
            connection.commit()
    finally:
        engine.dispose()


def insert_rows(
    connection: Connection, table: Table, rows: Iterable[Sequence[Any]], replace: bool = False
) -> None:
    """Insert whole rows, or `replace` those with the same key.

    Many rows go in each statement, as tuples: SQLAlchemy's handling of each row's parameters
    would take five times as long as the database does.
    """
    mark = "%s" if connection.dialect.name == "postgresql" else "?"
    rows = iter(rows)
    while batch := list(islice(rows, _ROWS_PER_INSERT)):
        if len(batch) == _ROWS_PER_INSERT:
            sql = _insert_sql(table, _ROWS_PER_INSERT, mark, replace)
            connection.exec_driver_sql(sql, tuple(chain.from_iterable(batch)))
        else:
            connection.exec_driver_sql(_insert_sql(table, 1, mark, replace), [*map(tuple, batch)])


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


@contextmanager
def _plain_errors(address: Address) -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        raise address.fault(error.orig or error) from None
    except sqlite3.Error as error:
        raise address.fault(error) from None


def _open_sqlite(address: Address, timeout: float) -> sqlite3.Connection:
    try:
        os.makedirs(os.path.dirname(address.target), 0o700, exist_ok=True)
        # Only a new file is opened: closing a descriptor would drop this process's locks on it.
        with suppress(FileExistsError):
            path = os.path.realpath(address.target)
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    except OSError as error:
        raise address.fault(error) from None
    connection = connect_sqlite(address, timeout)
    deadline = time.monotonic() + timeout
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # Changing the mode does not wait for a rival that is creating the same store.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                connection.close()
                raise
            time.sleep(0.01)
    for pragma in ("synchronous = FULL", "secure_delete = ON", "journal_size_limit = 16000000"):
        connection.execute(f"PRAGMA {pragma}")
    return connection
