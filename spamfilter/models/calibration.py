"""From the adaptive model's scores to log-odds: where good mail ends, and spam may begin.

Only quantiles are used, so neither a few slips nor the ratio of the classes moves the threshold.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from spamfilter.models import tuning

SURE = math.log(0.97 / 0.03)  # the log-odds from which mail is spam, at the default costs


class Scale(NamedTuple):
    """log-odds = slope * (score - middle). The default serves until there is a fit."""

    slope: float = tuning.UNFITTED_SLOPE
    middle: float = 0.0

    @classmethod
    def sure_from(cls, threshold: float) -> "Scale":
        """Return a scale with this threshold, on which no evidence is even odds if it can be."""
        middle = min(0.0, threshold - 1)
        return cls(SURE / (threshold - middle), middle)

    @property
    def threshold(self) -> float:
        """The score from which mail is spam, at the default costs."""
        return self.middle + SURE / self.slope

    def log_odds(self, score: float) -> float:
        """Return the log-odds of spam."""
        return self.slope * (score - self.middle)

    def outdated(self, spam: int, ham: int) -> "Scale":
        """Return a more cautious scale, for an older tokenizer's counts until they are rebuilt.

        Their threshold was set for other tokens, and is least safe where ham is scarce.
        """
        margin = 1 + 1.5 * max(0.0, math.log((min(spam, 1000) + 1) / (ham + 1)))
        return Scale(self.slope, self.middle + margin / self.slope)

    def contradicts(self, label: str, held_out: float | None) -> bool:
        """Whether all the other lessons are sure that a lesson has the wrong label."""
        sign = -1 if label == "spam" else 1
        return held_out is not None and sign * self.log_odds(held_out) >= SURE


def own_threshold(
    spam: Sequence[float], ham: Sequence[float], ham_lessons: int, coherent: float
) -> float:
    """Return the threshold that the mailbox's own lessons ask for, by their held-out scores.

    Those scores flatter, as threads repeat, so room is left for good mail of kinds not yet met.
    Where a `coherent` share of the good mail is protected by its signs, only the rest needs that.
    """
    ham_end = end_of(ham)
    clear = [score for score in spam if score > ham_end]  # the rest may well be slips
    spam_start = _quantile(clear or [ham_end], tuning.SPAM_START)
    room = tuning.ROOM * spam_start + tuning.UNMET / math.sqrt(ham_lessons + tuning.UNMET_PADDING)
    return max(ham_end + tuning.MARGIN, (1 - coherent) ** 2 * room)


def end_of(good_mail: Sequence[float]) -> float:
    """Return the score that little of this good mail exceeds."""
    return _quantile(good_mail, tuning.HAM_END)


def _quantile(scores: Sequence[float], share: float) -> float:
    return sorted(scores)[int(share * len(scores))]
