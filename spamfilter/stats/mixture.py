"""Gaussian mixtures with full covariances, fitted by expectation-maximisation (EM).

The variance floor is a constraint under which each M step is an exact maximum. So the likelihood
never falls, even when a component settles on duplicate points.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import checks, tables
from .checks import Floats
from .kmeans import k_means
from .logspace import log_sum_exp, normalise
from .multivariate import Gaussians, centre, feature_scale

# Starts are compared roughly, on a sample of this size or more. Only the best is run to the end.
_TRIAL_ROWS = 1000
_TRIAL_TOLERANCE = 1e-3
_K_MEANS_TRIES = 3


@dataclass(frozen=True, eq=False)
class _Mixture:
    weights: Floats
    covariances: Floats
    components: Gaussians

    def log_joints(self, rows: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        """Block by block: its rows, their deviations, and ln p(component, row)."""
        log_weights = np.log(self.weights)[:, None]
        for block in tables.blocks(len(rows), self.components.means.size):
            deviations = self.components.deviations(rows[block])
            yield block, deviations, self.components.log_pdf(deviations) + log_weights


@dataclass(frozen=True, eq=False)
class _Run:
    mixture: _Mixture
    history: list[float]
    converged: bool


class GaussianMixture:
    """Clusters as a weighted sum of multivariate normals: the best of `restarts` starts."""

    weights_: Floats
    means_: Floats
    covariances_: Floats
    converged_: bool
    history_: Floats

    def __init__(
        self,
        n_components: int,
        *,
        restarts: int = 2,
        tolerance: float = 1e-3,
        max_iterations: int = 500,
        seed: int | None = None,
    ) -> None:
        self.n_components = checks.whole(n_components, "n_components")
        self.restarts = checks.whole(restarts, "restarts")
        self.tolerance = checks.positive(tolerance, "tolerance")
        self.max_iterations = checks.whole(max_iterations, "max_iterations")
        self.seed = seed

    def fit(self, X: ArrayLike) -> Self:
        """Run EM until a step adds under `tolerance` / sqrt(rows) to the mean log-likelihood."""
        rows = checks.finite(tables.table(X), "X")
        if len(rows) < self.n_components:
            raise ValueError(f"{self.n_components} components need as many rows, not {len(rows)}")
        middle, rows = centre(rows)
        scale = feature_scale(np.einsum("nd,nd->d", rows, rows) / len(rows))
        start = self._best_start(rows, scale)
        shares = np.full(len(rows), 1 / len(rows))
        # More rows can tell finer differences apart: the score's own error falls as 1 / sqrt(n).
        tolerance = self.tolerance / math.sqrt(len(rows))
        run = _em(start, rows, shares, scale, tolerance, self.max_iterations)

        self._middle, self._mixture = middle, run.mixture
        self.weights_, self.covariances_ = run.mixture.weights, run.mixture.covariances
        self.means_ = middle + run.mixture.components.means
        self.converged_, self.history_ = run.converged, np.array(run.history)
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        """The likeliest component of each row."""
        best: NDArray[np.intp] = self.predict_proba(X).argmax(axis=1)
        return best

    def predict_proba(self, X: ArrayLike) -> Floats:
        """P(component | row), with a column for each component."""
        rows = self._centred(X)
        result = np.empty((len(rows), len(self.weights_)))
        for block, _, log_joint in self._mixture.log_joints(rows):
            result[block] = normalise(log_joint, axis=0).T
        return result

    def score_samples(self, X: ArrayLike) -> Floats:
        """The log-density of each row."""
        rows = self._centred(X)
        result = np.empty(len(rows))
        for block, _, log_joint in self._mixture.log_joints(rows):
            result[block] = log_sum_exp(log_joint, axis=0)
        return result

    def score(self, X: ArrayLike) -> float:
        """The mean log-likelihood per row."""
        log_densities = self.score_samples(X)
        if not log_densities.size:
            raise ValueError("X has no rows to score")
        return float(log_densities.mean())

    def _centred(self, X: ArrayLike) -> Floats:
        if not hasattr(self, "means_"):
            raise ValueError("this GaussianMixture has learned nothing: call fit first")
        return checks.finite(tables.table(X, len(self._middle)), "X") - self._middle

    def _best_start(self, rows: Floats, scale: Floats) -> _Mixture:
        rng = np.random.default_rng(self.seed)
        size = max(_TRIAL_ROWS, 30 * self.n_components * (rows.shape[1] + 1), len(rows) // 50)
        rows, shares = _sample(rows, scale, size, rng)
        runs: dict[frozenset[bytes], _Run] = {}
        for restart in range(self.restarts):
            # k-means depends on the units, so starts alternate between given and standard ones.
            # The first of each is the best of a few tries; later ones are there for variety.
            points = rows / scale if restart % 2 else rows
            tries = _K_MEANS_TRIES if restart < 2 else 1
            members = k_means(points, shares, self.n_components, tries, rng)
            partition = frozenset(cluster.tobytes() for cluster in members)
            if partition not in runs:
                start = _from_clusters(members, rows, shares, scale)
                runs[partition] = _em(
                    start, rows, shares, scale, _TRIAL_TOLERANCE, self.max_iterations
                )
        # A component that collapses onto a few points has a huge likelihood and no meaning.
        return min(
            runs.values(),
            key=lambda run: (run.mixture.components.flat_directions, -run.history[-1]),
        ).mixture


def _em(
    mixture: _Mixture, rows: Floats, shares: Floats, scale: Floats, tolerance: float, limit: int
) -> _Run:
    """EM from `mixture`, where each row counts for its share of 1."""
    history: list[float] = []
    while True:
        moments, log_likelihood = _Moments(mixture.components.means), 0.0
        for block, deviations, log_joint in mixture.log_joints(rows):
            log_density = log_sum_exp(log_joint, axis=0)
            moments.add(deviations, np.exp(log_joint - log_density) * shares[block])
            log_likelihood += float(log_density @ shares[block])
        converged = bool(history) and log_likelihood - history[-1] < tolerance
        history.append(log_likelihood)
        if converged or len(history) > limit:
            return _Run(mixture, history, converged)
        mixture = moments.maximise(scale)


class _Moments:
    """Weighted sums for the M step, taken about nearby `centres` so that little cancels."""

    def __init__(self, centres: Floats) -> None:
        self.centres = centres
        # A component that holds no rows keeps a trace of mass, and so a mean.
        self.mass = np.full(len(centres), 1e-100)
        self.first = np.zeros(centres.shape)
        self.second = np.zeros((*centres.shape, centres.shape[1]))

    def add(self, deviations: Floats, responsibility: Floats) -> None:
        weighted = deviations * responsibility[:, None]
        self.mass += responsibility.sum(axis=1)
        self.first += weighted.sum(axis=2)
        self.second += weighted @ deviations.mT

    def maximise(self, scale: Floats) -> _Mixture:
        shift = self.first / self.mass[:, None]
        covariances = self.second / self.mass[:, None, None] - shift[:, None] * shift[:, :, None]
        components = Gaussians.factorise(self.centres + shift, covariances, scale)
        return _Mixture(self.mass / self.mass.sum(), covariances, components)


def _from_clusters(
    members: NDArray[np.bool_], rows: Floats, shares: Floats, scale: Floats
) -> _Mixture:
    moments = _Moments(rows[members.argmax(axis=1)])
    for block in tables.blocks(len(rows), moments.centres.size):
        moments.add(rows[block].T - moments.centres[:, :, None], members[:, block] * shares[block])
    return moments.maximise(scale)


def _sample(
    rows: Floats, scale: Floats, size: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """About `size` rows, and the share of the data that each stands for."""
    if len(rows) <= size:
        return rows, np.full(len(rows), 1 / len(rows))
    # Outlying rows are likelier to be kept, and count for less, so a small far cluster survives.
    reach = np.einsum("nd,nd,d->n", rows, rows, scale**-2) + rows.shape[1]
    chance = np.minimum(size * reach / reach.sum(), 1)
    kept = rng.random(len(rows)) < chance
    shares = 1 / chance[kept]
    return rows[kept], shares / shares.sum()
