"""Multinomial and Bernoulli naive Bayes, with Laplace smoothing. Unseen words are ignored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamfilter.models.adaptive import Floats
from spamfilter.models.counts import HAM, SPAM, Counts, Rows, run_starts, sum_by_key, total
from spamfilter.stats import smoothed_log_prob, smoothed_log_ratio
from spamfilter.tokens.fields import TEXTBOOK_FIELDS
from spamfilter.tokens.tokenizer import FIELD_MASK, KEY_BITS, KEY_MASK, Integers, Tokens

# A word's row: how often it occurred in spam and in ham, then in how many messages of each.
OCCURRENCES, MESSAGES = slice(0, 2), slice(2, 4)


class Words(NamedTuple):
    """Word counts, with each word's spelling."""

    counts: Counts
    spellings: NDArray[np.bytes_]


class Vocabulary(NamedTuple):
    """All that the models need to know about the words that a message does not hold."""

    occurrences: Integers  # of all words, in spam and in ham
    histogram: Counts  # for each n, how many words were in n spam, and how many in n ham

    @classmethod
    def empty(cls) -> "Vocabulary":
        """Return the summary of no words."""
        return cls(np.zeros(2, np.int64), Counts.empty())

    @property
    def size(self) -> int:
        """The number of distinct words."""
        return int(self.histogram.rows[:, SPAM].sum())

    def after(self, old: Rows, new: Rows) -> "Vocabulary":
        """Return the summary once some words' rows have changed."""
        change = (new - old)[:, OCCURRENCES].sum(axis=0)
        histogram = total([self.histogram, -_histogram(old), _histogram(new)])
        return Vocabulary(self.occurrences + change, histogram)


def counted(tokens: Tokens) -> Integers:
    """Return the places of the words that these models count."""
    return np.flatnonzero(tokens.words & FIELD_MASK < TEXTBOOK_FIELDS)


def count_words(tokens: Tokens, is_spam: Sequence[bool]) -> Words:
    """Count the words of labelled messages."""
    places = counted(tokens)
    tags = tokens.words.take(places)
    message_bits = 63 - KEY_BITS
    by_key = (tags & KEY_MASK) << message_bits | tags >> KEY_BITS
    order = by_key.argsort()
    by_key = by_key.take(order)
    keys = by_key >> message_bits
    is_first = run_starts(keys)
    columns = np.where(is_spam, SPAM, HAM).take(by_key & (1 << message_bits) - 1)
    cells = 4 * (is_first.cumsum() - 1) + columns
    cells = np.concatenate((cells, cells[run_starts(by_key)] + MESSAGES.start))
    keys = keys[is_first]
    rows = np.bincount(cells, minlength=4 * len(keys)).astype(np.int32).reshape(-1, 4)
    return Words(Counts(keys, rows), tokens.spellings.take(places.take(order[is_first])))


def add_words(parts: Sequence[Words]) -> Words:
    """Add word counts together."""
    counts, places = sum_by_key(
        np.concatenate([part.counts.keys for part in parts]),
        np.concatenate([part.counts.rows for part in parts]),
    )
    return Words(counts, np.concatenate([part.spellings for part in parts]).take(places))


def prior(messages: Integers) -> float:
    """Return the log-odds of the classes' message counts, smoothed only while one is zero."""
    return float(smoothed_log_ratio(messages[SPAM], messages[HAM], 0 if messages.all() else 1))


def multinomial(rows: Rows, vocabulary: Vocabulary, alpha: float) -> Floats:
    """Return what one occurrence of each word adds to the log-odds."""
    size = max(vocabulary.size, 1)
    log_prob = smoothed_log_prob(rows[:, OCCURRENCES], vocabulary.occurrences, size, alpha)
    return np.where(rows.any(axis=1), log_prob[:, SPAM] - log_prob[:, HAM], 0.0)


def bernoulli(rows: Rows, messages: Integers, alpha: float) -> Floats:
    """Return what each word adds to the log-odds by being present rather than absent."""
    present = rows[:, MESSAGES]
    log_odds = smoothed_log_ratio(present, messages - present, alpha)
    return np.where(rows.any(axis=1), log_odds[:, SPAM] - log_odds[:, HAM], 0.0)


def all_absent(vocabulary: Vocabulary, messages: Integers, alpha: float) -> float:
    """Return Bernoulli's log-odds for a message with no known word, before the prior."""
    histogram = vocabulary.histogram
    absent = np.maximum(messages - histogram.keys[:, None], 0)
    log_prob = (histogram.rows * smoothed_log_prob(absent, messages, 2, alpha)).sum(axis=0)
    return float(log_prob[SPAM] - log_prob[HAM])


def _histogram(rows: Rows) -> Counts:
    present = rows[rows.any(axis=1), MESSAGES]
    size = int(present.max(initial=0)) + 1
    columns = [np.bincount(column, minlength=size) for column in present.T]
    return Counts(np.arange(size), np.column_stack(columns).astype(np.int32))
