"""Several multivariate normal densities, evaluated together."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from .checks import Floats, Indices

# The least variance in any direction, as a share of the data's own: well above rounding error.
VARIANCE_FLOOR = 1e-12
# Up to this many features, one call for all the eigenvectors beats a call for each Cholesky factor.
_FEW_FEATURES = 3


@dataclass(frozen=True, eq=False)
class Gaussians:
    """Normal densities, each as the map that takes its deviations to independent unit normals."""

    means: Floats
    whitening: Floats
    log_peak: Floats
    # How many of each density's variances were raised to the floor.
    flat: Indices

    @classmethod
    def factorise(cls, means: Floats, covariances: Floats) -> "Gaussians":
        """From (k, d) means and (k, d, d) covariances, in units of the data's own spread.

        Only variances below the floor change, so a singular covariance still has a density.
        """
        if means.shape[1] <= _FEW_FEATURES:
            whitening, log_det, flat = _whiten_by_axes(covariances)
        else:
            whitening, log_det, flat = _whiten(covariances)
        log_peak = log_det[:, None] - means.shape[1] / 2 * math.log(math.tau)
        return cls(means, whitening, log_peak, flat)

    def in_units(self, scale: Floats) -> "Gaussians":
        """The same densities, for features that are `scale` times as large."""
        log_peak = self.log_peak - np.log(scale).sum()
        return Gaussians(self.means * scale, self.whitening / scale, log_peak, self.flat)

    def log_pdf(self, rows: Floats) -> Floats:
        """The log-densities of the rows, laid out (density, row)."""
        white = self.whitening @ (np.ascontiguousarray(rows.T) - self.means[:, :, None])
        log_pdf: Floats = self.log_peak - 0.5 * np.einsum("kdn,kdn->kn", white, white)
        return log_pdf


def _whiten(covariances: Floats) -> tuple[Floats, Floats, Indices]:
    """Each whitening map, its log-determinant, and how many directions lie below the floor."""
    # A feature that is constant within a density is an axis already, and takes the floor as it is.
    constant = np.abs(covariances).max(axis=2) < VARIANCE_FLOOR * 1e-3
    diagonal = np.arange(covariances.shape[1])
    whitening = covariances.copy()
    whitening[:, diagonal, diagonal] += constant
    for matrix in whitening:
        root, failed = lapack.dpotrf(matrix, lower=True)
        matrix[:] = np.inf if failed else lapack.dtrtri(root, lower=True)[0]
    # The summed precisions bound the largest, so only these can have a variance below the floor.
    sharp = ~(np.einsum("kij,kij->k", whitening, whitening) < 1 / VARIANCE_FLOOR)
    whitening[constant] *= VARIANCE_FLOOR**-0.5
    log_det = np.log(whitening.diagonal(axis1=1, axis2=2)).sum(axis=1)
    flat = constant.sum(axis=1)
    if sharp.any():
        whitening[sharp], log_det[sharp], flat[sharp] = _whiten_by_axes(covariances[sharp])
    return whitening, log_det, flat


def _whiten_by_axes(covariances: Floats) -> tuple[Floats, Floats, Indices]:
    variances, axes = np.linalg.eigh(covariances)
    stretch = np.maximum(variances, VARIANCE_FLOOR) ** -0.5
    flat = (variances < VARIANCE_FLOOR).sum(axis=1)
    return axes.mT * stretch[:, :, None], np.log(stretch).sum(axis=1), flat


def centre(rows: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """The rows' mean, and their deviations from it: exactly 0 for a constant feature."""
    deviations = rows - rows[0]
    if weights is None:
        offset = np.einsum("nd->d", deviations) / len(rows)
    else:
        offset = weights @ deviations / weights.sum()
    mean = rows[0] + offset
    deviations -= mean - rows[0]  # from the mean as it was rounded, which later rows will meet
    return mean, deviations


def feature_scale(variance: Floats) -> Floats:
    """Each feature's standard deviation, or 1 for a constant feature."""
    return np.sqrt(np.where(variance > 0, variance, 1.0))
