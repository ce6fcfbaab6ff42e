"""From the adaptive model's scores to log-odds, by the scores that its lessons get when held out.

Only quantiles of each class are used, so neither a few slips nor the ratio of the classes moves
the fit. The constants were fitted on replays of real mail: see docs/how-it-works.md.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

MIN_LESSONS = 20  # of each class, before any verdict but "unsure"
SAMPLE = 1000  # the newest scores of each class
BALANCED = 3  # spam lessons to each of ham, up to which the weights make up for the difference
SURE = math.log(0.97 / 0.03)  # the log-odds from which mail is spam, at the default costs


class Scale(NamedTuple):
    """log-odds = slope * (score - middle). The default serves until there is a fit."""

    slope: float = 1.5
    middle: float = 0.0

    def log_odds(self, score: float) -> float:
        """Return the log-odds of spam."""
        return self.slope * (score - self.middle)

    def contradicts(self, label: str, held_out: float | None) -> bool:
        """Whether all the other lessons are sure that a lesson has the wrong label."""
        sign = -1 if label == "spam" else 1
        return held_out is not None and sign * self.log_odds(held_out) >= SURE


def fit_scale(spam: Sequence[float], ham: Sequence[float], ham_lessons: int) -> Scale | None:
    """Return the scale for each class's held-out scores, or None from too few."""
    if min(len(spam), len(ham)) < MIN_LESSONS:
        return None
    ham_edge = sorted(ham)[int(0.9 * len(ham))]
    clear = sorted(score for score in spam if score > ham_edge)  # the rest may well be slips
    spam_edge = min(max(clear[int(0.16 * len(clear))], -1), 5) if clear else 5
    # Held-out scores flatter, as threads repeat. This allows for good mail of kinds not yet met.
    excess = max(1, len(spam) / len(ham) / BALANCED)
    unmet = 24 * excess**0.3 / math.sqrt(min(ham_lessons, 2000) + 100)
    sure_from = max(0.31 * spam_edge + unmet, ham_edge + 2.1)
    middle = min(0.2 * (ham_edge + spam_edge) - 0.1, sure_from - 1)
    return Scale(SURE / (sure_from - middle), middle)
