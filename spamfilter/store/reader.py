"""The one way to read the tables that scoring needs.

It speaks to the driver directly, as a cold start cannot wait for SQLAlchemy. It can read every
released format, so that mail is scored before a store has been migrated.

The weights lie in pages, under a short journal. A lesson touches a thousand scattered keys, and
rewriting their pages would take too long. So each change is one step of the journal, and each step
moves the waiting keys of one slice of the key range into the pages. The slices take turns, so every
change is in the pages SLICES steps later. The journal keeps more steps than that, for running
processes to keep up by.
"""

import time
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from spamfilter.errors import StoreError
from spamfilter.models.counts import Counts, run_starts, total
from spamfilter.models.model import Vocabulary
from spamfilter.store.database import OWN_VERSION_TABLE, USUAL_VERSION_TABLE, Database, Driver
from spamfilter.tokens.fields import TOKENIZER_VERSION
from spamfilter.tokens.tokenizer import KEY_BITS, Integers

# The Alembic revisions that this release knows, oldest first.
REVISIONS = ("0001", "0002", "0003")
SHARED = ""  # the owner of the shared model

SLICE_BITS = 5
SLICES = 1 << SLICE_BITS
JOURNAL_STEPS = 200

_EDGES = np.arange(SLICES + 1) << KEY_BITS - SLICE_BITS
_TABLES_OF_USERS = {"models", "senders", "watched_mailboxes"}
_TELLTALE_TABLES = {"lessons", "readings", "watched_copies"}


class Version(NamedTuple):
    """Enough of a model's row to tell whether it has changed."""

    revision: int = 0
    epoch: int = 0
    tokenizer: int = TOKENIZER_VERSION


class State(NamedTuple):
    """An owner's row in `models`, which explains the columns. The defaults are an empty model."""

    owner: str
    revision: int = 0
    epoch: int = 0
    step: int = 0
    page_bits: int = 0
    keys: int = 0
    spam: int = 0
    ham: int = 0
    scale: float | None = None
    tokenizer: int = TOKENIZER_VERSION
    last_id: int = 0
    retrained_at: int | None = None
    spam_words: int = 0
    ham_words: int = 0
    histogram: bytes = b""
    middle: float = 0.0
    authserv_id: str = ""

    @property
    def version(self) -> Version:
        """What changes with each write."""
        return Version(self.revision, self.epoch, self.tokenizer)


class ModelReader:
    """Reads within its connection's transaction. Without a `format`, the store reads as empty."""

    def __init__(self, database: Database, driver: Driver, format: str | None = None) -> None:
        self.database = database
        self.driver = driver
        self.format = format
        self.began = time.monotonic()  # the transaction sees all that was written before this

    def version_table(self) -> tuple[str, bool]:
        """Return the table that names our format, and whether it is there."""
        tables = self.database.tables(self.driver)
        if OWN_VERSION_TABLE in tables:
            return OWN_VERSION_TABLE, True
        # Any application that uses Alembic may have this one.
        if USUAL_VERSION_TABLE in tables and len(tables & _TELLTALE_TABLES) > 1:
            return USUAL_VERSION_TABLE, True
        if tables and self.database.path:
            cause = f"{self.database} is not a spamfilter store: it holds other tables"
            raise StoreError(cause, "check the path")
        return self.database.version_table, False

    def read_format(self) -> None:
        """Find out which revision the store is in, and refuse one that we do not know."""
        table, exists = self.version_table()
        row = self.driver.execute(f"SELECT version_num FROM {table}").fetchone() if exists else None
        if row and row[0] not in REVISIONS:
            raise self.database.too_new(f"format {row[0]!r}")
        self.format = row[0] if row else None

    def versions(self, owner: str | None = None) -> dict[str, Version]:
        """Return the version of every model, or of one."""
        sql = "SELECT owner, revision, epoch, tokenizer FROM models"
        rows = self._rows(sql) if owner is None else self._rows(f"{sql} WHERE owner = ?", owner)
        if not all(isinstance(row[3], int) for row in rows):
            raise self.database.corrupt("a model's tokenizer is no number")
        return {row[0]: Version(*row[1:]) for row in rows}

    def users(self, name: str | None = None) -> set[str]:
        """Return the names of all the users who have data, or of one."""
        sources = ["SELECT author AS name FROM lessons WHERE owner = '' AND author != ''"]
        tables = self.database.tables(self.driver) if self.format else set()
        sources += [f"SELECT owner FROM {table}" for table in tables & _TABLES_OF_USERS]
        sql = f"SELECT DISTINCT name FROM ({' UNION ALL '.join(sources)}) AS names WHERE name"
        rows = self._rows(f"{sql} = ?", name) if name else self._rows(f"{sql} != ''")
        return {row[0] for row in rows if isinstance(row[0], str)}

    def checksum(self) -> list[Any]:
        """Return something small that changes whenever any model does."""
        return self._rows("SELECT count(*), sum(revision), sum(epoch & 1073741823) FROM models")

    def state(self, owner: str) -> State:
        """Return an owner's state. A column that the store's format lacks takes its default."""
        cursor = self.format and self._run("SELECT * FROM models WHERE owner = ?", owner)
        if not cursor or not (rows := cursor.fetchall()):
            return State(owner)
        kinds = State.__annotations__
        named = zip((column[0] for column in cursor.description), rows[0], strict=True)
        state = State(**{name: value for name, value in named if name in kinds})
        is_typed = all(map(isinstance, state, kinds.values()))
        if not is_typed or min(state.spam, state.ham) < 0 or not 0 <= state.page_bits < 32:
            raise self.database.corrupt("a model's totals cannot be read")
        return state

    def pages(self, state: State, keys: Integers | None = None) -> Counts:
        """Return all the pages, or those on which these keys would be."""
        pages = None if keys is None else pages_of(keys, state.page_bits)
        rows = self._listed("data", "weights", state.owner, "page", pages) if state.keys else []
        return self._unpack([row[0] for row in rows])

    def changes(self, state: State, after: int) -> dict[int, Counts]:
        """Return the journal's changes after a step, by step."""
        sql = f"SELECT step, data FROM changes WHERE owner = ? AND step BETWEEN {after + 1} AND ?"
        rows = self._rows(sql, state.owner, state.step)
        return {step: self._unpack([data], may_be_negative=True) for step, data in rows}

    def unpaged(self, state: State) -> list[Counts]:
        """Return the parts of the journal that are not in the pages yet."""
        changes = self.changes(state, state.step - SLICES) if state.step else {}
        return [waiting(change, step, state.step) for step, change in changes.items()]

    def weights(self, state: State, keys: Integers | None = None) -> Counts:
        """Return all of an owner's weights, or else some that are right for these keys."""
        pages, unpaged = self.pages(state, keys), self.unpaged(state)
        return total([pages, *unpaged]) if unpaged else pages

    def words(self, owner: str, keys: Integers | None = None) -> Counts:
        """Return an owner's word counts: all of them, or those of these distinct keys."""
        columns = "key, spam, ham, spam_messages, ham_messages"
        rows = self._listed(columns, "words", owner, "key", keys)
        try:
            table = np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, 5)
        except (ValueError, TypeError, OverflowError):
            raise self.database.corrupt("a word's counts are no numbers") from None
        return self._checked(Counts(table[:, 0].copy(), table[:, 1:].astype(np.int32)))

    def vocabulary(self, state: State) -> Vocabulary:
        """Return the summary of an owner's words."""
        histogram = self._unpack([state.histogram])
        return Vocabulary(np.array([state.spam_words, state.ham_words]), histogram)

    def _listed(
        self, columns: str, table: str, owner: str, key: str, keys: Integers | None
    ) -> list[Any]:
        sql = f"SELECT {columns} FROM {table} WHERE owner = ? {{}} ORDER BY {key}"
        if keys is None:
            return self._rows(sql.format(""), owner)
        test, listed = self.database.among(keys.tolist())
        return self._rows(sql.format(f"AND {key} {test}"), owner, listed)

    def _rows(self, sql: str, *parameters: object) -> list[Any]:
        return list(self._run(sql, *parameters).fetchall()) if self.format else []

    def _run(self, sql: str, *parameters: object) -> Any:
        return self.driver.execute(sql.replace("?", self.database.placeholder), parameters)

    def _unpack(self, pieces: list[bytes], may_be_negative: bool = False) -> Counts:
        try:
            return self._checked(Counts.unpack(b"".join(pieces)), may_be_negative)
        except (ValueError, TypeError):
            raise self.database.corrupt("its counts cannot be read") from None

    def _checked(self, counts: Counts, may_be_negative: bool = False) -> Counts:
        keys = counts.keys
        if len(keys) and (
            keys[0] < 0
            or keys[-1] >> KEY_BITS
            or (keys[1:] <= keys[:-1]).any()
            or not (may_be_negative or counts.rows.min() >= 0)
        ):
            raise self.database.corrupt("its counts make no sense")
        return counts


def pages_of(keys: Integers, page_bits: int) -> Integers:
    """Return the pages on which these keys belong, each once and in order."""
    pages = np.sort(keys >> KEY_BITS - page_bits)
    return pages.compress(run_starts(pages))


def waiting(change: Counts, step: int, now: int) -> Counts:
    """Return the part of the change at `step` that is not in the pages after step `now`."""
    return change.where(((change.keys >> KEY_BITS - SLICE_BITS) - step) % SLICES > now - step)


def due(change: Counts, now: int) -> Counts:
    """Return the part of a change that step `now` moves into the pages."""
    first, last = change.keys.searchsorted(_EDGES[now % SLICES :][:2]).tolist()
    return Counts(change.keys[first:last], change.rows[first:last])
