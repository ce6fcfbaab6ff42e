"""One owner's lessons, within a transaction."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, select

from spamfilter.errors import StoreError
from spamfilter.learning.lesson import Lesson, Source
from spamfilter.store.schema import lessons, readings, retired
from spamfilter.store.writer import insert_rows

_PER_QUERY = 500


class Entry(NamedTuple):
    """A row of `lessons`, which explains the columns."""

    owner: str
    id: int
    identity: bytes
    label: str
    author: str
    teacher: str
    taught_at: int
    inferred: bool
    correction: bool
    weight: int | None = None
    score: float | None = None

    def counted(self, weight: int | None, score: float | None) -> "Entry":
        """Return this lesson with another weight and score."""
        return Entry(*self[:-2], weight, score)

    @property
    def is_mistake(self) -> bool:
        """Whether the message scored on the wrong side before it was learned."""
        return self.score is not None and (self.score > 0) != (self.label == "spam")


class MissingReadingError(StoreError):
    """A lesson has gone since it was listed."""


_MINE = lessons.c.owner == bindparam("mine")
_ENTRIES = select(lessons).where(_MINE).order_by(lessons.c.id)
_BY_IDENTITY = select(lessons).where(_MINE, lessons.c.identity.in_(bindparam("among")))
_READINGS = select(readings.c.id, readings.c.data).where(
    readings.c.owner == bindparam("mine"), readings.c.id.in_(bindparam("among"))
)
_SCORES = (
    select(lessons.c.score)
    .where(_MINE, lessons.c.label == bindparam("label"), lessons.c.score.is_not(None))
    .where(~lessons.c.correction)
    .order_by(lessons.c.id.desc())
    .limit(bindparam("limit"))
)


class Ledger:
    """Reads and writes lessons. It does not touch the counts."""

    def __init__(self, connection: Connection, owner: str) -> None:
        self._connection = connection
        self.owner = owner

    def entries(self) -> list[Entry]:
        """Return every lesson, oldest first."""
        return [Entry(*row) for row in self._run(_ENTRIES)]

    def pending(self) -> list[Entry]:
        """Return the lessons that wait to be counted, oldest first."""
        return [Entry(*row) for row in self._run(_ENTRIES.where(lessons.c.weight.is_(None)))]

    def find(self, identities: Sequence[bytes]) -> dict[bytes, Entry]:
        """Return the lessons of these messages, by identity."""
        return {row.identity: Entry(*row) for row in self._among(_BY_IDENTITY, identities)}

    def readings(self, entries: Sequence[Entry]) -> list[bytes]:
        """Return each lesson's packed reading."""
        found = {row[0]: row[1] for row in self._among(_READINGS, [entry.id for entry in entries])}
        if len(found) < len(entries):
            raise MissingReadingError("a lesson's text is missing from the store; restore a backup")
        return [found[entry.id] for entry in entries]

    def scores(self, label: str, limit: int) -> list[float]:
        """Return the newest before-learning scores of a class, leaving out corrections."""
        return list(self._run(_SCORES, label=label, limit=limit).scalars().all())

    def new_entry(self, number: int, lesson: Lesson, source: Source) -> Entry:
        """Return the row for a lesson that is taught now, and not yet counted."""
        return Entry(
            self.owner,
            number,
            lesson.identity,
            lesson.label,
            source.author,
            source.teacher,
            int(time.time()),
            source.inferred,
            source.correction,
        )

    def add(self, entries: Sequence[Entry], packed: Iterable[bytes]) -> None:
        """Append lessons and their readings."""
        insert_rows(self._connection, lessons, entries)
        rows = ((self.owner, entry.id, data) for entry, data in zip(entries, packed, strict=True))
        insert_rows(self._connection, readings, rows)

    def rewrite(self, entries: Iterable[Entry]) -> None:
        """Store changed lessons."""
        insert_rows(self._connection, lessons, entries, replace=True)

    def remove(self, entries: Sequence[Entry]) -> None:
        """Delete lessons and their readings."""
        for table in (lessons, readings):
            statement = delete(table).where(
                table.c.owner == bindparam("mine"), table.c.id.in_(bindparam("among"))
            )
            for start in range(0, len(entries), _PER_QUERY):
                self._run(statement, among=[e.id for e in entries[start : start + _PER_QUERY]])

    def retired(self) -> set[bytes]:
        """Return the identities of dropped lessons that retraining must not take in again."""
        rows = self._run(select(retired.c.identity).where(retired.c.owner == bindparam("mine")))
        return set(rows.scalars())

    def set_retired(self, identities: set[bytes]) -> None:
        """Replace the identities that `retired` returns."""
        self._run(delete(retired).where(retired.c.owner == bindparam("mine")))
        insert_rows(self._connection, retired, ((self.owner, identity) for identity in identities))

    def _among(self, statement: Any, values: Sequence[object]) -> Iterator[Any]:
        for start in range(0, len(values), _PER_QUERY):
            yield from self._run(statement, among=values[start : start + _PER_QUERY]).all()

    def _run(self, statement: Any, **parameters: object) -> Any:
        return self._connection.execute(statement, {"mine": self.owner, **parameters})
