"""Gaussian mixtures with full covariances: fitting one, using it, and choosing its size."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import checks, tables
from .bayes import log_sum_exp, normalise
from .checks import Floats
from .em import EmRun, WeightedRows, k_means
from .estimator import Estimator
from .multivariate import VARIANCE_FLOOR, centre, feature_scale
from .tables import Table

# Starts are compared roughly, on a sample of this size or more. Only the best is run to the end.
_TRIAL_ROWS = 1000
_TRIAL_TOLERANCE = 0.04
_K_MEANS_TRIES = 3
# Many rows are first fitted on one in this many, where EM's slow crawl costs less.
_THINNING = 8


class GaussianMixture(Estimator):
    """Clusters as a weighted sum of multivariate normals: the best of `restarts` starts.

    The k-means starts are compared on a weighted sample if there are many rows, and the best is
    then run on them all. A variance under 1e-12 of the data's own is treated as that floor, so
    duplicate points are safe.
    """

    weights_: Floats
    means_: Floats
    covariances_: Floats
    converged_: bool
    history_: Floats
    # Set by `choose_mixture`: the criterion of each size that it tried.
    criteria_: dict[int, float]

    _kind = "density_estimator"

    def __init__(
        self,
        n_components: int = 1,
        *,
        restarts: int = 2,
        tolerance: float = 1e-3,
        max_iterations: int = 500,
        seed: checks.Seed = None,
    ) -> None:
        self.n_components, self.restarts, self.seed = n_components, restarts, seed
        self.tolerance, self.max_iterations = tolerance, max_iterations
        self._check_settings()

    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Run EM until a step adds under `tolerance` times the score's own error.

        That error is 1 / sqrt(rows) + 2 * parameters / rows, and at most 1. `history_` holds the
        score at each step of the last run. `y` is ignored: a pipeline passes one to every model.
        """
        self._check_settings()
        rng = checks.generator(self.seed)
        rows = checks.finite(self._rows(X, afresh=True), "X")
        weights = checks.weights(sample_weight, len(rows))
        if weights is not None:
            rows, weights = rows[weights > 0], weights[weights > 0]
        if len(rows) < self.n_components:
            raise ValueError(
                f"{self.n_components} components need as many rows, not {len(rows)} sample(s)"
            )
        shares = np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
        middle, rows = centre(rows, shares)
        scale = feature_scale(np.einsum("nd,nd,n->d", rows, rows, shares))
        rows /= scale
        # A gain matters only beside the score's own error: chance, which falls as 1 / sqrt(n), and
        # what the parameters can fit of mere noise, which is AIC's penalty.
        parameters = _parameters(self.n_components, rows.shape[1])
        tolerance = self.tolerance * min(len(rows) ** -0.5 + 2 * parameters / len(rows), 1)

        size = max(_TRIAL_ROWS, 30 * self.n_components * (rows.shape[1] + 1), len(rows) // 50)
        trial_rows, trial_shares = _sample(rows, shares, size, rng)
        run = self._best_start(trial_rows, trial_shares, scale, tolerance, rng)
        if len(rows) // _THINNING > 2 * size:
            thinned = _sample(rows, shares, len(rows) // _THINNING, rng)
            run = EmRun(WeightedRows(*thinned), run.mixture)
            run.advance(tolerance, self.max_iterations)
        if trial_rows is not rows:
            run = EmRun(WeightedRows(rows, shares), run.mixture)
        self.converged_ = run.advance(tolerance, self.max_iterations)

        self._remember_columns(X, rows)
        vars(self).pop("criteria_", None)
        self._middle, self._components = middle, run.mixture.components.in_units(scale)
        self.weights_, self.means_ = run.mixture.weights.copy(), middle + self._components.means
        self.covariances_ = run.mixture.covariances * scale * scale[:, None]
        self.history_ = np.array(run.history) - np.log(scale).sum()
        return self

    def fit_predict(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> NDArray[np.intp]:
        """Fit, and give the likeliest component of each row."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: Table) -> NDArray[np.intp]:
        """The likeliest component of each row."""
        return self._by_row(X, lambda log_joint: log_joint.argmax(axis=0))

    def predict_proba(self, X: Table) -> Floats:
        """P(component | row), with a column for each component."""
        return self._by_row(X, lambda log_joint: normalise(log_joint, axis=0).T.copy())

    def score_samples(self, X: Table) -> Floats:
        """The log-density of each row."""
        return self._by_row(X, lambda log_joint: log_sum_exp(log_joint, axis=0))

    def score(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-likelihood per row."""
        log_likelihood, rows = self._log_likelihood(X, sample_weight)
        return log_likelihood / rows

    def bic(self, X: Table, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion, parameters ln(rows) - 2 ln L. Lower is better."""
        log_likelihood, rows = self._log_likelihood(X, sample_weight)
        if rows < 1:
            raise ValueError(f"BIC counts sample_weight as rows, but it sums to only {rows:g}")
        return self.n_parameters_ * math.log(rows) - 2 * log_likelihood

    def aic(self, X: Table, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's information criterion, 2 parameters - 2 ln L. Lower is better."""
        log_likelihood, _ = self._log_likelihood(X, sample_weight)
        return 2 * self.n_parameters_ - 2 * log_likelihood

    @property
    def n_parameters_(self) -> int:
        """How many free parameters BIC and AIC count."""
        return _parameters(*self.means_.shape)

    def _check_settings(self) -> None:
        checks.whole(self.n_components, "n_components")
        checks.whole(self.restarts, "restarts")
        checks.positive(self.tolerance, "tolerance")
        checks.whole(self.max_iterations, "max_iterations")

    def _log_likelihood(self, X: Table, sample_weight: ArrayLike | None) -> tuple[float, float]:
        """The rows' summed log-likelihood, and how many they count for."""
        log_densities = self.score_samples(X)
        if not log_densities.size:
            raise ValueError("X has no rows to score")
        weights = checks.weights(sample_weight, len(log_densities))
        if weights is None:
            return float(log_densities.sum()), len(log_densities)
        return float(log_densities @ weights), float(weights.sum())

    def _by_row(self, X: Table, transform: Callable[[Floats], NDArray[Any]]) -> NDArray[Any]:
        """What `transform` makes of ln p(component, row), block by block."""
        rows, parts = self._rows(X), []
        log_weights = np.log(self.weights_)[:, None]
        for block in tables.blocks(max(len(rows), 1), self.means_.size):
            centred = checks.finite(rows[block], "X") - self._middle
            parts.append(transform(self._components.log_pdf(centred) + log_weights))
        return np.concatenate(parts)

    def _best_start(
        self,
        rows: Floats,
        shares: Floats,
        scale: Floats,
        tolerance: float,
        rng: np.random.Generator,
    ) -> EmRun:
        data = WeightedRows(rows, shares)
        # The more starts there are, the closer the best of them finish.
        rough = max(tolerance, _TRIAL_TOLERANCE / self.restarts**2)
        runs: dict[frozenset[bytes], EmRun] = {}
        for restart in range(self.restarts):
            # k-means depends on the units, so starts alternate between given and standard ones.
            # The first of each is the best of a few tries; later ones are there for variety.
            points = rows if restart % 2 else rows * scale
            tries = _K_MEANS_TRIES if restart < 2 else 1
            members = k_means(points, shares, self.n_components, tries, rng)
            partition = frozenset(cluster.tobytes() for cluster in members)
            if partition not in runs:
                runs[partition] = EmRun(data, data.start(members))
                runs[partition].advance(rough, self.max_iterations)
        # A component that collapses onto a few points has a huge likelihood and no meaning.
        return min(
            runs.values(),
            key=lambda run: (run.mixture.components.flat.sum(), -run.history[-1]),
        )


def choose_mixture(
    X: Table,
    sizes: Iterable[int] = range(1, 10),
    *,
    criterion: Literal["bic", "aic"] = "bic",
    sample_weight: ArrayLike | None = None,
    **settings: Any,
) -> GaussianMixture:
    """The fitted mixture whose size has the lowest criterion. `settings` go to each mixture.

    A component that collapses onto an outlier or a repeated value has a misleadingly high
    likelihood. It is judged as if it had the least variance that the data have in any direction,
    so `criteria_` may exceed `bic` or `aic`.
    """
    if criterion not in ("bic", "aic"):
        raise ValueError(f"criterion must be 'bic' or 'aic', not {criterion!r}")
    if not isinstance(sizes, Iterable):
        raise ValueError(f"sizes must list the sizes to try, such as range(1, 6), not {sizes!r}")
    counts = sorted({checks.whole(size, "each size") for size in sizes})
    if not counts:
        raise ValueError("sizes is empty")
    # A size beyond the number of rows cannot be fitted, and could not have been the best.
    rows = len(tables.table(X))
    if (weights := checks.weights(sample_weight, rows)) is not None:
        rows = int(np.count_nonzero(weights))
    mixtures = {
        size: GaussianMixture(size, **settings).fit(X, sample_weight=weights)
        for size in [size for size in counts if size <= rows] or counts[:1]
    }
    # A component that is flat in some direction owes its height there to the variance floor, and
    # would win every time. It is judged as if it had the data's own least variance there.
    whole = mixtures.get(1) or GaussianMixture(1).fit(X, sample_weight=weights)
    scale = feature_scale(whole.covariances_[0].diagonal())
    variances = np.linalg.eigvalsh(whole.covariances_[0] / scale / scale[:, None])
    least = variances[variances > VARIANCE_FLOOR].min(initial=1)
    unearned = math.log(least / VARIANCE_FLOOR) * (rows if weights is None else weights.sum())
    criteria = {
        size: float(
            getattr(model, criterion)(X, weights)
            + unearned * (model.weights_ @ model._components.flat)
        )
        for size, model in mixtures.items()
    }
    best = mixtures[min(criteria, key=criteria.__getitem__)]
    best.criteria_ = criteria
    return best


def _parameters(count: int, features: int) -> int:
    """Each component's weight, mean and covariance, less one since the weights sum to 1."""
    return count * (features + 1) * (features + 2) // 2 - 1


def _sample(
    rows: Floats, shares: Floats, size: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """About `size` rows, and the share of the data that each stands for."""
    if len(rows) <= size:
        return rows, shares
    # Outlying rows are likelier to be kept, and count for less, so a small far cluster survives.
    reach = shares * (np.einsum("nd,nd->n", rows, rows) + rows.shape[1])
    chance = np.minimum(size * reach / reach.sum(), 1)
    kept = np.flatnonzero(rng.random(len(rows)) < chance)
    stands_for = shares[kept] / chance[kept]
    return rows[kept], stands_for / stands_for.sum()
