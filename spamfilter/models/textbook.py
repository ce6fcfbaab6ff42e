"""Multinomial and Bernoulli naive Bayes, with Laplace smoothing. Unseen words are ignored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamfilter.models.adaptive import features_of
from spamfilter.models.counts import HAM, SPAM, Counts, run_starts, sum_by_key
from spamfilter.models.model import MESSAGES, OCCURRENCES, Evidence, Features, Snapshot
from spamfilter.stats import smoothed_log_prob, smoothed_log_ratio
from spamfilter.tokens.fields import TEXTBOOK_FIELDS
from spamfilter.tokens.tokenizer import (
    FIELD_MASK,
    Integers,
    Tokens,
    keys_of,
    messages_of,
    spell_words,
)


class _Textbook:
    """Both models see a message as its single words, each with how often it occurs."""

    reads_words = True

    def __init__(self, alpha: float) -> None:
        self.alpha = alpha

    def features(self, tokens: Tokens) -> Features:
        tags, repeats = np.unique(tokens.words.take(_counted(tokens)), return_counts=True)
        return features_of(tags, len(tokens.firsts))._replace(shares=repeats.astype(np.float64))

    def spell(self, tokens: Tokens) -> list[tuple[int, str]]:
        places = _counted(tokens)
        keys = keys_of(tokens.words[places])
        return list(zip(keys.tolist(), spell_words(keys, tokens.spellings[places]), strict=True))


class Multinomial(_Textbook):
    """Each occurrence of a word is evidence."""

    def evidence(self, tokens: Tokens, features: Features, snapshot: Snapshot) -> Evidence:
        rows, vocabulary = snapshot.rows(features.keys), snapshot.vocabulary
        size = max(vocabulary.size, 1)
        log_prob = smoothed_log_prob(rows[:, OCCURRENCES], vocabulary.occurrences, size, self.alpha)
        each = np.where(rows.any(axis=1), log_prob[:, SPAM] - log_prob[:, HAM], 0.0)
        return Evidence(features, features.shares * each, {"prior": _prior(snapshot)})


class Bernoulli(_Textbook):
    """Each known word is evidence, by being present or absent."""

    def evidence(self, tokens: Tokens, features: Features, snapshot: Snapshot) -> Evidence:
        rows, messages = snapshot.rows(features.keys), np.array([snapshot.spam, snapshot.ham])
        # A message starts as if it lacked every word, and each word that it has then mends that.
        histogram = snapshot.vocabulary.histogram
        lacking = np.maximum(messages - histogram.keys[:, None], 0)
        absent = (histogram.rows * smoothed_log_prob(lacking, messages, 2, self.alpha)).sum(axis=0)
        present = rows[:, MESSAGES]
        log_odds = smoothed_log_ratio(present, np.maximum(messages - present, 0), self.alpha)
        values = np.where(rows.any(axis=1), log_odds[:, SPAM] - log_odds[:, HAM], 0.0)
        baseline = {"prior": _prior(snapshot), "absent words": float(absent[SPAM] - absent[HAM])}
        return Evidence(features, values, baseline)


class Words(NamedTuple):
    """Word counts, with each word's spelling."""

    counts: Counts
    spellings: NDArray[np.bytes_]


def count_words(tokens: Tokens, is_spam: Sequence[bool]) -> Words:
    """Count the words of labelled messages."""
    places = _counted(tokens)
    tags = tokens.words.take(places)
    order = tags.argsort()
    keys = keys_of(tags := tags.take(order))
    is_first = run_starts(keys)
    columns = np.where(is_spam, SPAM, HAM).take(messages_of(tags))
    cells = 4 * (is_first.cumsum() - 1) + columns
    cells = np.concatenate((cells, cells.compress(run_starts(tags)) + MESSAGES.start))
    keys = keys.compress(is_first)
    rows = np.bincount(cells, minlength=4 * len(keys)).astype(np.int32).reshape(-1, 4)
    return Words(Counts(keys, rows), tokens.spellings.take(places.take(order.compress(is_first))))


def add_words(parts: Sequence[Words]) -> Words:
    """Add word counts together."""
    counts, places = sum_by_key(
        np.concatenate([part.counts.keys for part in parts]),
        np.concatenate([part.counts.rows for part in parts]),
    )
    return Words(counts, np.concatenate([part.spellings for part in parts]).take(places))


def _counted(tokens: Tokens) -> Integers:
    return np.flatnonzero(keys_of(tokens.words) & FIELD_MASK < TEXTBOOK_FIELDS)


def _prior(snapshot: Snapshot) -> float:
    """Return the log-odds of the classes' message counts, smoothed only while one is zero."""
    spam, ham = snapshot.spam, snapshot.ham
    return float(smoothed_log_ratio(spam, ham, 0 if spam and ham else 1))
