"""What every model does: tokens become features, and with a snapshot those become evidence.

A snapshot is all that a model may know of a store: one moment of it, which never changes.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from spamfilter.models.calibration import Scale
from spamfilter.models.counts import SPAM, Counts, Rows, total
from spamfilter.tokens.tokenizer import Integers, Tokens

Floats = NDArray[np.float64]

# A word's row: how often it occurred in spam and in ham, then in how many messages of each.
OCCURRENCES, MESSAGES = slice(0, 2), slice(2, 4)


class Vocabulary(NamedTuple):
    """All that the textbook models need to know about the words that a message does not hold."""

    occurrences: Integers = np.zeros(2, np.int64)  # of all words, in spam and in ham
    histogram: Counts = Counts.empty()  # for each n, how many words were in n spam, and in n ham

    @property
    def size(self) -> int:
        """The number of distinct words."""
        return int(self.histogram.rows[:, SPAM].sum())

    def after(self, old: Rows, new: Rows) -> "Vocabulary":
        """Return the summary once some words' rows have changed."""
        change = (new - old)[:, OCCURRENCES].sum(axis=0)
        histogram = total([self.histogram, -_histogram(old), _histogram(new)])
        return Vocabulary(self.occurrences + change, histogram)


class Table(Protocol):
    """Rows of counts, by key."""

    def get(self, keys: Integers) -> Rows:
        """Return the row for each key, in a new array."""


class Snapshot(NamedTuple):
    """The shared model, with any user's added to it. It has counts for the keys asked for."""

    spam: int  # lessons
    ham: int
    scale: Scale  # of the adaptive model's scores
    tables: Sequence[Table]  # to be added up
    vocabulary: Vocabulary = Vocabulary()
    authserv_id: str = ""  # the servers that check the lessons' mail, between spaces
    is_whole: bool = False  # it has the weights of every key, and not only of those asked for

    def rows(self, keys: Integers) -> Rows:
        """Return the counts of each key."""
        first, *others = self.tables or [Counts.empty()]
        rows = first.get(keys)
        for table in others:
            rows += table.get(keys)
        return rows


class Features(NamedTuple):
    """The distinct tokens of each message in a batch."""

    tags: Integers  # in order
    keys: Integers  # one for each tag
    cells: Integers  # each token's place in a grid of messages by fields
    shares: Floats  # how much each token counts
    sizes: Integers  # the grid: how many tokens each cell has


class Evidence(NamedTuple):
    """What each feature adds to its message's log-odds."""

    features: Features
    values: Floats
    baseline: dict[str, float]  # what every message starts from

    def by_field(self) -> Floats:
        """Return the sums, with a row for each message and a column for each field."""
        sizes = self.features.sizes
        sums = np.bincount(self.features.cells, self.values, sizes.size)
        return sums.astype(np.float64, copy=False).reshape(sizes.shape)


class Model(Protocol):
    """A way to score mail. It holds no counts."""

    reads_words: bool  # the store's word counts, rather than its weights

    def features(self, tokens: Tokens) -> Features:
        """Pick out what this model counts."""

    def evidence(self, tokens: Tokens, features: Features, snapshot: Snapshot) -> Evidence:
        """Weigh each feature."""

    def spell(self, tokens: Tokens) -> list[tuple[int, str]]:
        """Return the key and text of each token that this model counts, with repeats."""


def _histogram(rows: Rows) -> Counts:
    present = rows[rows.any(axis=1), MESSAGES]
    size = int(present.max(initial=0)) + 1
    columns = [np.bincount(column, minlength=size) for column in present.T]
    return Counts(np.arange(size), np.column_stack(columns).astype(np.int32))
