"""Several multivariate normal densities, evaluated together."""

import math
from dataclasses import dataclass

import numpy as np

from .checks import Floats

# The least variance in any direction, as a share of the data's own: well above rounding error.
VARIANCE_FLOOR = 1e-12


@dataclass(frozen=True, eq=False)
class Gaussians:
    """Normal densities, each as the map that takes its deviations to independent unit normals."""

    means: Floats
    whitening: Floats
    log_peak: Floats
    flat_directions: int

    @classmethod
    def factorise(cls, means: Floats, covariances: Floats, scale: Floats) -> "Gaussians":
        """From (k, d) means and (k, d, d) covariances, given each feature's typical `scale`.

        Only variances below the floor change, so a singular covariance still has a density.
        """
        variances, axes = np.linalg.eigh(covariances / (scale * scale[:, None]))
        flat_directions = int(np.count_nonzero(variances < VARIANCE_FLOOR))
        spreads = np.sqrt(np.maximum(variances, VARIANCE_FLOOR))
        whitening = axes.mT / (spreads[:, :, None] * scale)
        log_peak = -np.log(spreads * (scale * math.sqrt(math.tau))).sum(axis=1, keepdims=True)
        return cls(means, whitening, log_peak, flat_directions)

    def deviations(self, rows: Floats) -> Floats:
        """Each row less each mean, laid out (density, feature, row)."""
        return np.ascontiguousarray(rows.T) - self.means[:, :, None]

    def log_pdf(self, deviations: Floats) -> Floats:
        """The log-densities at `deviations`, laid out (density, row)."""
        white = self.whitening @ deviations
        log_pdf: Floats = self.log_peak - 0.5 * np.einsum("kdn,kdn->kn", white, white)
        return log_pdf


def centre(rows: Floats) -> tuple[Floats, Floats]:
    """The rows' mean, and their deviations from it: exactly 0 for a constant feature."""
    deviations = rows - rows[0]
    offset = np.einsum("nd->d", deviations) / len(rows)
    deviations -= offset
    return rows[0] + offset, deviations


def feature_scale(variance: Floats) -> Floats:
    """Each feature's standard deviation, or 1 for a constant feature."""
    return np.sqrt(np.where(variance > 0, variance, 1.0))
