"""Additive (Laplace) smoothing of counts. These are hot paths: they broadcast and check nothing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .checks import Floats

Counts = float | NDArray[np.integer[Any]] | NDArray[np.floating[Any]]


def smoothed_log_prob(count: Counts, total: Counts, outcomes: Counts, alpha: float) -> Floats:
    """ln P(outcome) after `count` of `total` draws, with `alpha` added to each of `outcomes`."""
    log_prob: Floats = np.log(np.divide(count + alpha, total + alpha * outcomes))
    return log_prob


def smoothed_log_ratio(count: Counts, other: Counts, alpha: float) -> Floats:
    """ln of the ratio of two counts, with `alpha` added to each."""
    log_ratio: Floats = np.log(np.divide(count + alpha, other + alpha))
    return log_ratio
