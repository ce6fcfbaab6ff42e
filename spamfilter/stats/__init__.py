"""Bayesian tools on NumPy and SciPy, with no knowledge of mail.

A name's file loads on first use, so the filter pays only for the formulas that it calls.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_TOPICS = {
    "bayes": [
        "REJECT",
        "decide",
        "decision_boundaries",
        "discriminants",
        "expected_loss",
        "naive_log_likelihood",
        "naive_posterior",
        "posterior",
        "reject_thresholds",
        "revise",
    ],
    "conjugate": ["Beta", "Gamma", "InverseGamma", "Normal"],
    "dirichlet": ["Dirichlet"],
    "gaussian": ["GaussianClassifier", "GaussianNB"],
    "logspace": [
        "log_sum_exp",
        "logistic",
        "logit",
        "normalise",
        "smoothed_log_prob",
        "smoothed_log_ratio",
    ],
    "mcmc": ["Chains", "effective_sample_size", "metropolis", "r_hat"],
    "mixture": ["GaussianMixture", "choose_mixture"],
    "naive_bayes": ["BernoulliNB", "CategoricalNB", "MultinomialNB"],
    "network": ["BayesianNetwork", "Node"],
    "plots": ["plot_clusters", "plot_regression", "plot_update"],
    "regression": [
        "BayesianLinearRegression",
        "UnknownNoiseRegression",
        "least_squares",
        "polynomial_basis",
    ],
}
_TOPIC_OF = {name: topic for topic, names in _TOPICS.items() for name in names}

if TYPE_CHECKING:
    from .bayes import REJECT as REJECT
    from .bayes import decide as decide
    from .bayes import decision_boundaries as decision_boundaries
    from .bayes import discriminants as discriminants
    from .bayes import expected_loss as expected_loss
    from .bayes import naive_log_likelihood as naive_log_likelihood
    from .bayes import naive_posterior as naive_posterior
    from .bayes import posterior as posterior
    from .bayes import reject_thresholds as reject_thresholds
    from .bayes import revise as revise
    from .conjugate import Beta as Beta
    from .conjugate import Gamma as Gamma
    from .conjugate import InverseGamma as InverseGamma
    from .conjugate import Normal as Normal
    from .dirichlet import Dirichlet as Dirichlet
    from .gaussian import GaussianClassifier as GaussianClassifier
    from .gaussian import GaussianNB as GaussianNB
    from .logspace import log_sum_exp as log_sum_exp
    from .logspace import logistic as logistic
    from .logspace import logit as logit
    from .logspace import normalise as normalise
    from .logspace import smoothed_log_prob as smoothed_log_prob
    from .logspace import smoothed_log_ratio as smoothed_log_ratio
    from .mcmc import Chains as Chains
    from .mcmc import effective_sample_size as effective_sample_size
    from .mcmc import metropolis as metropolis
    from .mcmc import r_hat as r_hat
    from .mixture import GaussianMixture as GaussianMixture
    from .mixture import choose_mixture as choose_mixture
    from .naive_bayes import BernoulliNB as BernoulliNB
    from .naive_bayes import CategoricalNB as CategoricalNB
    from .naive_bayes import MultinomialNB as MultinomialNB
    from .network import BayesianNetwork as BayesianNetwork
    from .network import Node as Node
    from .plots import plot_clusters as plot_clusters
    from .plots import plot_regression as plot_regression
    from .plots import plot_update as plot_update
    from .regression import BayesianLinearRegression as BayesianLinearRegression
    from .regression import UnknownNoiseRegression as UnknownNoiseRegression
    from .regression import least_squares as least_squares
    from .regression import polynomial_basis as polynomial_basis
else:
    # `import *` must work without the plot extra.
    __all__ = sorted(name for name, topic in _TOPIC_OF.items() if topic != "plots")

    def __getattr__(name: str) -> object:
        if name not in _TOPIC_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f".{_TOPIC_OF[name]}", __name__), name)
        return value

    def __dir__() -> list[str]:
        return sorted(_TOPIC_OF)
