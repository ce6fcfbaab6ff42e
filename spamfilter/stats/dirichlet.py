"""The conjugate prior for the chances of several categories."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .checks import Floats
from .conjugate import Beta


@dataclass(frozen=True, init=False)
class Dirichlet:
    """Belief about the chances of categories, each with a pseudo-count in `alpha`.

    It has the Beta's attributes, with a value for each category. All ones is uniform.
    """

    alpha: tuple[float, ...]

    def __init__(self, alpha: ArrayLike) -> None:
        values = checks.finite(alpha, "alpha", ndim=1)
        if values.size < 2:
            raise ValueError(f"alpha needs at least two categories, not {values.size}")
        checks.positive(values.min(), "each alpha")
        object.__setattr__(self, "alpha", tuple(values.tolist()))

    def update(self, counts: ArrayLike) -> "Dirichlet":
        """The posterior after `counts`, one for each category."""
        values = checks.non_negative(counts, "counts", ndim=1)
        return Dirichlet(self._by_category(values, "counts") + self.alpha)

    @staticmethod
    def maximum_likelihood(counts: ArrayLike) -> Floats:
        """The chances that the counts alone suggest."""
        values = checks.non_negative(counts, "counts", ndim=1)
        if not values.any():
            raise ValueError("maximum likelihood needs at least one observation")
        return values / float(values.sum())

    @property
    def mean(self) -> Floats:
        """Also the chance that the next observation falls in each category."""
        return self._alpha / sum(self.alpha)

    @property
    def variance(self) -> Floats:
        alpha, total = self._alpha, sum(self.alpha)
        return alpha / total * (self._others() / total) / (total + 1)

    @property
    def covariance(self) -> Floats:
        covariance = np.outer(self.mean, -self.mean / (sum(self.alpha) + 1))
        np.fill_diagonal(covariance, self.variance)
        return covariance

    @property
    def mode(self) -> Floats:
        alpha = self._alpha
        excess = np.maximum(alpha - 1, 0)
        if excess.any():
            return excess / float(excess.sum())
        if np.count_nonzero(alpha == 1) == 1:
            return np.where(alpha == 1, 1.0, 0.0)
        raise ValueError(f"{self} has no single mode: it is flat, or peaks in several places")

    def marginal(self, category: int) -> Beta:
        """The belief about one category's chance, by its index."""
        if checks.whole(category, "category", least=0) >= len(self.alpha):
            raise ValueError(f"category must be below {len(self.alpha)}, not {category}")
        return Beta(self.alpha[category], float(self._others()[category]))

    def interval(self, mass: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper ends of each category's own equal-tailed credible interval."""
        from scipy.special import betaincinv

        lower, upper = checks.tails(mass)
        alpha, others = self._alpha, self._others()
        ends = np.asarray(betaincinv(alpha, others, [[lower], [upper]]), dtype=np.float64)
        return ends[0], ends[1]

    def log_pdf(self, x: ArrayLike) -> Floats:
        """The log-density at chances on x's last axis: minus infinity unless they sum to 1."""
        from scipy.special import gammaln, xlogy

        points, alpha = self._by_category(checks.finite(x, "x"), "x"), self._alpha
        supported = (points >= 0).all(axis=-1) & (np.abs(points.sum(axis=-1) - 1) <= 1e-6)
        with np.errstate(invalid="ignore"):
            log_pdf = xlogy(alpha - 1, points).sum(axis=-1)
        log_pdf += gammaln(alpha.sum()) - gammaln(alpha).sum()
        # NaN is a corner where one factor is zero and another infinite.
        return np.where(supported & ~np.isnan(log_pdf), log_pdf, -np.inf)[()]

    def pdf(self, x: ArrayLike) -> Floats:
        """The density at chances on x's last axis."""
        return np.exp(self.log_pdf(x))

    def sample(self, size: int | None = None, *, seed: checks.Seed = None) -> Floats:
        """One draw of the chances, or `size` rows of them."""
        return checks.generator(seed).dirichlet(self.alpha, checks.size(size))

    @property
    def _alpha(self) -> Floats:
        return np.array(self.alpha)

    def _others(self) -> Floats:
        """Each category's rivals, summed without a subtraction that a large count would swamp."""
        padded = np.pad(self.alpha, 1)
        others: Floats = padded.cumsum()[:-2] + padded[::-1].cumsum()[::-1][2:]
        return others

    def _by_category(self, values: Floats, name: str) -> Floats:
        if values.shape[-1:] != (len(self.alpha),):
            raise ValueError(
                f"{name} needs a value for each of {len(self.alpha)} categories, "
                f"but has shape {values.shape}"
            )
        return values
