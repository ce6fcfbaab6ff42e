"""Fit a mixture of normals to standardised rows: k-means, then expectation-maximisation (EM).

The variance floor is a constraint under which each M step is an exact maximum, and a jump is kept
only if it gains. So the likelihood never falls, even when a component settles on duplicate points.
"""

import math
from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from . import tables
from .checks import Floats
from .multivariate import Gaussians

# The quick step, by sums of products, loses digits as a component's precision (1 / variance) grows.
_SHARPEST_FOR_PRODUCTS = 1e6
_MOST_FEATURES_FOR_PRODUCTS = 24
_MOST_PRODUCTS_KEPT = 2**22
# In a table this small, picking out each component's rows costs more than it saves.
_FEW_CELLS = 4096
# A floor on each log-responsibility, so that every component has a mean and no product is
# subnormal, which would be slow.
_LEAST_LOG_RESPONSIBILITY = -80.0
# A responsibility too small to move the likelihood, since the M step is at a maximum.
_NEGLIGIBLE = 1e-8
_K_MEANS_ROUNDS = 10
_K_MEANS_ROUNDS_FOR_ALL = 2  # after which only the tightest try goes on


class Mixture:
    """Weights, means and covariances, packed in one array so that a jump is plain arithmetic."""

    def __init__(self, packed: Floats) -> None:
        self.packed = packed
        self.weights, self.means = packed[:, 0, 0], packed[:, 0, 1:]
        self.covariances = packed[:, 1:, 1:]

    @classmethod
    def from_moments(cls, moments: Floats, centres: Floats | None = None) -> "Mixture":
        """The M step, from each component's weighted sum of z z', where z = (1, row - centre)."""
        mass = moments[:, 0, 0]
        scaled = moments / mass[:, None, None]
        packed = scaled - scaled[:, :, :1] * scaled[:, :1]
        packed[:, 0, 1:] = scaled[:, 0, 1:] if centres is None else scaled[:, 0, 1:] + centres
        packed[:, 0, 0] = mass / mass.sum()
        return cls(packed)

    @cached_property
    def components(self) -> Gaussians:
        return Gaussians.factorise(self.means, self.covariances)


class WeightedRows:
    """Rows with weights (`shares`) that sum to 1, kept as columns of z = (1, row)."""

    def __init__(self, rows: Floats, shares: Floats) -> None:
        self.rows, self.shares = np.ascontiguousarray(rows), shares
        self._z = np.empty((rows.shape[1] + 1, len(rows)))
        self._z[0] = 1
        for block in tables.blocks(len(rows), rows.shape[1]):
            self._z[1:, block] = rows[block].T
        self._kept: dict[int, Floats] = {}

    def start(self, members: NDArray[np.bool_]) -> Mixture:
        """The mixture of these clusters, laid out (cluster, row)."""
        centres = self.rows[members.argmax(axis=1)]
        parts = members / members.sum(axis=0)
        return Mixture.from_moments(self._moments(parts, centres), centres)

    def step(self, mixture: Mixture) -> tuple[float, Mixture]:
        """The mixture's mean log-likelihood, and the mixture that one step of EM makes of it."""
        components = mixture.components
        count, features = components.means.shape
        # Each map takes z to independent unit normals.
        offsets = components.whitening @ -components.means[:, :, None]
        maps = np.concatenate([offsets, components.whitening], axis=2)
        log_peak = components.log_peak + np.log(mixture.weights)[:, None]
        if features <= min(6 * count, _MOST_FEATURES_FOR_PRODUCTS):
            forms = maps.mT @ maps
            if forms.max() < _SHARPEST_FOR_PRODUCTS:
                return self._step_by_products(forms, log_peak)

        parts = np.empty((count, len(self.rows)))
        for block in tables.blocks(len(self.rows), 2 * count * features):
            white = maps @ self._z[:, block]
            np.einsum("kdn,kdn->kn", white, white, out=parts[:, block])
        parts *= -0.5
        parts += log_peak
        log_density, total = self._exponentiate(parts)
        parts /= total
        moments = self._moments(parts, components.means)
        return float(log_density @ self.shares), Mixture.from_moments(moments, components.means)

    def _moments(self, parts: Floats, centres: Floats) -> Floats:
        """Each component's weighted sum of z z', about a nearby centre so that little cancels."""
        moments = np.zeros((len(parts), len(self._z), len(self._z)))
        # A component that holds no rows keeps a trace of mass, and so a mean.
        moments[:, 0, 0] = 1e-100
        if self._z.size <= _FEW_CELLS:
            shifted = np.repeat(self._z[None], len(parts), axis=0)
            shifted[:, 1:] -= centres[:, :, None]
            shifted *= np.sqrt(parts * self.shares)[:, None]
            moments += shifted @ shifted.mT
            return moments
        for moment, part, centre in zip(moments, parts, centres, strict=True):
            # With many features, most rows belong to one component alone.
            members = (part > _NEGLIGIBLE).nonzero()[0]
            for block in tables.blocks(len(members), len(centre)):
                held = members[block]
                roots = np.sqrt(part.take(held) * self.shares.take(held))
                weighted = self.rows.take(held, axis=0)
                weighted -= centre
                weighted *= roots[:, None]
                moment[0, 0] += roots @ roots
                moment[0, 1:] += roots @ weighted
                moment[1:, 1:] += weighted.T @ weighted
        moments[:, 1:, 0] = moments[:, 0, 1:]
        return moments

    def _step_by_products(self, forms: Floats, log_peak: Floats) -> tuple[float, Mixture]:
        """The same step in two matrix products: both halves are linear in the products z_i z_j."""
        pairs, factors, place = _pairs(len(self._z))
        slopes = forms.reshape(len(forms), -1).take(pairs, axis=1) * factors
        slopes[:, :1] += log_peak
        score, sums = 0.0, np.zeros(slopes.shape)
        for shares, products in self._products(len(forms)):
            parts = slopes @ products
            log_density, total = self._exponentiate(parts)
            parts *= shares / total
            score += float(log_density @ shares)
            sums += parts @ products.T
        return score, Mixture.from_moments(sums.take(place, axis=1))

    def _exponentiate(self, log_joint: Floats) -> tuple[Floats, Floats]:
        """Turn ln p(component, row) into odds, in place. Gives ln p(row), and each row's total."""
        peak = np.maximum.reduce(log_joint)
        log_joint -= peak
        np.maximum(log_joint, _LEAST_LOG_RESPONSIBILITY, out=log_joint)
        total = np.add.reduce(np.exp(log_joint, out=log_joint))
        return np.log(total) + peak, total

    def _products(self, count: int) -> Iterator[tuple[Floats, Floats]]:
        """Block by block: the shares, and z_i z_j for i <= j. Some are kept for the next step."""
        size = len(self._z)
        height = size * (size + 1) // 2
        for block in tables.blocks(len(self.shares), height + 2 * count):
            products = self._kept.get(block.start)
            if products is None:
                z = self._z[:, block]
                products, row = np.empty((height, z.shape[1])), 0
                for i in range(size):
                    np.multiply(z[i], z[i:], out=products[row : row + size - i])
                    row += size - i
                if block.start * height < _MOST_PRODUCTS_KEPT:
                    self._kept[block.start] = products
            yield self.shares[block], products


class EmRun:
    """EM from one start. It may be stopped at a rough tolerance and taken up at a finer one."""

    def __init__(self, data: WeightedRows, start: Mixture) -> None:
        self._data, self.mixture = data, start
        score, self._next = data.step(start)
        self.history = [score]
        # Clusters far apart have converged already.
        self._gain = 0.0 if np.abs(self._next.packed - start.packed).max() < 1e-14 else np.inf
        self._before: Mixture | None = None
        self._longest_jump = 4.0

    def advance(self, tolerance: float, limit: int) -> bool:
        """Go on until a plain step gains under `tolerance`, or for `limit` steps in all."""
        while self._gain >= tolerance and len(self.history) <= limit:
            before, self._before = self._before, None
            if before is None or not self._jump(before):
                score, following = self._data.step(self._next)
                self._gain = score - self.history[-1]
                if self._gain > 0:  # Only rounding can make it fall.
                    self._before, self.mixture, self._next = self.mixture, self._next, following
                    self.history.append(score)
        return self._gain < tolerance

    def _jump(self, before: Mixture) -> bool:
        """Extrapolate from three successive mixtures, if that gains (SQUAREM)."""
        first = self.mixture.packed - before.packed
        bend = self._next.packed - self.mixture.packed - first
        length = min(
            (np.vdot(first, first) / (np.vdot(bend, bend) or 1)) ** 0.5, self._longest_jump
        )
        if length < 1.5:
            return False
        landing = Mixture(before.packed + 2 * length * first + length**2 * bend)
        flat = self.mixture.components.flat.sum()
        if landing.weights.min() > 0 and landing.components.flat.sum() <= flat:
            landing.weights /= landing.weights.sum()
            score, following = self._data.step(landing)
            if score > self.history[-1]:
                self.mixture, self._next = landing, following
                self.history.append(score)
                self._longest_jump = max(self._longest_jump, 2 * length)
                return True
        self._longest_jump = max(length / 2, 2)
        return False


@cache
def _pairs(size: int) -> tuple[NDArray[np.intp], Floats, NDArray[np.intp]]:
    """For i <= j: places in a flat matrix, factors in -z' F z / 2, and each cell's pair."""
    i, j = np.triu_indices(size)
    place = np.empty((size, size), dtype=np.intp)
    place[i, j] = place[j, i] = np.arange(len(i))
    return i * size + j, np.where(i == j, -0.5, -1.0), place


def k_means(
    rows: Floats, shares: Floats, k: int, tries: int, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Which rows belong to each of k clusters, in the tightest of `tries` clusterings.

    The tries run side by side, so arrays are laid out (try, cluster, row).
    """
    # |row - point|^2 = (-2 point, |point|^2, 1) . (row, 1, |row|^2), which is one matrix product.
    columns = np.ones((rows.shape[1] + 2, len(rows)))
    columns[:-2], columns[-1] = rows.T, np.einsum("nd,nd->n", rows, rows)

    def squared_distances(points: Floats) -> Floats:
        flat = points.reshape(-1, rows.shape[1])
        terms = np.ones((len(flat), len(columns)))
        terms[:, :-2], terms[:, -2] = -2 * flat, np.einsum("kd,kd->k", flat, flat)
        distances: Floats = (terms @ columns).reshape(*points.shape[:2], -1)
        return distances

    # Greedy k-means++: draw a few rows that lie far from the centres so far, and keep the best.
    centres, each_try = np.empty((tries, k, rows.shape[1])), np.arange(tries)
    nearest = np.full((tries, 1, len(rows)), np.inf)
    odds = shares.cumsum()[None, None]
    for cluster in range(k):
        draws = rng.random((tries, 2 + int(math.log(k)) if cluster else 1, 1))
        candidates = rows[(odds >= draws * odds[..., -1:]).argmax(axis=2)]
        outcomes = np.minimum(nearest, squared_distances(candidates))
        best = each_try, (outcomes @ shares).argmin(axis=1)
        centres[:, cluster], nearest = candidates[best], outcomes[best][:, None]
        odds = (shares * np.maximum(nearest, 0)).cumsum(axis=2)

    # Lloyd's rounds. A row that ties belongs to each of its nearest clusters.
    members = np.zeros((tries, k, len(rows)), dtype=np.bool_)
    for done in range(_K_MEANS_ROUNDS):
        distances = squared_distances(centres)
        nearest = distances.min(axis=1, keepdims=True)
        before, members = members, distances == nearest
        if (members == before).all():
            break
        if done == _K_MEANS_ROUNDS_FOR_ALL:
            kept = [(nearest @ shares).argmin()]
            centres, members, nearest = centres[kept], members[kept], nearest[kept]
        weights = (members * shares).reshape(-1, len(rows))
        sums = (weights @ columns[:-1].T).reshape(len(members), k, -1)
        np.divide(sums[..., :-1], sums[..., -1:], out=centres, where=sums[..., -1:] > 0)
    tightest: NDArray[np.bool_] = members[(nearest @ shares).argmin()]
    return tightest
