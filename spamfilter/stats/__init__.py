"""Bayesian tools on NumPy and SciPy, with no knowledge of mail.

A name's file loads on first use, so the filter pays only for the formulas that it calls.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_TOPICS = {
    "conjugate": ["Beta", "Gamma", "InverseGamma", "Normal"],
    "decision": ["reject_thresholds"],
    "logspace": ["log_sum_exp", "logistic", "logit", "normalise"],
    "smoothing": ["smoothed_log_prob", "smoothed_log_ratio"],
}
_TOPIC_OF = {name: topic for topic, names in _TOPICS.items() for name in names}

if TYPE_CHECKING:
    from .conjugate import Beta as Beta
    from .conjugate import Gamma as Gamma
    from .conjugate import InverseGamma as InverseGamma
    from .conjugate import Normal as Normal
    from .decision import reject_thresholds as reject_thresholds
    from .logspace import log_sum_exp as log_sum_exp
    from .logspace import logistic as logistic
    from .logspace import logit as logit
    from .logspace import normalise as normalise
    from .smoothing import smoothed_log_prob as smoothed_log_prob
    from .smoothing import smoothed_log_ratio as smoothed_log_ratio
else:
    __all__ = sorted(_TOPIC_OF)

    def __getattr__(name: str) -> object:
        if name not in _TOPIC_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f".{_TOPIC_OF[name]}", __name__), name)
        return value

    def __dir__() -> list[str]:
        return __all__
