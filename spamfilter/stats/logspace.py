"""Odds, sums and smoothed counts in log space. These hot paths broadcast and check nothing."""

import math
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from .checks import Floats

Counts = float | NDArray[np.integer[Any]] | NDArray[np.floating[Any]]


@overload
def logistic(log_odds: float) -> float: ...
@overload
def logistic(log_odds: Floats) -> Floats: ...
def logistic(log_odds: float | Floats) -> float | Floats:
    """The probability that has these log-odds: 1 / (1 + exp(-log_odds))."""
    if isinstance(log_odds, float | int):
        small = math.exp(-abs(log_odds))
        return (1.0 if log_odds >= 0 else small) / (1.0 + small)
    smalls: Floats = np.exp(-np.abs(log_odds))
    return np.where(np.greater_equal(log_odds, 0), 1.0, smalls) / (1.0 + smalls)


@overload
def logit(probability: float) -> float: ...
@overload
def logit(probability: Floats) -> Floats: ...
def logit(probability: float | Floats) -> float | Floats:
    """The log-odds of a probability: ln(p / (1 - p)), infinite at 0 and 1."""
    if isinstance(probability, float | int):
        if probability in (0, 1):
            return math.inf if probability else -math.inf
        return math.log(probability / (1 - probability))
    with np.errstate(divide="ignore"):
        return np.log(probability / np.subtract(1, probability))


def log(values: Floats) -> Floats:
    """The natural logarithm, where ln 0 is minus infinity and no cause for a warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def log_sum_exp(log_values: Floats, axis: int = -1) -> Floats:
    """ln(sum(exp(log_values))) along an axis."""
    peak = np.max(log_values, axis=axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    total: Floats = log(np.exp(log_values - peak).sum(axis=axis)) + peak.squeeze(axis)
    return total


def normalise(log_weights: Floats, axis: int = -1) -> Floats:
    """Probabilities in proportion to exp(log_weights), of which one at least must be finite."""
    weights: Floats = log_weights - np.maximum.reduce(log_weights, axis=axis, keepdims=True)
    np.exp(weights, out=weights)
    weights /= np.add.reduce(weights, axis=axis, keepdims=True)
    return weights


def smoothed_log_prob(count: Counts, total: Counts, outcomes: Counts, alpha: float) -> Floats:
    """ln P(outcome) after `count` of `total` draws, with `alpha` added to each of `outcomes`."""
    log_prob: Floats = np.log(np.divide(count + alpha, total + alpha * outcomes))
    return log_prob


def smoothed_log_ratio(count: Counts, other: Counts, alpha: float) -> Floats:
    """ln of the ratio of two counts, with `alpha` added to each."""
    log_ratio: Floats = np.log(np.divide(count + alpha, other + alpha))
    return log_ratio
