"""One store, as a process holds it. Any number of threads may use it at once."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from threading import get_ident
from typing import TYPE_CHECKING

from spamfilter.errors import SettingsError, StoreError, StoreMissingError
from spamfilter.models.starter import BUNDLED
from spamfilter.settings import Settings
from spamfilter.store.cache import Cache
from spamfilter.store.database import Database
from spamfilter.store.reader import REVISIONS, ModelReader
from spamfilter.store.sqlite import Memory, Sqlite

if TYPE_CHECKING:
    from spamfilter.store.transactions import Engine, Transaction


def database_at(address: str) -> Database:
    """Read a path, a `sqlite:///` URL, a `postgresql://` URL or `:memory:`."""
    if address in (":memory:", "sqlite:///:memory:"):
        return Memory()
    scheme, separator, rest = address.partition("://")
    if separator and scheme.partition("+")[0].lower() in ("postgresql", "postgres"):
        from spamfilter.store.postgres import Postgres

        return Postgres(f"postgresql://{rest}")
    if separator and scheme.lower() != "sqlite":
        raise SettingsError(f"a store is a path or a postgresql:// URL, not a {scheme}:// URL")
    return Sqlite(rest.removeprefix("/") if separator else address)


class Store:
    """Hands out snapshots and transactions. A connection serves one of them at a time.

    `on_outdated` is called whenever a model proves to be from an older tokenizer.
    """

    def __init__(
        self,
        settings: Settings,
        max_age: float = 0,
        on_outdated: Callable[["Store"], None] = lambda store: None,
    ) -> None:
        self.database = database_at(settings.db or "")
        self.lock_timeout = settings.lock_timeout
        self.starter = BUNDLED if settings.starter is True else settings.starter or None
        self.cache = Cache(self.peek, self.starter, max_age, lambda: on_outdated(self))
        self._idle: list[tuple[int, ModelReader]] = []
        self._engines: dict[int, Engine] = {}  # by the database's identity
        self._writing: dict[int, Transaction] = {}  # by thread; a writer's reads join its own

    def format(self) -> str | None:
        """Return the store's revision, or None if it has not been created."""
        with self.peek() as reader:
            return reader.format

    def require(self) -> None:
        """Refuse an address at which there is no store, so that a mistyped one is noticed."""
        if not self.format():
            raise StoreMissingError(f"nothing has been learned at {self.database}")

    @contextmanager
    def peek(self) -> Iterator[ModelReader]:
        """Read one moment of the counts, without SQLAlchemy and without changing anything."""
        if own := self._writing.get(get_ident()):
            yield ModelReader(self.database, own.reader.driver, own.reader.format)
            return
        reader = None
        try:
            identity, reader = self._begin()
            if identity and reader.format != REVISIONS[-1]:
                reader.read_format()
            yield reader
            if identity:
                reader.driver.rollback()
                self._idle.append((identity, reader))
            reader = None
        except self.database.errors as error:
            raise self.database.fault(error) from None
        finally:
            if reader and reader.driver:
                reader.driver.close()

    def reading(self) -> AbstractContextManager["Transaction"]:
        """Read one moment of every table, without holding up any writer."""
        own = self._writing.get(get_ident())
        return nullcontext(own) if own else self._engine().transaction()

    @contextmanager
    def writing(self) -> Iterator["Transaction"]:
        """Hold the write lock, and commit durably unless the block raises."""
        with self._engine().transaction(self.lock_timeout) as transaction:
            self._writing[get_ident()] = transaction
            try:
                yield transaction
            finally:
                del self._writing[get_ident()]
        self.cache.expire()

    def erase(self) -> None:
        """Leave no trace of forgotten text in the database's files."""
        try:
            try:
                self.database.erase(self.lock_timeout)
            except self.database.errors as error:
                raise self.database.fault(error) from None
        except StoreError as error:
            cause = f"unlearned, but not yet erased: {error.cause}"
            raise type(error)(cause, f"{error.fix}, and forget it again") from None

    def close(self) -> None:
        """Drop the idle connections. The store opens again when it is next used."""
        with suppress(IndexError):
            while True:
                self._idle.pop()[1].driver.close()
        with suppress(KeyError):
            while True:
                self._engines.popitem()[1].close()

    def _begin(self) -> tuple[int, ModelReader]:
        identity = self.database.identity()
        with suppress(IndexError):
            while True:
                known, reader = self._idle.pop()
                # A file that was replaced, or a server that has restarted, is no fault.
                with suppress(*self.database.errors):
                    if known == identity:
                        self.database.begin_reading(reader.driver, is_urgent=True)
                        return identity, ModelReader(self.database, reader.driver, reader.format)
                reader.driver.close()
        reader = ModelReader(self.database, self.database.connect() if identity else None)
        if identity:
            self.database.begin_reading(reader.driver, is_urgent=True)
        return identity, reader

    def _engine(self) -> "Engine":
        """Return the engine of the store that is there now, created or migrated if need be."""
        from spamfilter.store.transactions import Engine, migrate

        if self.format() != REVISIONS[-1]:
            migrate(self.database, self.lock_timeout)
        identity = self.database.identity()
        if not (engine := self._engines.get(identity)):
            self.close()
            engine = self._engines.setdefault(identity, Engine(self.database))
        return engine
