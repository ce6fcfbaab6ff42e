"""The record of verdicts: what was decided about each recent message, and daily counts.

Searching a million rows takes SQL too long, and SQLite folds only ASCII's case. So each full block
of rows also has its text in `verdict_texts`, folded, in one piece. Beside it is a Bloom filter of
the text's 4-grams, by which a search passes over most blocks. All that is only a cache: a block
that is not there is searched from its rows.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from itertools import count
from typing import Any

import lz4.block  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Select, delete, func, select, update

from spamfilter.results import JudgedDay, PastVerdict, VerdictQuery
from spamfilter.settings import Settings
from spamfilter.store.schema import IS_JUNKED, judged, lessons, verdict_texts, verdicts
from spamfilter.store.store import Store
from spamfilter.store.transactions import Transaction

Grams = NDArray[np.uint32]

KEPT_DAYS = 400
OUTCOMES = ("spam", "ham", "unsure", "error")
MAX_ROWS = 1_000_000
BLOCK = 1000  # rows
# These bound the upkeep in one write, for which other writers wait.
PRUNED_AT_ONCE = 20_000
CACHED_AT_ONCE = 20  # blocks

GRAM_BITS = 18  # a block's 4-grams set about a quarter of its filter's bits
BLOCKS_AT_ONCE = 50
FEW = 5000  # rows of one user, which are quicker to read than the blocks that they lie in

_ID = verdicts.c.id
_SEARCHED = ("name", "sender", "subject", "message_id", "queue_id")
# A row as a line of text: "user|verdict", a tab, and what can be searched.
_LINE = sum(
    (verdicts.c[name] + " " for name in _SEARCHED),
    start=verdicts.c.owner + "|" + verdicts.c.verdict + "\t",
)
_BEYOND_DOUBT = ("gtube", "blocked-sender", "taught")  # rules by which a person has decided

# A message that its owner has since moved or trained needs no review. The index is asked for ids
# alone, as for whole rows SQLite would read all of the owner's lessons instead.
_INDEX, _THEIRS = lessons.alias(), ("", verdicts.c.owner)
_TAUGHT = select(lessons.c.label).where(
    _INDEX.c.owner.in_(_THEIRS),
    _INDEX.c.identity == verdicts.c.identity,
    _INDEX.c.author.in_(_THEIRS),
    (lessons.c.owner == _INDEX.c.owner) & (lessons.c.id == _INDEX.c.id),
    ~lessons.c.inferred,
)
_REVIEWED = func.coalesce(
    func.nullif(verdicts.c.reviewed, ""), _TAUGHT.limit(1).scalar_subquery(), ""
)
_COLUMNS = (*list(verdicts.columns)[:-1], _REVIEWED)


class VerdictRecord:
    """The verdicts that one user may see, or else everyone's."""

    def __init__(self, store: Store, settings: Settings, user: str | None) -> None:
        self._store, self._settings, self._user = store, settings, user

    def add(
        self, by: str, counts: Mapping[tuple[str, str, str], int], rows: Sequence[PastVerdict] = ()
    ) -> None:
        """Record what "serve" or "watch" judged. `counts` are by (user or "", day, outcome)."""
        if (counts or rows) and self._store.format():
            with self._store.writing() as transaction:
                _add_counts(transaction, by, counts)
                _append(transaction, rows, self._settings.verdicts_since)

    def find(self, query: VerdictQuery, limit: int = 0) -> list[PastVerdict]:
        """Return the newest `limit` verdicts that match, or all for 0, newest first."""
        if not self._store.format():
            return []
        visible = query._replace(user=self._user) if self._user else query
        with self._store.reading() as transaction:
            return _find(transaction, visible, self._settings.verdicts_since, limit)

    def mark_reviewed(self, ids: Sequence[int], label: str) -> None:
        """Note what a person said of these messages. An empty label takes that back."""
        tests = _tests(VerdictQuery(user=self._user, ids=tuple(ids)))
        with self._store.writing() as transaction:
            transaction.connection.execute(update(verdicts).where(*tests).values(reviewed=label))


def judged_days(transaction: Transaction, user: str | None) -> tuple[JudgedDay, ...]:
    """Return one user's days, or everyone's, oldest first."""
    sums = (func.sum(judged.c.messages).filter(judged.c.outcome == each) for each in OUTCOMES)
    query = select(judged.c.day, *sums).group_by(judged.c.day).order_by(judged.c.day)
    rows = transaction.connection.execute(query.where(judged.c.owner == user) if user else query)
    return tuple(JudgedDay(day, *(int(n or 0) for n in counts)) for day, *counts in rows)


def last_judged(transaction: Transaction) -> int | None:
    """Return the time of the newest verdict, if any is kept."""
    newest = select(verdicts.c.judged_at).order_by(_ID.desc()).limit(1)
    return transaction.connection.execute(newest).scalar()


def erase_verdicts(transaction: Transaction, user: str | None, message_ids: Sequence[str]) -> None:
    """Delete the verdicts on these messages: one user's, or else everyone's."""
    run, erased = transaction.connection.execute, 0
    doomed, whose = sorted(set(message_ids) - {""}), list(_tests(VerdictQuery(user=user)))
    for start in range(0, len(doomed), BLOCK):
        named = verdicts.c.message_id.in_(doomed[start : start + BLOCK])
        erased += run(delete(verdicts).where(named, *whose)).rowcount
    if erased:
        transaction.note_erasure()
        refresh_texts(transaction)


def refresh_texts(transaction: Transaction) -> None:
    """Cache all the text afresh, after rows have been erased or imported."""
    transaction.connection.execute(delete(verdict_texts))
    _cache_texts(transaction)


def _add_counts(
    transaction: Transaction, judge: str, counts: Mapping[tuple[str, str, str], int]
) -> None:
    """Add messages, counted by (user, day, outcome), and drop the days that are too old."""
    run, days = transaction.connection.execute, {day for _, day, _ in counts}
    stored = run(select(judged).where(judged.c.day.in_(days), judged.c.judge == judge))
    before = {(row.owner, row.day, row.outcome): row.messages for row in stored}
    rows = (
        (day, owner, judge, outcome, messages + before.get((owner, day, outcome), 0))
        for (owner, day, outcome), messages in counts.items()
    )
    transaction.insert(judged, rows, replace=True)
    run(delete(judged).where(judged.c.day < str(date.today() - timedelta(KEPT_DAYS))))


def _append(transaction: Transaction, rows: Sequence[PastVerdict], since: int) -> None:
    """Append verdicts. Drop those from before `since`, and the oldest beyond the cap."""
    ids = _ids(transaction)
    rows = [row for row in rows if row.judged_at >= since]
    transaction.insert(verdicts, map(_storable, count(ids.stop), rows))
    _prune(transaction, range(ids.start, ids.stop + len(rows)), since, PRUNED_AT_ONCE + len(rows))
    _cache_texts(transaction, CACHED_AT_ONCE + len(rows) // BLOCK)


def _find(
    transaction: Transaction, query: VerdictQuery, since: int, limit: int
) -> list[PastVerdict]:
    wanted = select(*_COLUMNS).where(verdicts.c.judged_at >= since, *_tests(query))
    if query.least_sure:
        wanted = wanted.where(IS_JUNKED, verdicts.c.rule.not_in(_BEYOND_DOUBT))
        return _rows(transaction, wanted.order_by(verdicts.c.probability, _ID), limit)
    wanted = wanted.order_by(_ID.desc())
    if not query.search.split():
        return _rows(transaction, wanted, limit)
    found: list[PastVerdict] = []
    for ids in _search(transaction, query):
        found += _rows(transaction, wanted.where(_ID.in_(ids)), limit and limit - len(found))
        if limit and len(found) == limit:
            break
    return found


def _cache_texts(transaction: Transaction, most: int | None = None) -> None:
    """Cache the text of the newest full blocks that lack it."""
    ids = _ids(transaction)
    cached = set(transaction.connection.execute(select(verdict_texts.c.block)).scalars())
    full = range(ids.start // BLOCK + 1, ids.stop // BLOCK)
    missing = [block for block in reversed(full) if block not in cached][:most]
    texts = ((block, _text(transaction, block)) for block in missing)
    rows = ((n, "", _bloom_filter(text, n), lz4.block.compress(text)) for n, text in texts)
    transaction.insert(verdict_texts, rows)


def _storable(id: int, row: PastVerdict) -> Sequence[object]:
    # With few distinct probabilities, a write touches few pages of their index.
    values = id, row.user, row.judged_at, row.verdict, round(row.probability, 4), *row[5:]
    from_outside = row.sender, row.name, row.subject, row.message_id, row.queue_id, row.place
    if "".join(from_outside).isprintable():
        return values
    # PostgreSQL refuses a NUL, and neither database takes a file name that is not UTF-8.
    return [
        each.encode(errors="replace").decode().replace("\0", "?") if isinstance(each, str) else each
        for each in values
    ]


def _ids(transaction: Transaction) -> range:
    ends = (select(end(_ID)).scalar_subquery() for end in (func.min, func.max))
    first, last = transaction.connection.execute(select(*ends)).one()
    return range(first, last + 1) if last else range(1, 1)


def _prune(transaction: Transaction, ids: range, since: int, most: int) -> None:
    """Rows are in order of time, so those that go are the first."""
    run, furthest = transaction.connection.execute, min(ids.start + most, ids.stop)
    live = select(_ID).where(furthest > _ID, verdicts.c.judged_at >= since).order_by(_ID)
    first_kept = max(run(live.limit(1)).scalar() or furthest, ids.stop - MAX_ROWS)
    if first_kept > ids.start:
        run(delete(verdicts).where(first_kept > _ID))
        run(delete(verdict_texts).where(verdict_texts.c.block <= first_kept // BLOCK))


def _tests(query: VerdictQuery) -> Iterator[ColumnElement[bool]]:
    if query.user is not None:
        yield verdicts.c.owner == query.user
    if query.verdict:
        yield verdicts.c.verdict == query.verdict
    if query.ids is not None:
        yield _ID.in_(query.ids)
    if query.before:
        yield query.before > _ID
    if query.unreviewed:
        yield _REVIEWED == ""


def _rows(transaction: Transaction, wanted: Select[Any], limit: int) -> list[PastVerdict]:
    return list(map(PastVerdict._make, transaction.connection.execute(wanted.limit(limit or None))))


def _search(transaction: Transaction, query: VerdictQuery) -> Iterator[list[int]]:
    """Yield the ids, from the newest back, of the rows that hold every word."""
    words = [_folded(word.strip("<>") or word) for word in query.search.split()]

    def matching(lines: Iterable[tuple[int, bytes]]) -> list[int]:
        texts = ((id, line.partition(b"\t")[2]) for id, line in lines)
        return [id for id, text in texts if all(word in text for word in words)]

    if query.user is not None:
        theirs = select(_ID).where(*_tests(query)).limit(FEW + 1).subquery()
        if transaction.connection.execute(select(func.count(theirs.c.id))).scalar_one() <= FEW:
            yield matching(_lines(transaction, *_tests(query)).items())
            return
    # This spares most of the rows that the other tests of the query would refuse.
    whose = _folded(f"{query.user or ''}|{query.verdict or ''}")
    for block, text in _texts(transaction, query.before, words):
        if all(needle in text for needle in (*words, whose)):
            lines = list(enumerate(text.split(b"\n"), block * BLOCK))
            for needle in (*words, whose):
                lines = [(id, line) for id, line in lines if needle in line]
            if ids := matching(lines):
                yield ids


def _texts(
    transaction: Transaction, before: int, words: list[bytes]
) -> Iterator[tuple[int, bytes]]:
    """Yield the blocks that may hold these words, newest first, each with its text."""
    run, ids, column = transaction.connection.execute, _ids(transaction), verdict_texts.c
    grams = np.concatenate([_grams(word) for word in words])
    blocks = range(min(before or ids.stop, ids.stop) // BLOCK, ids.start // BLOCK - 1, -1)
    for start in range(0, len(blocks), BLOCKS_AT_ONCE):
        some = blocks[start : start + BLOCKS_AT_ONCE]
        filters = run(select(column.block, column.grams).where(column.block.in_(some)))
        lacking = {block for block, bits in filters if not _may_hold(bits, grams, block)}
        likely = [block for block in some if block not in lacking]
        texts = run(select(column.block, column.data).where(column.block.in_(likely)))
        cached = {row.block: row.data for row in texts}
        for block in likely:
            data = cached.get(block)
            yield block, lz4.block.decompress(data) if data else _text(transaction, block)


def _text(transaction: Transaction, block: int) -> bytes:
    """Return a line for each id in a block, which is empty if that row has gone."""
    ids = range(block * BLOCK, (block + 1) * BLOCK)
    lines = _lines(transaction, _ID.between(ids[0], ids[-1]))
    return b"\n".join([lines.get(id, b"") for id in ids])


def _lines(transaction: Transaction, *tests: ColumnElement[bool]) -> dict[int, bytes]:
    rows = transaction.connection.execute(select(_ID, _LINE).where(*tests)).all()
    return {id: _folded(line).replace(b"\n", b" ") for id, line in rows}


def _folded(text: str) -> bytes:
    return text.casefold().encode(errors="replace")


def _bloom_filter(text: bytes, block: int) -> bytes:
    is_set = np.zeros(1 << GRAM_BITS, bool)
    is_set[_hashed(_grams(text), block)] = True
    return np.packbits(is_set, bitorder="little").tobytes()


def _may_hold(bloom_filter: bytes, grams: Grams, block: int) -> bool:
    return all(bloom_filter[bit // 8] >> bit % 8 & 1 for bit in _hashed(grams, block).tolist())


def _grams(text: bytes) -> Grams:
    """Return each run of four bytes, as a number."""
    return np.ndarray(max(len(text) - 3, 0), "<u4", text, strides=1)


def _hashed(grams: Grams, block: int) -> Grams:
    """Each block has its own odd multiplier, so that no word collides with a common one in all."""
    multiplier = 0x9E3779B1 * (2 * block + 1) % (1 << 32)
    return grams * np.uint32(multiplier) >> np.uint32(32 - GRAM_BITS)
