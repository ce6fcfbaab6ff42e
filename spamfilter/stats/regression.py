"""Bayesian linear regression with a normal prior, and noise that is known or is learned."""

import math
from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from . import checks, tables
from .checks import Floats
from .conjugate import InverseGamma
from .estimator import Estimator
from .linear_posterior import Posterior, Prior
from .tables import Table


class _Regression(Estimator, ABC):
    """y = design @ coefficients + noise, where each column of the design is a basis function."""

    prior_mean: ArrayLike
    prior_covariance: ArrayLike

    _kind = "regressor"

    def fit(self, design: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the posterior from these rows alone."""
        rows = self._rows(design, "design", afresh=True)
        posterior = self._learned(rows, y, sample_weight, afresh=True)
        _ = posterior.mean  # refuses rows that leave the posterior open
        return self._keep(posterior, design, rows, afresh=True)

    def partial_fit(
        self, design: Table, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows to those learned. A flat prior may need several pieces to have a posterior."""
        afresh = not self._fitted
        rows = self._rows(design, "design", afresh=afresh)
        posterior = self._learned(rows, y, sample_weight, afresh=afresh)
        return self._keep(posterior, design, rows, afresh=afresh)

    @property
    def mean(self) -> Floats:
        """The coefficients' posterior mean, which is also their MAP estimate."""
        self._require_fitted()
        return self._posterior.mean

    @property
    def coef_(self) -> Floats:
        """`mean`, under the name that scikit-learn's feature selectors look for."""
        return self._posterior.mean

    @property
    def covariance(self) -> Floats:
        """The coefficients' posterior covariance."""
        root = self._root()
        return self._variance(root @ root.T)

    def coefficient_interval(self, mass: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper ends of each coefficient's credible interval."""
        return self._band(self.mean, (self._root() ** 2).sum(axis=1), mass)

    def predict(self, design: Table) -> Floats:
        """The predictive mean at each row."""
        rows = self._rows(design, "design")
        mean, predicted = self.mean, np.empty(len(rows))
        with np.errstate(invalid="ignore"):
            for block in tables.blocks(len(rows), 2 * rows.shape[1]):
                np.matmul(checks.numbers(rows[block], "design"), mean, out=predicted[block])
        # A NaN or an infinity shows in its row's prediction, unless a zero coefficient hides it.
        if not (mean.all() and np.isfinite(predicted).all()):
            checks.finite(rows, "design")
        return predicted

    def predictive_variance(self, design: Table, *, noise: bool = True) -> Floats:
        """The variance of a new observation at each row; without `noise`, that of the curve."""
        return self._variance(self._spread(self._design(design), noise))

    def interval(
        self, design: Table, mass: float = 0.95, *, noise: bool = True
    ) -> tuple[Floats, Floats]:
        """The lower and upper ends of the predictive interval at each row."""
        rows = self._design(design)
        return self._band(rows @ self.mean, self._spread(rows, noise), mass)

    def predictive_log_pdf(self, design: Table, y: ArrayLike) -> Floats:
        """The log-density of each new observation y at its row."""
        rows = self._design(design)
        squared_scale, freedom = self._errors()
        scale = np.sqrt(self._spread(rows, noise=True) * squared_scale)
        errors = (_targets(y, len(rows)) - rows @ self.mean) / scale
        log_pdf: Floats = _student_log_pdf(errors, freedom) - np.log(scale)
        return log_pdf

    def score(self, design: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R^2: the share of y's variance that the predictions explain."""
        predicted = self.predict(design)
        if not len(predicted):
            raise ValueError("design has no rows to score")
        targets = _targets(y, len(predicted))
        weights = checks.weights(sample_weight, len(targets))
        unexplained = np.average((targets - predicted) ** 2, weights=weights)
        shifted = targets - targets[0]  # exactly 0 for a constant y
        total = np.average((shifted - np.average(shifted, weights=weights)) ** 2, weights=weights)
        return float(1 - unexplained / total if total else unexplained == 0)

    @abstractmethod
    def _check_noise(self) -> float:
        """Refuse a bad setting. Gives the noise variance in the units of `prior_covariance`."""

    @abstractmethod
    def _keep_noise(self) -> None:
        """Hold on to the noise's setting, so that a later `set_params` cannot skew this fit."""

    @abstractmethod
    def _errors(self) -> tuple[float, float]:
        """The noise as a Student's t: its squared scale, and its degrees of freedom.

        Those are infinite where the noise variance is known, and the distribution is normal.
        """

    def _check_prior(self) -> tuple[Floats, Floats]:
        return (
            checks.finite(self.prior_mean, "prior_mean"),
            checks.numbers(self.prior_covariance, "prior_covariance"),
        )

    def _learned(
        self, rows: Table, y: ArrayLike, sample_weight: ArrayLike | None, *, afresh: bool
    ) -> Posterior:
        """The posterior with these rows added. The model is not changed."""
        rows, targets = checks.finite(rows, "design"), _targets(y, len(rows))
        weights = checks.weights(sample_weight, len(rows), need_some=afresh)
        if not afresh:
            return Posterior(self._posterior, rows, targets, weights)
        prior = Prior.of(*self._check_prior(), self._check_noise(), rows.shape[1])
        return Posterior(prior, rows, targets, weights)

    def _keep(self, posterior: Posterior, design: Table, rows: Table, *, afresh: bool) -> Self:
        if afresh:
            self._remember_columns(design, rows)
            self._keep_noise()
        self._posterior: Posterior = posterior
        return self

    def _design(self, design: Table) -> Floats:
        return checks.finite(self._rows(design, "design"), "design")

    def _root(self) -> Floats:
        self._require_fitted()
        return self._posterior.root

    def _spread(self, rows: Floats, noise: bool) -> Floats:
        """Each row's predictive variance under unit noise."""
        root, spread = self._root(), np.empty(len(rows))
        for block in tables.blocks(*rows.shape):
            white = rows[block] @ root
            spread[block] = np.einsum("nd,nd->n", white, white)
        return spread + noise

    def _variance(self, spread: Floats) -> Floats:
        """The true variance, from that under unit noise. It may be infinite, but 0 stays 0."""
        squared_scale, freedom = self._errors()
        factor = squared_scale / (1 - 2 / freedom) if freedom > 2 else math.inf
        variance: Floats = np.multiply(spread, factor, out=np.zeros_like(spread), where=spread != 0)
        return variance

    def _band(self, middle: Floats, spread: Floats, mass: float) -> tuple[Floats, Floats]:
        squared_scale, freedom = self._errors()
        tail, _ = checks.tails(mass)
        quantile = special.ndtri(tail) if freedom == math.inf else special.stdtrit(freedom, tail)
        half = -quantile * np.sqrt(spread * squared_scale)
        return middle - half, middle + half

    def _unit_draws(self, size: int | None, rng: np.random.Generator) -> Floats:
        """Draws of the coefficients' deviation from their mean, under unit noise."""
        root, count = self._root(), checks.size(size)
        return rng.standard_normal(len(root) if count is None else (count, len(root))) @ root.T


class BayesianLinearRegression(_Regression):
    """Regression whose noise variance is known, so that its predictions are normal.

    `prior_mean` is a number or a vector. `prior_covariance` is a matrix, a vector of variances,
    or one variance for all; an infinite variance is a flat prior.
    """

    def __init__(
        self, prior_mean: ArrayLike, prior_covariance: ArrayLike, noise_variance: float
    ) -> None:
        self.prior_mean, self.prior_covariance = prior_mean, prior_covariance
        self.noise_variance = noise_variance
        self._check_prior()
        self._check_noise()

    def sample(self, size: int | None = None, *, seed: checks.Seed = None) -> Floats:
        """One draw of the coefficients from their posterior, or `size` rows of them."""
        return self.mean + math.sqrt(self._noise) * self._unit_draws(size, checks.generator(seed))

    def _check_noise(self) -> float:
        return checks.positive(self.noise_variance, "noise_variance")

    def _keep_noise(self) -> None:
        self._noise = float(self.noise_variance)

    def _errors(self) -> tuple[float, float]:
        return self._noise, math.inf


class UnknownNoiseRegression(_Regression):
    """Regression that learns its noise variance too, so that its predictions are Student's t.

    The prior is normal-inverse-gamma: `prior_covariance` is in units of the noise variance. With
    no `noise_prior`, that variance has the density 1 / variance, which favours no scale.

    Each coefficient with a flat prior uses up one degree of freedom. With two or fewer left,
    variances are infinite but intervals are not. With none, both are refused.
    """

    def __init__(
        self,
        prior_mean: ArrayLike = 0.0,
        prior_covariance: ArrayLike = math.inf,
        noise_prior: InverseGamma | None = None,
    ) -> None:
        self.prior_mean, self.prior_covariance = prior_mean, prior_covariance
        self.noise_prior = noise_prior
        self._check_prior()
        self._check_noise()

    @property
    def noise(self) -> InverseGamma:
        """The noise variance's posterior."""
        # Each coefficient with a flat prior uses up a row.
        size, posterior, prior = len(self.mean), self._posterior, self._noise_prior
        flat = int(posterior.prior.flat.sum())
        shape = (prior.shape if prior else 0) + (posterior.weight - flat) / 2
        scale = (prior.scale if prior else 0) + float(posterior.triangle[size, size]) ** 2 / 2
        if shape <= 0:
            raise ValueError(
                f"the noise is still unknown: the rows count for {posterior.weight:g}, and "
                f"{flat} coefficients have a flat prior; add rows, or give a prior"
            )
        if not scale:
            raise ValueError("the noise is still unknown: the fit is exact; give a noise_prior")
        return InverseGamma(shape, scale)

    @property
    def degrees_of_freedom(self) -> float:
        """Of the Student's t that the coefficients and the predictions follow."""
        return 2 * self.noise.shape

    def sample(
        self, size: int | None = None, *, seed: checks.Seed = None
    ) -> tuple[Floats, float | Floats]:
        """One joint draw of (coefficients, noise variance), or `size` of each."""
        rng = checks.generator(seed)
        variance = self.noise.sample(size, seed=rng)
        return self.mean + np.sqrt(variance)[..., None] * self._unit_draws(size, rng), variance

    def _check_noise(self) -> float:
        if not isinstance(self.noise_prior, InverseGamma | None):
            raise ValueError(
                f"noise_prior must be an InverseGamma or None, not {self.noise_prior!r}"
            )
        return 1.0

    def _keep_noise(self) -> None:
        self._noise_prior = self.noise_prior

    def _errors(self) -> tuple[float, float]:
        noise = self.noise
        return noise.scale / noise.shape, 2 * noise.shape


def least_squares(design: ArrayLike, y: ArrayLike) -> Floats:
    """The maximum-likelihood coefficients. Refuses a design that has no unique answer."""
    return BayesianLinearRegression(0, np.inf, 1).fit(design, y).mean


def polynomial_basis(x: ArrayLike, degree: int) -> Floats:
    """The design whose columns are x^0 to x^degree."""
    powers = np.arange(checks.whole(degree, "degree", least=0) + 1)
    return checks.finite(x, "x", ndim=1)[:, None] ** powers


def _targets(y: ArrayLike, rows: int) -> Floats:
    return checks.finite(checks.targets(y, rows), "y")


def _student_log_pdf(errors: Floats, freedom: float) -> Floats:
    if freedom == math.inf:
        return -(errors**2 + math.log(math.tau)) / 2
    log_peak = -float(special.betaln(0.5, freedom / 2)) - math.log(freedom) / 2
    return log_peak - (freedom + 1) / 2 * np.log1p(errors**2 / freedom)
