"""Bayes' rule over a finite set of hypotheses.

A prior is one weight for each hypothesis, in any proportion, or None for the uniform prior.
"""

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .checks import Floats
from .decision import discriminants
from .logspace import log, normalise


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
