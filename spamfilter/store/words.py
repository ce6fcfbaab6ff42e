"""The `words` table as a whole. Scoring finds single words through the ModelReader."""

from collections.abc import Iterable, Iterator
from itertools import repeat

import numpy as np
import zstandard
from sqlalchemy import delete, func, select

from spamfilter.models.counts import Counts, occupied
from spamfilter.models.model import Vocabulary
from spamfilter.models.textbook import Words, add_words
from spamfilter.store.schema import words
from spamfilter.store.transactions import Transaction
from spamfilter.system.scratch import Place, ScratchFile
from spamfilter.tokens.tokenizer import KEY_BITS, WORD_BYTES, spell_words

MAX_IN_MEMORY = 300_000  # words
_RANGE_BITS = 5
_RECORD = np.dtype([("key", np.int64), ("row", np.int32, 4), ("spelling", f"S{WORD_BYTES}")])
_AT_ONCE = 20_000


class WordSums:
    """Word counts that are added up over any number of lessons. Iterates as pieces in key order.

    Spam makes up words without end. So beyond MAX_IN_MEMORY they go to a scratch file, by range of
    keys, and each range is added up by itself.
    """

    def __init__(self) -> None:
        self._parts: list[Words] = []
        self._on_disk: list[list[Place]] = [[] for _ in range(1 << _RANGE_BITS)]
        self._scratch = ScratchFile()

    def add(self, words: Words) -> None:
        """Add some lessons' words."""
        self._parts.append(words)
        if sum(len(part.counts) for part in self._parts) > MAX_IN_MEMORY:
            self._parts = [add_words(self._parts)]
            if len(self._parts[0].counts) > MAX_IN_MEMORY // 2:
                self._move_to_disk()

    def __iter__(self) -> Iterator[Words]:
        if not self._on_disk[0]:
            yield from [add_words(self._parts)] if self._parts else []
            return
        if self._parts:
            self._move_to_disk()
        for places in self._on_disk:
            pieces = (zstandard.decompress(self._scratch.read(place)) for place in places)
            records = np.frombuffer(b"".join(pieces), _RECORD)
            yield add_words([Words(Counts(records["key"], records["row"]), records["spelling"])])

    def _move_to_disk(self) -> None:
        counts, spellings = add_words(self._parts)
        self._parts = []
        records = np.empty(len(counts), _RECORD)
        records["key"], records["row"], records["spelling"] = counts.keys, counts.rows, spellings
        cuts = counts.keys.searchsorted(np.arange(1, 1 << _RANGE_BITS) << KEY_BITS - _RANGE_BITS)
        for places, piece in zip(self._on_disk, np.split(records, cuts), strict=True):
            places.append(self._scratch.append(zstandard.compress(piece.tobytes(), 1)))


def write_words(
    transaction: Transaction, owner: str, vocabulary: Vocabulary, pieces: Iterable[Words], sign: int
) -> Vocabulary:
    """Add word counts, or with a `sign` of -1 take them away. Return the new summary."""
    is_first = not vocabulary.size
    for counts, spellings in pieces:
        for start in range(0, len(counts), _AT_ONCE):
            some = slice(start, start + _AT_ONCE)
            keys, change = counts.keys[some], sign * counts.rows[some]
            old = 0 * change if is_first else transaction.reader.words(owner, keys).get(keys)
            new = old + change
            if new.min() < 0:
                raise transaction.reader.database.miscounted("its words differ from its lessons")
            vocabulary = vocabulary.after(old, new)
            kept = occupied(new)
            spelled = spell_words(keys[kept], spellings[some][kept])
            rows = zip(repeat(owner), keys[kept].tolist(), spelled, *new[kept].T.tolist())
            transaction.insert(words, rows, replace=not is_first)
            if gone := np.delete(keys, kept).tolist():
                doomed = delete(words).where(words.c.owner == owner, words.c.key.in_(gone))
                transaction.connection.execute(doomed)
    return vocabulary


def distinct_words(transaction: Transaction, owner: str) -> int:
    """Return how many rows an owner has."""
    return transaction.connection.scalar(select(func.count()).where(words.c.owner == owner)) or 0


def one_sided_words(
    transaction: Transaction, owner: str, least: int, limit: int
) -> set[tuple[str, int, int]]:
    """Return the words that lean furthest each way, and how many spam and ham held each.

    A word must be in `least` messages of the class that it leans to.
    """
    spam, ham = words.c.spam_messages, words.c.ham_messages
    mine = select(words.c.word, spam, ham).where(words.c.owner == owner).limit(limit)
    ways = (
        mine.where(own >= least).order_by(((own + 1.0) / (other + 1)).desc(), words.c.key)
        for own, other in ((spam, ham), (ham, spam))
    )
    return {tuple(row) for way in ways for row in transaction.connection.execute(way)}
