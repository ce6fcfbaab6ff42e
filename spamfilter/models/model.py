"""What every model does: tokens become features, and with a snapshot those become evidence."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from spamfilter.models.snapshot import Snapshot
from spamfilter.tokens.tokenizer import Integers, Tokens

Floats = NDArray[np.float64]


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
