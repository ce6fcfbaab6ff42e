"""What a kind of database must provide. `sqlite.py` and `postgres.py` hold all that differs."""

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any

from spamfilter.errors import StoreCorruptError, StoreError, StoreLockedError, StoreVersionError

Driver = Any  # a connection of sqlite3 or psycopg, which begins no transaction by itself

PATIENCE = 5  # seconds for which scoring waits
OWN_VERSION_TABLE, USUAL_VERSION_TABLE = "spamfilter_version", "alembic_version"


class MiscountedError(StoreCorruptError):
    """A model's counts are not what its readable lessons add up to. A rebuild mends that."""


class Database(ABC):
    """Where a store is. `str()` gives that without a password."""

    target: str  # a file's absolute path, or a URL
    path: str | None = None  # the file, if there is one
    is_shared = True  # whether other processes can open it
    dialect: str  # SQLAlchemy's
    placeholder: str
    version_table: str  # of a new store

    @property
    @abstractmethod
    def errors(self) -> tuple[type[Exception], ...]:
        """The errors that `fault` can explain."""

    @abstractmethod
    def fault(self, error: BaseException) -> StoreError:
        """Turn a driver's or the system's error into a cause and a fix."""

    @abstractmethod
    def identity(self) -> int:
        """Return a number that changes if the store is replaced, or 0 if nothing is there."""

    @abstractmethod
    def connect(self, create: bool = False) -> Driver:
        """Open a connection. With `create`, make an empty database first if need be."""

    @abstractmethod
    def begin_reading(self, driver: Driver, is_urgent: bool) -> None:
        """Begin a transaction that sees one moment. An urgent one gives up after PATIENCE."""

    @abstractmethod
    def begin_writing(self, driver: Driver, timeout: float) -> None:
        """Begin a durable transaction that excludes every other writer, so none can deadlock."""

    @abstractmethod
    def lock(self, name: str) -> AbstractContextManager[bool]:
        """Yield whether a lock was free. It is held until the block or the process ends."""

    @abstractmethod
    def among(self, numbers: list[int]) -> tuple[str, str]:
        """Return the SQL that tests a column against these numbers, and its one parameter."""

    @abstractmethod
    def tables(self, driver: Driver) -> set[str]:
        """Return the names of the tables."""

    @abstractmethod
    def size(self, driver: Driver) -> int:
        """Return the store's size in bytes."""

    def note_erasure(self, driver: Driver) -> None:  # noqa: B027
        """Record that this transaction deletes text of which `erase` must leave no trace."""

    def erase(self, timeout: float) -> None:  # noqa: B027
        """Finish any erasure. A server follows its own policy for dead rows."""

    def damage(self, driver: Driver) -> str | None:
        """Return the first thing that the database finds wrong with its own files."""
        return None

    def check_rights(self, driver: Driver, tables: list[str]) -> str | None:
        """Raise StoreError unless our role may change these tables. Return the role, if any."""
        return None

    def corrupt(self, cause: str) -> StoreCorruptError:
        """Return the error for a store that is damaged."""
        return StoreCorruptError(f"the store {self} is corrupt ({cause})", "run spamfilter doctor")

    def miscounted(self, cause: str) -> MiscountedError:
        """Return the error for lessons that cannot be taken out of the counts."""
        return MiscountedError(*self.corrupt(cause).args)

    def locked(self) -> StoreLockedError:
        """Return the error for a wait that took too long."""
        return StoreLockedError(f"the store {self} is locked by another process", "try again")

    def too_new(self, sign: str) -> StoreVersionError:
        """Return the error for a store that a later release has used."""
        cause = f"the store {self} was written by a newer release ({sign})"
        return StoreVersionError(cause, "upgrade spamfilter")


def milliseconds(seconds: float) -> int:
    """Return a timeout as both databases take it: above zero, and within 32 bits."""
    return min(math.ceil(1000 * seconds), 2**31 - 1)
