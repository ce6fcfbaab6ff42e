"""The linear algebra of regression: the coefficients' posterior, for noise of unit variance.

The prior is a few more rows of a least-squares problem in the coefficients' shift from their prior
mean. All rows so far are kept as one triangle [[R, z], [0, r]]: R @ shift = z gives the posterior
mean, and r^2 is the sum of squares that remains.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.linalg import lapack

from . import checks, tables
from .checks import Floats

# Cholesky on summed products is several times quicker than QR, but squares the condition number.
# Up to the first of these squares, ten digits survive. Up to the second, the covariance keeps six,
# and a second pass over the rows restores the mean's.
_WELL_CONDITIONED = 1e6
_REPAIRABLE = 1e10


@dataclass(frozen=True, eq=False)
class Prior:
    """`root` is the upper triangle R for which R' R is the precision, or R's diagonal alone."""

    mean: Floats
    root: Floats
    flat: NDArray[np.bool_]

    @classmethod
    def of(cls, mean: Floats, covariance: Floats, noise_variance: float, size: int) -> "Prior":
        for name, value, shapes in [
            ("prior_mean", mean, [(), (size,)]),
            ("prior_covariance", covariance, [(), (size,), (size, size)]),
        ]:
            if value.shape not in shapes:
                raise ValueError(
                    f"the design has {size} columns, but {name} has shape {value.shape}"
                )
        if covariance.ndim == 2:
            root, flat = _precision_root(covariance.copy())
        else:
            variances = np.full(size, covariance)
            flat = variances == np.inf
            checks.finite(variances[~flat], "prior_covariance")
            if variances.min() <= 0:
                raise ValueError("prior_covariance must be positive definite")
            root = variances**-0.5
        return cls(np.full(size, mean), math.sqrt(noise_variance) * root, flat)

    def triangle(self) -> Floats:
        triangle = np.zeros((len(self.mean) + 1,) * 2)
        triangle[:-1, :-1] = self.root if self.root.ndim == 2 else np.diag(self.root)
        return triangle


class Posterior:
    """The rows and targets added to an earlier posterior. Each result is found on first need."""

    def __init__(
        self, earlier: "Prior | Posterior", rows: Floats, targets: Floats, weights: Floats | None
    ) -> None:
        self.prior: Prior = earlier if isinstance(earlier, Prior) else earlier.prior
        self.rows: int = len(rows)
        self.weight: float = len(rows) if weights is None else float(weights.sum())
        if self.prior.mean.any():
            targets = targets - rows @ self.prior.mean
        if weights is not None:
            rows, targets = rows * np.sqrt(weights)[:, None], targets * np.sqrt(weights)

        self._wide: tuple[Floats, Floats] | None = None
        if isinstance(earlier, Posterior):
            self.rows += earlier.rows
            self.weight += earlier.weight
            self.triangle = _add_rows(earlier.triangle, rows, targets)
        elif len(rows) < rows.shape[1] and earlier.root.ndim == 1 and not earlier.flat.any():
            # With fewer rows than columns, the rows are the smaller record and give the mean.
            self._wide = rows.copy(), targets.copy()
        else:
            self.triangle = _add_rows(earlier.triangle(), rows, targets)

    @cached_property
    def triangle(self) -> Floats:
        assert self._wide is not None
        return _add_rows(self.prior.triangle(), *self._wide)

    @cached_property
    def mean(self) -> Floats:
        if self._wide is not None:
            # (I + A' A)^-1 A' = A' (I + A A')^-1, which has a side for each row.
            scaled = self._wide[0] / self.prior.root
            factor, condition = _cholesky(np.eye(len(scaled)) + scaled @ scaled.T)
            if condition < _WELL_CONDITIONED:
                dual: Floats = lapack.dpotrs(factor, self._wide[1])[0]
                return self.prior.mean + dual @ scaled / self.prior.root
        _require_full_rank(self.triangle[:-1, :-1][:, self.prior.flat], self.rows)
        shift: Floats = lapack.dtrtrs(self.triangle[:-1, :-1], self.triangle[:-1, -1])[0]
        return self.prior.mean + shift

    @cached_property
    def root(self) -> Floats:
        """A square root of the covariance."""
        size = len(self.mean)  # which refuses a triangle that has no inverse
        root: Floats = lapack.dtrtri(self.triangle[:size, :size])[0]
        return root


def _add_rows(triangle: Floats, rows: Floats, targets: Floats) -> Floats:
    """The triangle of the least-squares problem with these rows added."""
    size = len(triangle)
    if 2 * len(rows) > size and (merged := _add_by_products(triangle, rows, targets)) is not None:
        return merged
    for block in tables.blocks(len(rows), 4 * size):
        added = np.empty((len(targets[block]), size), order="F")
        added[:, :-1], added[:, -1] = rows[block], targets[block]
        triangle = lapack.dtpqrt(0, min(size, 4 + size // 16), triangle, added, overwrite_b=True)[0]
    return triangle


@np.errstate(all="ignore")
def _add_by_products(triangle: Floats, rows: Floats, targets: Floats) -> Floats | None:
    """The same triangle by Cholesky's method, or None where that would lose too many digits."""
    earlier, earlier_targets = triangle[:, :-1], triangle[:, -1]
    factor, condition = _cholesky(earlier.T @ earlier + rows.T @ rows)
    if not condition < _REPAIRABLE:
        return None
    merged = np.zeros(triangle.shape)
    merged[:-1, :-1] = factor
    # Each pass fits what the last left over, until little cancels in the remaining sum of squares.
    for done in range(3):
        fitted = lapack.dtrtrs(factor, earlier_targets @ earlier + targets @ rows, trans=1)[0]
        squares = earlier_targets @ earlier_targets + targets @ targets
        remaining = squares - fitted @ fitted
        merged[:-1, -1] += fitted
        if condition * squares <= remaining * (_REPAIRABLE if done else _WELL_CONDITIONED) < np.inf:
            merged[-1, -1] = math.sqrt(remaining)
            return merged
        shift = lapack.dtrtrs(factor, fitted)[0]
        earlier_targets, targets = earlier_targets - earlier @ shift, targets - rows @ shift
    return None


@np.errstate(all="ignore")
def _cholesky(products: Floats) -> tuple[Floats, float]:
    """The upper factor, and the matrix's rough condition number once its diagonal is all ones."""
    lengths = np.sqrt(products.diagonal())
    unit, failed = lapack.dpotrf(products / lengths / lengths[:, None])
    # Products this small have lost digits to underflow.
    if failed or not lengths.min() > 1e-140 or not np.isfinite(unit.diagonal()).all():
        return unit, math.inf
    return unit * lengths, float(np.divide(1, lapack.dpocon(unit, 1)[0]))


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
