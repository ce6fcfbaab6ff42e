"""Reference mail: receipts, codes and notices in many languages, by which the threshold is set.

Its file is an array of 64-bit numbers: the sorted tags of one batch of messages. So it holds hashes
and no text. corpora/build_starter.py makes it.
"""

import os
from collections.abc import Callable
from functools import cache

import numpy as np

from spamfilter.models.adaptive import features_of, log_ratios
from spamfilter.models.counts import Rows
from spamfilter.models.settling import Numbered
from spamfilter.tokens.tokenizer import MAX_BATCH, Integers

BUNDLED = os.path.join(os.path.dirname(__file__), "reference.bin")


def reference_scores(weights: Callable[[Integers], Rows]) -> list[float]:
    """Return what a model makes of each message's tokens. The signs' priors are left out."""
    mail = _mail()
    parts = log_ratios(weights(mail.keys)).take(mail.numbers) * mail.shares
    scores: list[float] = np.add.reduceat(parts, mail.bounds[:-1]).tolist()
    return scores


@cache
def _mail() -> Numbered:
    return Numbered.of(features_of(np.fromfile(BUNDLED, "<i8"), MAX_BATCH))
