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
        "log_sum_exp",
        "logistic",
        "logit",
        "naive_log_likelihood",
        "naive_posterior",
        "normalise",
        "posterior",
        "reject_thresholds",
        "revise",
        "smoothed_log_prob",
        "smoothed_log_ratio",
    ],
    "conjugate": ["Beta", "Gamma", "InverseGamma", "Normal"],
    "dirichlet": ["Dirichlet"],
    "gaussian": ["GaussianClassifier", "GaussianNB"],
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
    from .bayes import *  # noqa: F403
    from .conjugate import *  # noqa: F403
    from .dirichlet import *  # noqa: F403
    from .gaussian import *  # noqa: F403
    from .mcmc import *  # noqa: F403
    from .mixture import *  # noqa: F403
    from .naive_bayes import *  # noqa: F403
    from .network import *  # noqa: F403
    from .plots import *  # noqa: F403
    from .regression import *  # noqa: F403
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
