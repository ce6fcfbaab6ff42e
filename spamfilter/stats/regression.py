"""Bayesian linear regression with a normal prior and known noise.

The coefficients are written prior_mean + root @ u, where root @ root.T is the prior covariance,
so that u has a unit prior. That prior is then a few more rows of a least-squares problem, which
QR solves without squaring the design's condition number.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg

from . import checks
from .checks import Floats
from .conjugate import Normal


@dataclass(frozen=True, eq=False)
class _Prior:
    mean: Floats
    root: Floats
    flat: NDArray[np.bool_]


class BayesianLinearRegression:
    """y = design @ coefficients + noise, where each column of the design is a basis function.

    `prior_mean` is a number or a vector. `prior_covariance` is a matrix, a vector of variances,
    or one variance for all; an infinite variance is a flat prior.
    """

    def __init__(
        self, prior_mean: ArrayLike, prior_covariance: ArrayLike, noise_variance: float
    ) -> None:
        self.prior_mean = checks.finite(prior_mean, "prior_mean")
        self.prior_covariance = checks.numbers(prior_covariance, "prior_covariance")
        self.noise_variance = checks.positive(noise_variance, "noise_variance")
        self._rows = 0

    def fit(self, design: ArrayLike, y: ArrayLike) -> Self:
        """Find the posterior from these rows alone."""
        self._learn(design, y, afresh=True)
        self._posterior()
        return self

    def partial_fit(self, design: ArrayLike, y: ArrayLike) -> Self:
        """Add rows to those learned. A flat prior may need several pieces to have a posterior."""
        self._learn(design, y, afresh=not self._rows)
        return self

    @property
    def mean(self) -> Floats:
        """The coefficients' posterior mean, which is also their MAP estimate."""
        return self._posterior()[0]

    @property
    def covariance(self) -> Floats:
        """The coefficients' posterior covariance."""
        root = self._posterior()[1]
        return root @ root.T

    def predict(self, design: ArrayLike) -> Floats:
        """The predictive mean at each row."""
        return _design(design, len(self.mean)) @ self.mean

    def predictive_variance(self, design: ArrayLike, *, noise: bool = True) -> Floats:
        """The variance of a new observation at each row; without `noise`, that of the curve."""
        spread = _design(design, len(self.mean)) @ self._posterior()[1]
        variance: Floats = (spread**2).sum(axis=1) + noise * self.noise_variance
        return variance

    def interval(
        self, design: ArrayLike, mass: float = 0.95, *, noise: bool = True
    ) -> tuple[Floats, Floats]:
        """The lower and upper ends of the predictive interval at each row."""
        lower, upper = Normal(0, 1).interval(mass)
        mean, spread = self.predict(design), np.sqrt(self.predictive_variance(design, noise=noise))
        return mean + lower * spread, mean + upper * spread

    def _learn(self, design: ArrayLike, y: ArrayLike, *, afresh: bool) -> None:
        rows = _design(design, None if afresh else len(self._prior.mean))
        targets = checks.finite(y, "y", ndim=1)
        if len(targets) != len(rows):
            raise ValueError(f"the design has {len(rows)} rows, but y has {len(targets)} values")
        size = rows.shape[1]
        if afresh:
            if not rows.size:
                raise ValueError(f"the design is empty: its shape is {rows.shape}")
            self._prior: _Prior = _prior(self.prior_mean, self.prior_covariance, size)
            # [R | z], where R @ u = z is the least-squares problem so far.
            self._triangle: Floats = np.eye(size, size + 1) * ~self._prior.flat[:, None]
            self._rows = 0
        added = np.column_stack([rows @ self._prior.root, targets - rows @ self._prior.mean])
        stacked = np.vstack([self._triangle, added / np.sqrt(self.noise_variance)])
        self._triangle = np.array(linalg.qr(stacked, mode="r")[0][:size])
        self._rows += len(rows)
        self._solution: tuple[Floats, Floats] | None = None

    def _posterior(self) -> tuple[Floats, Floats]:
        """The posterior mean, and a square root of the posterior covariance."""
        if not self._rows:
            raise ValueError("this regression has learned nothing: call fit first")
        if self._solution is None:
            prior, triangle = self._prior, self._triangle[:, :-1]
            _require_full_rank(triangle[:, prior.flat], self._rows)
            shift = prior.root @ linalg.solve_triangular(triangle, self._triangle[:, -1])
            root = linalg.solve_triangular(triangle, prior.root.T, trans="T").T
            self._solution = prior.mean + shift, root
        return self._solution


def least_squares(design: ArrayLike, y: ArrayLike) -> Floats:
    """The maximum-likelihood coefficients. Refuses a design that has no unique answer."""
    return BayesianLinearRegression(0, np.inf, 1).fit(design, y).mean


def polynomial_basis(x: ArrayLike, degree: int) -> Floats:
    """The design whose columns are x^0 to x^degree."""
    powers = np.arange(checks.whole(degree, "degree", least=0) + 1)
    return checks.finite(x, "x", ndim=1)[:, None] ** powers


def _design(design: ArrayLike, columns: int | None) -> Floats:
    rows = checks.finite(design, "design", ndim=2)
    if columns is not None and rows.shape[1] != columns:
        raise ValueError(f"the design has {rows.shape[1]} columns, but the model has {columns}")
    return rows


def _prior(mean: Floats, covariance: Floats, size: int) -> _Prior:
    for name, value, shapes in [
        ("prior_mean", mean, [(), (size,)]),
        ("prior_covariance", covariance, [(), (size,), (size, size)]),
    ]:
        if value.shape not in shapes:
            raise ValueError(f"the design has {size} columns, but {name} has shape {value.shape}")
    matrix = covariance.copy() if covariance.ndim == 2 else np.diag(np.full(size, covariance))
    flat = np.isposinf(matrix.diagonal())
    matrix[flat, flat] = 1
    checks.finite(matrix, "prior_covariance")
    if np.count_nonzero(matrix[flat]) > flat.sum():
        raise ValueError("in prior_covariance, an infinite variance must have no covariances")
    spreads = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > 1e-8 * np.outer(spreads, spreads)).any():
        raise ValueError("prior_covariance must be symmetric")
    try:
        return _Prior(np.full(size, mean), linalg.cholesky(matrix, lower=True), flat)
    except linalg.LinAlgError:
        raise ValueError("prior_covariance must be positive definite") from None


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
