"""From the adaptive model's scores to log-odds: where good mail ends, and spam may begin.

Only quantiles of good mail are used, so neither a few slips nor the amount of spam moves it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from spamfilter.models import tuning

SURE = math.log(0.97 / 0.03)  # the log-odds from which mail is spam, at the default costs


class Scale(NamedTuple):
    """log-odds = slope * (score - middle). The default serves until there is a fit."""

    slope: float = tuning.SLOPE
    middle: float = 0.0

    def log_odds(self, score: float) -> float:
        """Return the log-odds of spam."""
        return self.slope * (score - self.middle)

    def contradicts(self, label: str, held_out: float | None) -> bool:
        """Whether all the other lessons are sure that a lesson has the wrong label."""
        sign = -1 if label == "spam" else 1
        return held_out is not None and sign * self.log_odds(held_out) >= SURE


def fit_scale(reference: Sequence[float], ham: Sequence[float] = (), ham_lessons: int = 0) -> Scale:
    """Return the scale for the scores of the reference mail, and of the mailbox's own ham.

    The mailbox may hold no receipts, and may have been taught their imitations. The reference mail
    is of such kinds, so it keeps the threshold from sinking until all that is unfamiliar is spam.
    """
    threshold = _edge(reference)
    if ham:
        # Held-out scores flatter, as threads repeat, and most of all while there are few.
        unmet = tuning.UNMET_HAM / math.sqrt(ham_lessons)
        margin = min(max(unmet - _edge(ham), tuning.MIN_MARGIN), tuning.MAX_MARGIN)
        threshold = max(threshold, _edge(ham) + margin)
    return Scale(tuning.SLOPE, threshold - SURE / tuning.SLOPE)


def _edge(scores: Sequence[float]) -> float:
    return sorted(scores)[int(tuning.EDGE * len(scores))]
