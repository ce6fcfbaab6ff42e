"""Bayes' rule over a finite set of hypotheses, the decisions of least expected loss, and
the arithmetic in log space that they rest on.

A prior is one weight for each hypothesis, in any proportion, or None for the uniform prior.
"""

import math
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import checks
from .checks import Floats

Counts = float | NDArray[np.integer[Any]] | NDArray[np.floating[Any]]

REJECT = -1


def posterior(prior: ArrayLike | None, likelihood: ArrayLike) -> Floats:
    """P(hypothesis | evidence), from P(evidence | hypothesis)."""
    return _bayes_rule(prior, log(checks.non_negative(likelihood, "likelihood", ndim=1)))


def revise(prior: ArrayLike | None, likelihoods: ArrayLike) -> Floats:
    """The posterior after each row of `likelihoods` in turn: the last row has seen them all."""
    steps = log(checks.non_negative(likelihoods, "likelihoods", ndim=2))
    return _bayes_rule(prior, steps.cumsum(axis=0))


def naive_log_likelihood(
    probabilities: ArrayLike, present: ArrayLike, *, count_absent: bool = False
) -> Floats:
    """ln P(features | class), where probabilities[class, feature] is that of its being present.

    `present` has a flag for each feature. `count_absent` gives the Bernoulli model.
    """
    chance = checks.non_negative(probabilities, "probabilities", ndim=2)
    flags = checks.finite(present, "present", ndim=1)
    if (chance > 1).any():
        raise ValueError(f"probabilities must not exceed 1, but holds {chance.max():g}")
    if flags.size != chance.shape[1] or not np.isin(flags, (0, 1)).all():
        raise ValueError(f"present must be true or false for each of {chance.shape[1]} features")
    factors = np.where(flags, chance, 1 - chance if count_absent else 1.0)
    log_likelihood: Floats = log(factors).sum(axis=1)
    return log_likelihood


def naive_posterior(
    prior: ArrayLike | None,
    probabilities: ArrayLike,
    present: ArrayLike,
    *,
    count_absent: bool = False,
) -> Floats:
    """P(class | features), with the arguments of `naive_log_likelihood`."""
    evidence = naive_log_likelihood(probabilities, present, count_absent=count_absent)
    return _bayes_rule(prior, evidence)


def _bayes_rule(prior: ArrayLike | None, log_likelihood: Floats) -> Floats:
    if prior is None:
        prior = np.ones(log_likelihood.shape[-1])
    weights = checks.non_negative(prior, "prior", ndim=1)
    if not weights.any():
        raise ValueError("the prior must give weight to at least one hypothesis")
    log_joint = discriminants(weights / weights.sum(), log_likelihood)
    if np.isneginf(log_joint).all(axis=-1).any():
        raise ValueError("the evidence is impossible under every hypothesis that the prior allows")
    return normalise(log_joint)


def discriminants(prior: ArrayLike, log_likelihood: ArrayLike) -> Floats:
    """ln P(class) + ln p(x | class), with classes on the last axis. The largest is likeliest."""
    log_prior = log(checks.distribution(prior, "prior", ndim=1))
    evidence = checks.numbers(log_likelihood, "log_likelihood")
    if not (evidence < np.inf).all():
        raise ValueError("log_likelihood contains NaN or positive infinity")
    if evidence.shape[-1:] != log_prior.shape:
        raise ValueError(
            f"the prior has {log_prior.size} classes, but log_likelihood has shape {evidence.shape}"
        )
    return log_prior + evidence


def expected_loss(probabilities: ArrayLike, loss: ArrayLike) -> Floats:
    """Each action's expected loss, where loss[action, truth] is its cost in that class."""
    beliefs = checks.distribution(probabilities, "probabilities")
    costs = checks.finite(loss, "loss", ndim=2)
    if costs.shape[1] != beliefs.shape[-1]:
        raise ValueError(
            f"loss needs a column for each of {beliefs.shape[-1]} classes, not shape {costs.shape}"
        )
    return beliefs @ costs.T


def decide(
    probabilities: ArrayLike, loss: ArrayLike | None = None, *, reject_cost: float = math.inf
) -> NDArray[np.intp]:
    """The index of the action of least expected loss, or REJECT where that costs less still.

    With no `loss`, the actions are the classes and each error costs 1.
    """
    _check_reject_cost(reject_cost)
    if loss is None:
        risks = 1 - checks.distribution(probabilities, "probabilities")
    else:
        risks = expected_loss(probabilities, loss)
    return np.where(reject_cost < risks.min(axis=-1), REJECT, risks.argmin(axis=-1))[()]


def decision_boundaries(
    prior: ArrayLike, means: ArrayLike, variances: ArrayLike
) -> tuple[float, ...]:
    """The points, rising, at which the likelier of two normal classes changes: none to two."""
    weight = checks.distribution(prior, "prior", ndim=1)
    mean = checks.finite(means, "means", ndim=1)
    variance = checks.finite(variances, "variances", ndim=1)
    if not weight.size == mean.size == variance.size == 2:
        raise ValueError("prior, means and variances must each hold two values")
    checks.positive(variance.min(), "each variance")
    if not weight.all():
        return ()
    # In t = x - mean[0], twice the gap between the discriminants is a t^2 + 2 b t + c.
    gap = mean[1] - mean[0]
    a = 1 / variance[1] - 1 / variance[0]
    b = -gap / variance[1]
    c = gap**2 / variance[1] + 2 * np.log(weight[0] / weight[1]) + np.log(variance[1] / variance[0])
    if b * b <= a * c:
        return ()
    # This form of the roots does not cancel when the variances are nearly equal.
    q = -b - math.copysign(math.sqrt(b * b - a * c), b)
    roots = [c / q, q / a] if a else [c / q]
    return tuple(sorted(float(mean[0] + root) for root in roots))


def reject_thresholds(
    false_alarm_cost: float, miss_cost: float, reject_cost: float
) -> tuple[float, float]:
    """The (lower, upper) log-odds between which rejecting has the least expected loss.

    Where rejecting never pays, both are the plain boundary, ln(false_alarm_cost / miss_cost).
    """
    checks.positive(false_alarm_cost, "false_alarm_cost")
    checks.positive(miss_cost, "miss_cost")
    _check_reject_cost(reject_cost)
    if reject_cost == 0:
        return -math.inf, math.inf
    # "No" costs p * miss and "yes" costs (1 - p) * false_alarm: find where each meets reject_cost.
    if reject_cost >= false_alarm_cost * miss_cost / (false_alarm_cost + miss_cost):
        boundary = math.log(false_alarm_cost / miss_cost)
        return boundary, boundary
    return (
        math.log(reject_cost / (miss_cost - reject_cost)),
        math.log((false_alarm_cost - reject_cost) / reject_cost),
    )


def _check_reject_cost(cost: float) -> None:
    if not cost >= 0:
        raise ValueError(f"reject_cost must be zero or more, not {cost}")


# Odds, sums and smoothed counts. These are hot paths, so they broadcast and check nothing.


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
