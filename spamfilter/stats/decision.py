"""The Bayes decision rule: take the action whose expected loss is least."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import checks
from .checks import Floats
from .logspace import log

REJECT = -1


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
