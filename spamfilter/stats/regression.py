"""Bayesian linear regression with a normal prior, and noise that is known or is learned.

The prior is a few more rows of a least-squares problem in the coefficients' shift from their prior
mean. All rows so far are kept as one triangle [[R, z], [0, r]]: R @ shift = z gives the posterior
mean, and r^2 is the sum of squares that remains.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, special
from scipy.linalg import lapack

from . import checks, tables
from .checks import Floats
from .conjugate import InverseGamma
from .estimator import Estimator
from .tables import Table

# Summing products squares the condition number. Up to this square, about ten digits survive.
_WORST_CONDITION_FOR_PRODUCTS = 1e6


@dataclass(frozen=True, eq=False)
class _Posterior:
    """The rows learned so far, for noise of unit variance. Each result is found on first need."""

    prior_mean: Floats
    flat: NDArray[np.bool_]
    triangle: Floats
    rows: int = 0
    weight: float = 0.0

    @cached_property
    def mean(self) -> Floats:
        _require_full_rank(self.triangle[:-1, :-1][:, self.flat], self.rows)
        shift: Floats = lapack.dtrtrs(self.triangle[:-1, :-1], self.triangle[:-1, -1:])[0]
        return self.prior_mean + shift[:, 0]

    @cached_property
    def root(self) -> Floats:
        """A square root of the covariance."""
        size = len(self.mean)  # which refuses a triangle that has no inverse
        root: Floats = lapack.dtrtri(self.triangle[:size, :size])[0]
        return root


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
        return _times(root @ root.T, self._variance_factor())

    def coefficient_interval(self, mass: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper ends of each coefficient's credible interval."""
        return self._band(self.mean, (self._root() ** 2).sum(axis=1), mass)

    def predict(self, design: Table) -> Floats:
        """The predictive mean at each row."""
        return self._design(design) @ self.mean

    def predictive_variance(self, design: Table, *, noise: bool = True) -> Floats:
        """The variance of a new observation at each row; without `noise`, that of the curve."""
        return _times(self._spread(self._design(design), noise), self._variance_factor())

    def interval(
        self, design: Table, mass: float = 0.95, *, noise: bool = True
    ) -> tuple[Floats, Floats]:
        """The lower and upper ends of the predictive interval at each row."""
        rows = self._design(design)
        return self._band(rows @ self.mean, self._spread(rows, noise), mass)

    def predictive_log_pdf(self, design: Table, y: ArrayLike) -> Floats:
        """The log-density of each new observation y at its row."""
        rows = self._design(design)
        scale = np.sqrt(self._spread(rows, noise=True) * self._squared_scale())
        errors = (_targets(y, len(rows)) - rows @ self.mean) / scale
        log_pdf: Floats = self._standard_log_pdf(errors) - np.log(scale)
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
    def _squared_scale(self) -> float:
        """What turns a variance under unit noise into the squared scale of its distribution."""

    @abstractmethod
    def _variance_factor(self) -> float:
        """What turns a variance under unit noise into the true one."""

    @abstractmethod
    def _standard_quantile(self, level: float) -> float: ...

    @abstractmethod
    def _standard_log_pdf(self, errors: Floats) -> Floats: ...

    def _check_prior(self) -> tuple[Floats, Floats]:
        return (
            checks.finite(self.prior_mean, "prior_mean"),
            checks.numbers(self.prior_covariance, "prior_covariance"),
        )

    def _learned(
        self, rows: Table, y: ArrayLike, sample_weight: ArrayLike | None, *, afresh: bool
    ) -> _Posterior:
        """The posterior with these rows added. The model is not changed."""
        rows, targets = checks.finite(rows, "design"), _targets(y, len(rows))
        weights = checks.weights(sample_weight, len(rows), need_some=afresh)
        if afresh:
            old = _prior(*self._check_prior(), self._check_noise(), rows.shape[1])
        else:
            old = self._posterior
        if old.prior_mean.any():
            targets = targets - rows @ old.prior_mean
        weight = len(rows) if weights is None else float(weights.sum())
        if weights is not None:
            rows, targets = rows * np.sqrt(weights)[:, None], targets * np.sqrt(weights)
        triangle = _add_rows(old.triangle, rows, targets)
        return _Posterior(
            old.prior_mean, old.flat, triangle, old.rows + len(rows), old.weight + weight
        )

    def _keep(self, posterior: _Posterior, design: Table, rows: Table, *, afresh: bool) -> Self:
        if afresh:
            self._remember_columns(design, rows)
            self._keep_noise()
        self._posterior: _Posterior = posterior
        return self

    @abstractmethod
    def _keep_noise(self) -> None:
        """Hold on to the noise's setting, so that a later `set_params` cannot skew this fit."""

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

    def _band(self, middle: Floats, spread: Floats, mass: float) -> tuple[Floats, Floats]:
        reach = -self._standard_quantile(checks.tails(mass)[0])
        half = reach * np.sqrt(spread * self._squared_scale())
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

    def _squared_scale(self) -> float:
        return self._noise

    def _variance_factor(self) -> float:
        return self._noise

    def _standard_quantile(self, level: float) -> float:
        return float(special.ndtri(level))

    def _standard_log_pdf(self, errors: Floats) -> Floats:
        return -(errors**2 + math.log(math.tau)) / 2


class UnknownNoiseRegression(_Regression):
    """Regression that learns its noise variance too, so that its predictions are Student's t.

    The prior is normal-inverse-gamma: `prior_covariance` is in units of the noise variance. With
    no `noise_prior`, that variance has the density 1 / variance, which favours no scale.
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
        flat = int(posterior.flat.sum())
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

    def _squared_scale(self) -> float:
        noise = self.noise
        return noise.scale / noise.shape

    def _variance_factor(self) -> float:
        return self.noise.mean

    def _standard_quantile(self, level: float) -> float:
        return float(special.stdtrit(self.degrees_of_freedom, level))

    def _standard_log_pdf(self, errors: Floats) -> Floats:
        freedom = self.degrees_of_freedom
        log_peak = -float(special.betaln(0.5, freedom / 2)) - math.log(freedom) / 2
        return log_peak - (freedom + 1) / 2 * np.log1p(errors**2 / freedom)


def least_squares(design: ArrayLike, y: ArrayLike) -> Floats:
    """The maximum-likelihood coefficients. Refuses a design that has no unique answer."""
    return BayesianLinearRegression(0, np.inf, 1).fit(design, y).mean


def polynomial_basis(x: ArrayLike, degree: int) -> Floats:
    """The design whose columns are x^0 to x^degree."""
    powers = np.arange(checks.whole(degree, "degree", least=0) + 1)
    return checks.finite(x, "x", ndim=1)[:, None] ** powers


def _targets(y: ArrayLike, rows: int) -> Floats:
    return checks.finite(checks.targets(y, rows), "y")


def _times(values: Floats, factor: float) -> Floats:
    """The values times a factor that may be infinite, where 0 stays 0."""
    product: Floats = np.multiply(values, factor, out=np.zeros_like(values), where=values != 0)
    return product


def _add_rows(triangle: Floats, rows: Floats, targets: Floats) -> Floats:
    """The triangle of the least-squares problem with these rows added."""
    size = len(triangle)
    if len(rows) > size:
        # Cholesky on the summed products is several times quicker than QR, where it is accurate.
        with np.errstate(all="ignore"):
            products = triangle.T @ triangle
            products[:-1, :-1] += rows.T @ rows
            products[:-1, -1] += targets @ rows
            products[-1, -1] += targets @ targets
            lengths = np.sqrt(products.diagonal())
            unit, failed = lapack.dpotrf(products / lengths / lengths[:, None])
        if not failed and lapack.dpocon(unit, 1)[0] * _WORST_CONDITION_FOR_PRODUCTS > 1:
            merged: Floats = unit * lengths
            return merged
    for block in tables.blocks(len(rows), size):
        added = np.empty((len(targets[block]), size), order="F")
        added[:, :-1], added[:, -1] = rows[block], targets[block]
        triangle = lapack.dtpqrt(0, min(size, 8 + size // 32), triangle, added, overwrite_b=True)[0]
    return triangle


def _prior(mean: Floats, covariance: Floats, noise_variance: float, size: int) -> _Posterior:
    for name, value, shapes in [
        ("prior_mean", mean, [(), (size,)]),
        ("prior_covariance", covariance, [(), (size,), (size, size)]),
    ]:
        if value.shape not in shapes:
            raise ValueError(f"the design has {size} columns, but {name} has shape {value.shape}")
    triangle = np.zeros((size + 1, size + 1))
    if covariance.ndim < 2:
        variances = np.full(size, covariance)
        flat = np.isposinf(variances)
        checks.finite(variances[~flat], "prior_covariance")
        if variances.min() <= 0:
            raise ValueError("prior_covariance must be positive definite")
        np.fill_diagonal(triangle[:-1, :-1], np.sqrt(noise_variance / variances))
    else:
        root, flat = _precision_root(covariance.copy())
        triangle[:-1, :-1] = math.sqrt(noise_variance) * root
    return _Posterior(np.full(size, mean), flat, triangle)


def _precision_root(matrix: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """The upper triangle R for which R' R inverts a covariance, and which variances are flat."""
    flat = np.isposinf(matrix.diagonal())
    matrix[flat, flat] = 1
    checks.finite(matrix, "prior_covariance")
    if np.count_nonzero(matrix[flat]) > flat.sum():
        raise ValueError("in prior_covariance, an infinite variance must have no covariances")
    spreads = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > 1e-8 * np.outer(spreads, spreads)).any():
        raise ValueError("prior_covariance must be symmetric")
    # Factorising in reverse order gives matrix = U U' with U upper, whose inverse is R.
    reversed_root, failed = lapack.dpotrf(matrix[::-1, ::-1], lower=True)
    if failed:
        raise ValueError("prior_covariance must be positive definite")
    return lapack.dtrtri(reversed_root[::-1, ::-1])[0] * ~flat[:, None], flat


def _require_full_rank(columns: Floats, rows: int) -> None:
    """Refuse if the data leave free any of the coefficients that have a flat prior."""
    if not columns.size:
        return
    # At unit length, a column's units cannot pass for a lack of rank.
    lengths = np.linalg.norm(columns, axis=0)
    singular = linalg.svdvals(columns / np.where(lengths > 0, lengths, 1))
    rounding = singular[0] * max(rows, len(columns)) * np.finfo(np.float64).eps
    rank = np.count_nonzero(singular > rounding)
    if rank < len(singular):
        raise ValueError(
            f"least squares has no unique answer: the {len(singular)} columns with a flat prior "
            f"have rank {rank}; drop a column or give it a finite prior variance"
        )
