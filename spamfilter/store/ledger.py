"""One owner's lessons, within a transaction. Nothing else reads or writes their tables."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import zstandard
from sqlalchemy import BigInteger, ColumnElement, bindparam, cast, delete, func, select, true

from spamfilter.mail.packing import intact
from spamfilter.results import Selection
from spamfilter.store.schema import BY_A_USER, lessons, readings, retired
from spamfilter.store.transactions import Transaction

LABELS = ("spam", "ham")
_PER_QUERY = 500
# Mail that arrives together is much alike, so a block takes a quarter of the room of its lines.
# A trained dictionary would do as well, but would keep scraps of mail that has been forgotten.
LINES_PER_BLOCK = 256
READINGS_AT_ONCE = 4 * LINES_PER_BLOCK  # so that few blocks are left short, or are read twice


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
    bounded: bool = False
    replaced: str | None = None
    cap: int | None = None
    block: int = 0
    line: int = 0
    weight: int | None = None
    score: float | None = None

    def counted(self, weight: int | None, score: float | None) -> "Entry":
        """Return this lesson with another weight and score."""
        return Entry._make((*self[:-2], weight, score))

    @property
    def is_sound(self) -> bool:
        """Whether the row makes sense. SQLite lets any column hold anything."""
        return self.label in LABELS and _are_right(*map(type, self)) and (self.weight or 0) >= 0


class Totals(NamedTuple):
    """How many lessons a ledger holds."""

    spam: int
    ham: int
    pending: int


_NAMES = slice(3, 6)  # an entry's label, author and teacher
_MINE = lessons.c.owner == bindparam("mine")
_ENTRIES = select(lessons).where(_MINE)
_THESE_BLOCKS = readings.c.owner == bindparam("mine"), readings.c.id.in_(bindparam("among"))
_BLOCKS = select(readings.c.id, readings.c.data).where(*_THESE_BLOCKS)


def _indexed(*tests: ColumnElement[bool]) -> ColumnElement[bool]:
    """Ask an index for ids alone. For whole rows, SQLite would read all of the owner's instead."""
    return lessons.c.id.in_(select(lessons.c.id).where(_MINE, *tests).correlate(None))


_BY_IDENTITY = _ENTRIES.where(_indexed(lessons.c.identity.in_(bindparam("among"))))


class Ledger:
    """Reads and writes lessons. It does not touch the counts."""

    def __init__(self, transaction: Transaction, owner: str) -> None:
        self._transaction = transaction
        self.owner = owner
        self._names: dict[str, str] = {}

    def __len__(self) -> int:
        return int(self._run(select(func.count()).where(_MINE)).scalar())

    def entries(
        self, selection: Selection | None = None, newest: int = 0, checked: bool = True
    ) -> list[Entry]:
        """Return all or some lessons, oldest first. If `checked`, only those that are sound."""
        return self._newest(newest or None, *_tests(selection), checked=checked)[::-1]

    def on_the_wrong_side(self, selection: Selection, middle: float) -> list[Entry]:
        """Return the lessons whose score leans to the other label, newest first."""
        is_spam, score = lessons.c.label == "spam", lessons.c.score
        astray = (is_spam & (score < middle)) | (~is_spam & (score > middle))
        return self._newest(None, astray, *_tests(selection))

    def counted(
        self, most: int, selection: Selection | None = None, weighted: bool = False
    ) -> list[Entry]:
        """Return the newest lessons that have been counted, among those that match."""
        return self._newest(most, lessons.c.weight >= int(weighted), *_tests(selection))

    def reports(self, most: int, selection: Selection) -> list[Entry]:
        """Return the newest counted lessons that users gave the shared model, but for kept mail."""
        is_outright = (lessons.c.label == "spam") | ~lessons.c.inferred
        tests = lessons.c.weight >= 0, lessons.c.bounded, is_outright, *_tests(selection)
        return self._newest(most, *tests)

    def pending(self) -> list[Entry]:
        """Return the readable lessons that wait to be counted, oldest first."""
        return self.readable(self._newest(None, lessons.c.weight.is_(None))[::-1])

    def find(self, identities: Sequence[bytes], checked: bool = True) -> dict[bytes, list[Entry]]:
        """Return the lessons of these messages, by identity. Each author may have given one."""
        found: dict[bytes, list[Entry]] = {}
        for entry in map(Entry._make, self._among(_BY_IDENTITY, list(dict.fromkeys(identities)))):
            if checked and not entry.is_sound:
                raise self._transaction.reader.database.corrupt(f"lesson {entry.id} is damaged")
            found.setdefault(entry.identity, []).append(entry)
        return found

    def totals(self) -> Totals:
        """Count the lessons."""
        counted = func.count(lessons.c.weight)
        sums = (
            *(counted.filter(lessons.c.label == label) for label in LABELS),
            func.count() - counted,
        )
        return Totals(*self._run(select(*sums).where(_MINE)).one())

    def first_and_last(self) -> tuple[int | None, int | None]:
        """Return when the oldest and the newest lesson were taught."""
        times = select(cast(lessons.c.taught_at, BigInteger)).where(_MINE).limit(1)
        first, last = (times.order_by(order) for order in (lessons.c.id, lessons.c.id.desc()))
        return self._run(first).scalar(), self._run(last).scalar()

    def times_and_scores(self, selection: Selection) -> list[tuple[int, float | None]]:
        """Return when each lesson was taught and its score, oldest first."""
        query = select(lessons.c.taught_at, lessons.c.score).where(_MINE, *_tests(selection))
        return list(map(tuple, self._run(query.order_by(lessons.c.id))))

    def scores(self, label: str, most: int, with_reports: bool) -> list[float]:
        """Return the newest held-out scores of a class.

        A report is one user's correction, or one user's label that the other lessons dispute.
        """
        is_disputed = lessons.c.score < 0 if label == "spam" else lessons.c.score > 0
        is_shared_report = lessons.c.bounded & (lessons.c.correction | is_disputed)
        is_report = lessons.c.correction if self.owner else is_shared_report
        tests = _MINE, lessons.c.label == label, lessons.c.score.between(-1e6, 1e6)
        query = select(lessons.c.score).where(*tests, true() if with_reports else ~is_report)
        return list(self._run(query.order_by(lessons.c.id.desc()).limit(most)).scalars().all())

    def readings(self, entries: Sequence[Entry]) -> list[bytes | None]:
        """Return each lesson's packed reading, or None where it is lost."""
        return [data for _, data in self.with_readings(entries)]

    def readable(self, entries: Sequence[Entry]) -> list[Entry]:
        """Return those of some lessons that are not damaged."""
        sound = [entry for entry in entries if entry.is_sound]
        return [entry for entry, data in self.with_readings(sound) if intact(data)]

    def with_readings(self, entries: Sequence[Entry]) -> Iterator[tuple[Entry, bytes | None]]:
        """Yield each lesson with its packed reading, unless that is lost, a few at a time."""
        for start in range(0, len(entries), READINGS_AT_ONCE):
            some = entries[start : start + READINGS_AT_ONCE]
            wanted, found = _lines_by_block(some), {}
            for block, data in self._among(_BLOCKS, list(wanted)):
                lines = enumerate(_unpacked(data))
                found.update({(block, at): line for at, line in lines if at in wanted[block]})
            yield from ((entry, found.get((entry.block, entry.line)) or None) for entry in some)

    def add(
        self, entries: Sequence[Entry], packed: Sequence[bytes], new_ids: Sequence[int] = ()
    ) -> list[Entry]:
        """Append lessons and their readings. Lessons that had been here before need `new_ids`."""
        added = []
        for start in range(0, len(entries), LINES_PER_BLOCK):
            some = slice(start, start + LINES_PER_BLOCK)
            block = new_ids[start] if new_ids else entries[start].id
            self._transaction.insert(readings, [(self.owner, block, _packed(packed[some]))])
            added += [e._replace(block=block, line=line) for line, e in enumerate(entries[some])]
        self._transaction.insert(lessons, added)
        return added

    def rewrite(self, entries: Sequence[Entry]) -> None:
        """Store changed lessons."""
        self._transaction.insert(lessons, entries, replace=True)

    def reweigh(self, entries: Iterable[Entry]) -> None:
        """Store lessons' new caps, weights and scores."""
        rows = [(e.cap, e.weight, e.score, self.owner, e.id) for e in entries]
        self._transaction.update(lessons, ("cap", "weight", "score"), rows)

    def remove(self, entries: Sequence[Entry]) -> None:
        """Delete lessons and blank their readings. A block that is empty or damaged goes too."""
        doomed = _lines_by_block(entries)
        for block, data in self._among(_BLOCKS, list(doomed)):
            left = [b"" if at in doomed[block] else line for at, line in enumerate(_unpacked(data))]
            self._run(delete(readings).where(*_THESE_BLOCKS), among=[block])
            if any(left):
                self._transaction.insert(readings, [(self.owner, block, _packed(left))])
        statement = delete(lessons).where(_MINE, lessons.c.id.in_(bindparam("among")))
        for start in range(0, len(entries), _PER_QUERY):
            self._run(statement, among=[entry.id for entry in entries[start : start + _PER_QUERY]])

    def retired(self) -> set[bytes]:
        """Return the identities of dropped lessons that retraining must not take in again."""
        rows = self._run(select(retired.c.identity).where(retired.c.owner == bindparam("mine")))
        return set(rows.scalars())

    def set_retired(self, identities: set[bytes]) -> None:
        """Replace the identities that `retired` returns."""
        self._run(delete(retired).where(retired.c.owner == bindparam("mine")))
        self._transaction.insert(retired, ((self.owner, identity) for identity in identities))

    def _newest(
        self, most: int | None, *tests: ColumnElement[bool], checked: bool = True
    ) -> list[Entry]:
        query = _ENTRIES.where(*tests).order_by(lessons.c.id.desc()).limit(most)
        entries = []
        for values in map(list, self._run(query)):
            # A large ledger would otherwise hold its few names many thousand times over.
            values[_NAMES] = map(self._names.setdefault, values[_NAMES], values[_NAMES])
            entries.append(Entry._make(values))
        return [entry for entry in entries if entry.is_sound] if checked else entries

    def _among(self, statement: Any, values: Sequence[object]) -> Iterator[Any]:
        for start in range(0, len(values), _PER_QUERY):
            yield from self._run(statement, among=values[start : start + _PER_QUERY]).all()

    def _run(self, statement: Any, **parameters: object) -> Any:
        return self._transaction.connection.execute(statement, {"mine": self.owner, **parameters})


@lru_cache(256)
def _are_right(*types: type) -> bool:
    return all(map(issubclass, types, Entry.__annotations__.values()))


def _tests(selection: Selection | None) -> Iterator[ColumnElement[bool]]:
    for name, value in selection._asdict().items() if selection else ():
        if value is None or name in ("search", "doubtful"):  # the caller tests these
            continue
        if name == "ids":
            yield lessons.c.id.between(*value)
        elif name == "identity":
            yield _indexed(lessons.c.identity == value)
        elif name == "since":
            yield lessons.c.taught_at >= value
        elif name == "author" and value:
            yield _indexed(lessons.c.author == value, BY_A_USER)
        elif name == "teacher":  # "watch" also stands for "watch: first run" and its like
            yield func.substr(lessons.c.teacher + ":", 1, len(value) + 1) == f"{value}:"
        else:
            yield lessons.c[name] == value


def _lines_by_block(entries: Iterable[Entry]) -> dict[int, set[int]]:
    lines: dict[int, set[int]] = {}
    for entry in entries:
        lines.setdefault(entry.block, set()).add(entry.line)
    return lines


def _packed(lines: Sequence[bytes]) -> bytes:
    return zstandard.ZstdCompressor(3, write_checksum=True).compress(b"\n".join(lines))


def _unpacked(data: bytes) -> list[bytes]:
    """Return a block's lines, or none if it is damaged."""
    # As a stream, since the size that a damaged block claims may be more than there is memory.
    stream = zstandard.ZstdDecompressor().decompressobj()
    try:
        text = stream.decompress(data)
    except (zstandard.ZstdError, TypeError):
        return []
    return text.split(b"\n") if stream.eof else []
