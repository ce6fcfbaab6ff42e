"""Random-walk Metropolis for priors that are not conjugate, and checks that its chains mixed.

The checks are the rank-normalised split R-hat and the bulk effective sample size.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, linalg, special, stats

from . import checks
from .checks import Floats

# Takes a number or a vector, as the starts are, and returns a number.
LogDensity = Callable[[Any], Any]

_MIXED_R_HAT = 1.01
_MIXED_SAMPLE_SIZE = 400


@dataclass(frozen=True, eq=False)
class Chains:
    """Draws laid out (chain, draw) or (chain, draw, parameter), and each chain's acceptance."""

    draws: Floats
    acceptance: Floats

    @property
    def samples(self) -> Floats:
        """All the chains' draws, end to end."""
        return self.draws.reshape(-1, *self.draws.shape[2:])

    @property
    def mean(self) -> Floats:
        mean: Floats = self.samples.mean(axis=0)
        return mean

    @property
    def variance(self) -> Floats:
        variance: Floats = self.samples.var(axis=0, ddof=1)
        return variance

    @cached_property
    def r_hat(self) -> Floats:
        return r_hat(self.draws)

    @cached_property
    def effective_sample_size(self) -> Floats:
        return effective_sample_size(self.draws)

    @property
    def standard_error(self) -> Floats:
        """The Monte Carlo error of `mean`."""
        return np.sqrt(self.variance / _sample_size(_halves(self.draws)))

    @property
    def mixed(self) -> bool:
        """Whether every parameter has R-hat under 1.01 and at least 400 effective draws."""
        agree = np.all(self.r_hat < _MIXED_R_HAT)
        return bool(agree and np.all(self.effective_sample_size >= _MIXED_SAMPLE_SIZE))

    def interval(self, mass: float = 0.95) -> tuple[Floats, Floats]:
        """Each parameter's equal-tailed credible interval."""
        lower, upper = np.quantile(self.samples, checks.tails(mass), axis=0)
        return lower, upper


def metropolis(
    log_density: LogDensity,
    starts: ArrayLike,
    *,
    draws: int = 5000,
    warmup: int = 2000,
    seed: int | None = None,
) -> Chains:
    """Sample a density known up to a constant, with one chain from each of `starts`.

    Spread the starts widely: chains that start together can agree on one mode of several.
    `log_density` returns minus infinity outside the support.
    """
    points = checks.finite(starts, "starts")
    if points.ndim not in (1, 2) or len(points) < 2 or not points.size:
        raise ValueError("starts must hold a number or a vector for each of two or more chains")
    checks.whole(draws, "draws", least=4)
    checks.whole(warmup, "warmup", least=100)

    def height(point: Floats) -> float:
        argument = point[0] if points.ndim == 1 else point
        value = float(log_density(argument))
        if not value < math.inf:
            raise ValueError(f"log_density returned {value} at {argument}")
        return value

    paths, acceptance = [], []
    for start, rng in zip(points, checks.generator(seed).spawn(len(points)), strict=True):
        walker = _Walker(height, np.atleast_1d(start), rng)
        path = walker.walk(walker.tune(warmup), draws)
        paths.append(path.reshape(draws, *points.shape[1:]))
        acceptance.append(np.diff(path, axis=0).any(axis=1).mean())
    return Chains(np.array(paths), np.array(acceptance))


class _Walker:
    """One chain. It tunes only during warm-up, so the draws that are kept are a Markov chain."""

    def __init__(
        self, height: Callable[[Floats], float], start: Floats, rng: np.random.Generator
    ) -> None:
        self.height, self.rng = height, rng
        self.point, self.level = start, height(start)
        if self.level == -math.inf:
            raise ValueError(f"the start {start} is impossible: its density is zero")

    def step(self, jump: Floats) -> float:
        """Try one jump, and return the chance that it had of being taken."""
        proposal = self.point + jump
        level = self.height(proposal)
        chance = math.exp(min(level - self.level, 0))
        if self.rng.random() < chance:
            self.point, self.level = proposal, level
        return chance

    def walk(self, root: Floats, steps: int) -> Floats:
        """The path taken by normal jumps whose covariance is root @ root.T."""
        path = np.empty((steps, len(root)))
        for index, jump in enumerate(self.rng.standard_normal(path.shape) @ root.T):
            self.step(jump)
            path[index] = self.point
        return path

    def tune(self, steps: int) -> Floats:
        """Warm up, and return a root of the jumps' covariance."""
        size = len(self.point)
        # For a normal target the best jumps have 2.38^2 / size times its covariance.
        best = 2.38**2 / size
        root = np.diag(self._axis_steps(steps // 4)) / math.sqrt(size)
        for length in (steps // 8, steps // 8, steps // 4):
            path = self.walk(root, length)
            seen = best * np.atleast_2d(np.cov(path, rowvar=False))
            # Some of the old shape stays, so that a short or stuck walk loses no direction.
            trust = length / (length + 10 * size**2)
            root = linalg.cholesky(trust * seen + (1 - trust) * root @ root.T, lower=True)
        # No target is quite normal: settle the length by the share of jumps taken.
        target = 0.234 + 0.206 / size
        for index, noise in enumerate(self.rng.standard_normal((steps // 4, size))):
            root = root * math.exp((self.step(root @ noise) - target) / (index + 10) ** 0.6)
        return root

    def _axis_steps(self, sweeps: int) -> Floats:
        """Find a step for each parameter alone, since their scales may be far apart."""
        lengths, axes = np.ones(len(self.point)), np.eye(len(self.point))
        for sweep, noise in enumerate(self.rng.standard_normal((sweeps, len(axes)))):
            gain = min(2, 0.1 * sweeps / (sweep + 1))
            for index, axis in enumerate(axes):
                chance = self.step(axis * (lengths[index] * noise[index]))
                lengths[index] *= math.exp(gain * (chance - 0.44))
        return lengths


def r_hat(draws: ArrayLike) -> Floats:
    """How far chains laid out (chain, draw, ...) disagree in place or spread: 1 is not at all."""
    halves = _halves(draws)
    folded = np.abs(halves - np.median(halves, axis=(0, 1)))
    ratios = []
    for values in (halves, folded):
        within, overall = _variances(_normal_scores(values))
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios.append(overall / within)
    # Draws that never vary give 0 / 0: those chains are stuck, not in agreement.
    worst: Floats = np.sqrt(np.fmin(np.fmax(ratios[0], ratios[1]), np.inf))
    return worst


def effective_sample_size(draws: ArrayLike) -> Floats:
    """How many independent draws the chains, laid out (chain, draw, ...), are worth."""
    return _sample_size(_normal_scores(_halves(draws)))


def _halves(draws: ArrayLike) -> Floats:
    """Each chain as two, so that a drift shows as disagreement."""
    chains = checks.finite(draws, "draws")
    if chains.ndim < 2 or chains.shape[1] < 4 or not chains.size:
        raise ValueError(f"draws must have shape (chains, 4 or more draws), not {chains.shape}")
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, -half:]])


def _normal_scores(chains: Floats) -> Floats:
    """Ranks made normal, which have a variance however heavy the tails."""
    pooled = chains.reshape(-1, *chains.shape[2:])
    levels = (stats.rankdata(pooled, axis=0) - 3 / 8) / (len(pooled) + 1 / 4)
    scores: Floats = special.ndtri(levels).reshape(chains.shape)
    return scores


def _variances(chains: Floats) -> tuple[Floats, Floats]:
    """The variance within chains, and the estimate that also counts the gaps between them."""
    length = chains.shape[1]
    within = chains.var(axis=1, ddof=1).mean(axis=0)
    return within, within * (length - 1) / length + chains.mean(axis=1).var(axis=0, ddof=1)


def _sample_size(chains: Floats) -> Floats:
    count, length = chains.shape[:2]
    within, overall = _variances(chains)
    spectrum = fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length, axis=1)
    autocovariance = fft.irfft(np.abs(spectrum) ** 2, axis=1)[:, :length].mean(axis=0) / length
    correlation = 1 - (within - autocovariance) / np.where(overall > 0, overall, 1)
    correlation[0] = 1
    # Geyer's rule: sums of adjacent lags are positive and falling, so the rest is noise.
    pairs = correlation[0 : length - 1 : 2] + correlation[1:length:2]
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0), axis=0).sum(axis=0) - 1
    size: Floats = count * length / np.maximum(time, 1 / math.log10(count * length))
    return size
