"""The read path. It speaks to the driver directly, as a cold start cannot wait for SQLAlchemy."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from spamfilter.errors import StoreError, StoreVersionError
from spamfilter.models.counts import Counts, total
from spamfilter.models.textbook import Vocabulary
from spamfilter.store.address import Address
from spamfilter.store.pages import SLICES, pages_of, waiting
from spamfilter.tokens.tokenizer import Integers

# The Alembic revisions that this release knows, oldest first.
REVISIONS = ("0001",)
SHARED = ""  # the owner of the shared model
PATIENCE = 5  # seconds for which a reader waits


class State(NamedTuple):
    """What scoring needs from an owner's row in `models`. The defaults are an empty model."""

    owner: str
    revision: int = 0
    epoch: int = 0
    step: int = 0
    page_bits: int = 0
    keys: int = 0
    spam: int = 0
    ham: int = 0
    scale: float | None = None
    tokenizer: int | None = None


class Reader:
    """One lazy connection that only reads. A store that does not exist reads as empty."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._connection: Any = None
        self._errors: tuple[type[Exception], ...] = (sqlite3.Error, OSError)
        self._inode = 0
        self._is_pinned = False

    def close(self) -> None:
        """Drop the connection. The next read opens another."""
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def exists(self) -> bool:
        """Whether the store has been created. Raises StoreError if it cannot be used."""
        try:
            if not self.address.is_postgres and not self._is_same_file():
                self.close()
            if self._connection is not None:
                return True
            with self._pinned():
                return self._open()
        except self._errors as error:
            self.close()
            raise self.address.fault(error) from None

    def query(self, sql: str, *parameters: object) -> list[Any]:
        """Run a statement with `?` placeholders on a store that exists."""
        try:
            cursor = self._connection.execute(self._native(sql), parameters)
            return list(cursor.fetchall()) if cursor.description else []
        except self._errors as error:
            was_dropped = getattr(self._connection, "broken", False) and not self._is_pinned
            self.close()
            # A server that has restarted since the last read is no fault.
            if was_dropped and self.exists():
                with self._pinned():
                    return self.query(sql, *parameters)
            raise self.address.fault(error) from None

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Let several reads see one moment."""
        if not self.exists():
            yield
            return
        self.query("BEGIN ISOLATION LEVEL REPEATABLE READ" if self.address.is_postgres else "BEGIN")
        try:
            with self._pinned():
                yield
        finally:
            if self._connection is not None:
                self.query("ROLLBACK")

    def state(self, owner: str) -> State:
        """Return an owner's state."""
        rows = self.query(_STATE, owner) if self.exists() else None
        return State(*rows[0]) if rows else State(owner)

    def users(self) -> list[str]:
        """Return the users who have a model of their own."""
        return sorted(self.versions().keys() - {SHARED})

    def versions(self) -> dict[str, tuple[int, int]]:
        """Return the revision and the epoch of every model."""
        rows = self.query("SELECT owner, revision, epoch FROM models") if self.exists() else []
        return {owner: (revision, epoch) for owner, revision, epoch in rows}

    def pages(self, state: State, keys: Integers | None = None) -> Counts:
        """Return all the pages, or those on which these keys would be."""
        if not state.keys:
            return Counts.empty()
        sql = "SELECT data FROM weights WHERE owner = ? {} ORDER BY page"
        if keys is None:
            rows = self.query(sql.format(""), state.owner)
        else:
            among, listed = self._among(pages_of(keys, state.page_bits))
            rows = self.query(sql.format(f"AND page {among}"), state.owner, listed)
        return self._unpack(b"".join([row[0] for row in rows]))

    def changes(self, owner: str, after: int) -> dict[int, Counts]:
        """Return the journal's changes after a step, by step."""
        sql = "SELECT step, data FROM changes WHERE owner = ? AND step > ?"
        return {step: self._unpack(data) for step, data in self.query(sql, owner, after)}

    def unpaged(self, state: State) -> list[Counts]:
        """Return the parts of the journal that are not in the pages yet."""
        changes = self.changes(state.owner, state.step - SLICES) if state.step else {}
        return [waiting(change, step, state.step) for step, change in changes.items()]

    def weights(self, state: State, keys: Integers | None = None) -> Counts:
        """Return all of an owner's weights, or else some that are right for these keys."""
        pages, unpaged = self.pages(state, keys), self.unpaged(state)
        return total([pages, *unpaged]) if unpaged else pages

    def words(self, owner: str, keys: Integers | None = None) -> Counts:
        """Return an owner's word counts: all of them, or those of these keys."""
        sql, parameters = self.words_query(owner, keys)
        return word_counts(self.query(sql, *parameters) if self.exists() else [])

    def words_query(self, owner: str, keys: Integers | None) -> tuple[str, tuple[str, ...]]:
        """Return the driver's statement and parameters for `words`."""
        sql = "SELECT key, spam, ham, spam_messages, ham_messages FROM words WHERE owner = ? {}"
        among, listed = ("", "") if keys is None else self._among(keys)
        sql = sql.format(f"AND key {among} ORDER BY key" if among else "ORDER BY key")
        return self._native(sql), (owner, listed) if among else (owner,)

    def vocabulary(self, state: State) -> Vocabulary:
        """Return the summary of an owner's words."""
        if not state.revision:
            return Vocabulary.empty()
        sql = "SELECT spam_words, ham_words, histogram FROM models WHERE owner = ?"
        [(spam, ham, histogram)] = self.query(sql, state.owner)
        return Vocabulary(np.array([spam, ham]), self._unpack(histogram))

    @contextmanager
    def _pinned(self) -> Iterator[None]:
        """Make a lost connection an error, rather than a reason to open another."""
        before, self._is_pinned = self._is_pinned, True
        try:
            yield
        finally:
            self._is_pinned = before

    def _native(self, sql: str) -> str:
        return sql.replace("?", "%s") if self.address.is_postgres else sql

    def _among(self, numbers: Integers) -> tuple[str, str]:
        listed = str(numbers.tolist())
        if self.address.is_postgres:
            return "= ANY(?::bigint[])", f"{{{listed[1:-1]}}}"
        return "IN (SELECT value FROM json_each(?))", listed

    def _unpack(self, data: bytes) -> Counts:
        try:
            return Counts.unpack(data)
        except (ValueError, TypeError):
            raise self.address.corrupt("its counts cannot be read") from None

    def _is_same_file(self) -> bool:
        """Notice a store that has been removed, or replaced by a backup."""
        try:
            inode = os.stat(self.address.target).st_ino
        except FileNotFoundError:
            inode = 0
        known, self._inode = self._inode, inode
        return inode == known

    def _open(self) -> bool:
        if self.address.is_postgres:
            self._connection = connect_postgres(self.address, statement_timeout=PATIENCE)
            self._errors = (self._connection.Error, OSError)
            self._connection.autocommit = True
            listing = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        elif not self._inode:
            return False
        else:
            self._connection = connect_sqlite(self.address, PATIENCE)
            listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
        tables = {row[0] for row in self.query(listing)}
        has_revision = "alembic_version" in tables
        found = self.query("SELECT version_num FROM alembic_version") if has_revision else []
        if found == [(REVISIONS[-1],)]:
            return True
        self.close()
        if found and found[0][0] in REVISIONS:
            from spamfilter.store.writer import upgrade

            upgrade(self.address)
            return self._open()
        if found:
            raise StoreVersionError(
                f"the store {self.address} was written by a newer release (format"
                f" {found[0][0]!r}); upgrade spamfilter"
            )
        if tables - {"alembic_version"} and not self.address.is_postgres:
            raise self.address.corrupt("it holds other tables")
        return False


def word_counts(rows: Sequence[Sequence[int]]) -> Counts:
    """Return the rows of a `words_query` as a table."""
    table = np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, 5)
    return Counts(table[:, 0].copy(), table[:, 1:].astype(np.int32))


def connect_sqlite(address: Address, timeout: float) -> sqlite3.Connection:
    """Open a file that exists, with transactions left to the caller."""
    if os.path.isdir(address.target):
        raise StoreError(f"the store {address} is a folder; name a file")
    # Even a reader makes -wal and -shm files, and one without the right to write would leave
    # them behind in a form that locks the owner out.
    if not os.access(address.target, os.R_OK | os.W_OK):
        raise StoreError(
            f"the store {address} is read-only or closed to this user; mend its permissions,"
            " or go through the daemon"
        )
    return sqlite3.connect(address.target, timeout, isolation_level=None, check_same_thread=False)


def connect_postgres(address: Address, **timeouts: float) -> Any:
    """Connect, so that a server which has gone away is noticed within seconds."""
    try:
        import psycopg
    except ImportError:
        raise StoreError("PostgreSQL needs spamfilter's `postgres` extra; install it") from None
    try:
        connection = psycopg.connect(
            address.target, connect_timeout=3, tcp_user_timeout=1000 * PATIENCE, keepalives_idle=5
        )
        for name, seconds in timeouts.items():
            connection.execute("SELECT set_config(%s, %s, false)", (name, f"{seconds}s"))
        connection.commit()
    except psycopg.Error as error:
        raise address.fault(error) from None
    except UnicodeError:
        raise StoreError(f"the URL {address} has a % escape that is not UTF-8") from None
    return connection


_STATE = f"SELECT {', '.join(State._fields)} FROM models WHERE owner = ?"
