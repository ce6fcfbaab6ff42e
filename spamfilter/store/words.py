"""The `words` table as a whole. Scoring finds single words through the ModelReader."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np
from sqlalchemy import delete, func, select

from spamfilter.models.counts import occupied
from spamfilter.models.snapshot import Vocabulary
from spamfilter.models.textbook import Words
from spamfilter.store.schema import words
from spamfilter.store.transactions import Transaction
from spamfilter.tokens.tokenizer import spell_words

_AT_ONCE = 20_000


def add_words(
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
                raise transaction.reader.database.corrupt("its words differ from its lessons")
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
