"""The scale that turns the adaptive model's scores into true log-odds, for this mail."""

from collections.abc import Sequence

import numpy as np

from spamfilter.stats import logistic

CAUTIOUS_SCALE = 1.5
MAX_SCALE = 4.0
SAMPLE = 1000  # the newest scores of each class
MIN_SAMPLE = 20
WARM_UP = 10  # scores taken before this many of each class were learned are not kept
WRONG_LABELS = 0.02  # allowed for, so that a few slips do not flatten the scale


def fit_scale(spam: Sequence[float], ham: Sequence[float]) -> float | None:
    """Return the most probable scale for scores taken before learning, or None from too few.

    The prior is normal, with unit variance around the cautious scale. That scale is also the
    floor, since someone who trains only mistakes leaves scores that look like no skill at all.
    """
    if min(len(spam), len(ham)) < MIN_SAMPLE:
        return None
    margins = np.concatenate((spam, np.negative(ham)))
    scale = CAUTIOUS_SCALE
    for _ in range(8):  # Newton's method
        right = logistic(scale * margins)
        sound = (1 - WRONG_LABELS) * right
        trust = sound / (sound + WRONG_LABELS * (1 - right))
        slope = margins @ (trust - right) - (scale - CAUTIOUS_SCALE)
        curvature = margins**2 @ (right * (1 - right)) + 1
        scale = min(max(scale + float(slope / curvature), CAUTIOUS_SCALE), MAX_SCALE)
    return scale
