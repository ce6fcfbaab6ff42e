"""How the adaptive model's weights lie in a store: in pages, under a short journal.

A lesson touches a thousand scattered keys, and rewriting their pages would take too long. So each
change is one step of the journal, and each step moves the waiting keys of one slice of the key
range into the pages. The slices take turns, so every change is in the pages SLICES steps later.
The journal keeps more steps than that, for running processes to keep up by.
"""

import numpy as np

from spamfilter.models.counts import Counts, run_starts
from spamfilter.tokens.tokenizer import KEY_BITS, Integers

SLICE_BITS = 5
SLICES = 1 << SLICE_BITS
JOURNAL_STEPS = 200

_EDGES = np.arange(SLICES + 1) << KEY_BITS - SLICE_BITS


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
