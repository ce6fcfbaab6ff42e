"""The mathematics of the filter: pure functions of tokens and a snapshot's counts."""

from spamfilter.models.adaptive import Adaptive
from spamfilter.models.model import Model


def model_named(name: str, alpha: float) -> Model:
    """Return one of the settings' MODELS. `alpha` is the textbook models' smoothing."""
    if name == "adaptive":
        return Adaptive()
    from spamfilter.models.textbook import Bernoulli, Multinomial

    return Multinomial(alpha) if name == "multinomial" else Bernoulli(alpha)
