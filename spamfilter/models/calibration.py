"""From the adaptive model's scores to log-odds that hold true, for this mail."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from spamfilter.stats import logistic

Chance = TypeVar("Chance", float, NDArray[np.float64])

CAUTIOUS_SCALE = 1.5
MAX_SCALE = 4.0
SAMPLE = 1000  # the newest scores of each class
MIN_SAMPLE = 20
HALF_SAMPLE = 100  # with this many of the rarer class, the scale goes half way to its fit
WRONG_LABELS = 0.02  # allowed for, so that a few slips do not flatten the scale


def fit_scale(spam: Sequence[float], ham: Sequence[float]) -> float | None:
    """Return the scale for scores that were taken before learning, or None from too few.

    It is never below the cautious scale, since someone who trains only mistakes leaves scores
    that look like no skill at all. It leaves that scale slowly, since the first few lessons are
    more like each other than like the mail to come.
    """
    rarer = min(len(spam), len(ham))
    if rarer < MIN_SAMPLE:
        return None
    margins = np.concatenate((spam, np.negative(ham)))
    scale = CAUTIOUS_SCALE
    for _ in range(8):  # Newton's method, with a unit normal prior around the cautious scale
        expected = logistic(scale * margins)
        slope = margins @ (trust(expected, WRONG_LABELS) - expected) - (scale - CAUTIOUS_SCALE)
        curvature = margins**2 @ (expected * (1 - expected)) + 1
        scale = min(max(scale + float(slope / curvature), CAUTIOUS_SCALE), MAX_SCALE)
    return CAUTIOUS_SCALE + (scale - CAUTIOUS_SCALE) * rarer / (rarer + HALF_SAMPLE)


def caution(spam: int, ham: int) -> float:
    """Return how far to raise the spam threshold, after so many lessons of each class.

    A model that has seen far more spam than ham takes anything unfamiliar for spam.
    """
    return max(0.0, 1.5 * math.log((min(spam, SAMPLE) + 1) / (ham + 1)))


def trust(expected: Chance, doubt: float) -> Chance:
    """Return the chance that a label is right, if so `expected` and `doubt` of all are wrong."""
    return (1 - doubt) * expected / ((1 - doubt) * expected + doubt * (1 - expected))
