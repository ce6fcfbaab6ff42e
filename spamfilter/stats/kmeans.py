"""Weighted k-means, which gives a mixture its starting clusters.

Several tries run side by side, so arrays are laid out (try, cluster, row).
"""

import math

import numpy as np
from numpy.typing import NDArray

from .checks import Floats

_ROUNDS = 10
# After this many rounds, only the tightest try goes on.
_ROUNDS_FOR_ALL = 2


def k_means(
    rows: Floats, shares: Floats, k: int, tries: int, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Which rows belong to each of k clusters, in the tightest of `tries` clusterings."""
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
    for done in range(_ROUNDS):
        distances = squared_distances(centres)
        nearest = distances.min(axis=1, keepdims=True)
        before, members = members, distances == nearest
        if (members == before).all():
            break
        if done == _ROUNDS_FOR_ALL:
            kept = [(nearest @ shares).argmin()]
            centres, members, nearest = centres[kept], members[kept], nearest[kept]
        weights = (members * shares).reshape(-1, len(rows))
        sums = (weights @ columns[:-1].T).reshape(len(members), k, -1)
        np.divide(sums[..., :-1], sums[..., -1:], out=centres, where=sums[..., -1:] > 0)
    tightest: NDArray[np.bool_] = members[(nearest @ shares).argmin()]
    return tightest
