"""Conjugate priors: immutable distributions whose `update` returns the posterior.

Each has `mean`, `variance`, `mode` (the MAP estimate), `interval`, `pdf`, `log_pdf`, `sample`, and
a `maximum_likelihood` that takes the same data as `update`. SciPy loads on first need, since the
filter imports this file.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .checks import Floats


class Distribution(ABC):
    """A continuous distribution of one parameter."""

    _support = (0.0, math.inf)

    def log_pdf(self, x: ArrayLike) -> Floats:
        """The log-density at each x: minus infinity outside the support."""
        points = checks.finite(x, "x") + 0.0  # which turns -0.0 into 0.0
        low, high = self._support
        with np.errstate(all="ignore"):
            log_pdf = np.fmax(self._log_pdf(points), -np.inf)  # NaN is the edge of the support
        # [()] unwraps a 0-dimensional array, so that a number in gives a number out.
        return np.where((low <= points) & (points <= high), log_pdf, -np.inf)[()]

    def pdf(self, x: ArrayLike) -> Floats:
        """The density at each x."""
        return np.exp(self.log_pdf(x))

    def interval(self, mass: float = 0.95) -> tuple[float, float]:
        """The equal-tailed credible interval that holds `mass` of the probability."""
        lower, upper = checks.tails(mass)
        return self._quantile(lower), self._quantile(upper)

    @overload
    def sample(self, size: None = None, *, seed: checks.Seed = None) -> float: ...
    @overload
    def sample(self, size: int, *, seed: checks.Seed = None) -> Floats: ...
    def sample(self, size: int | None = None, *, seed: checks.Seed = None) -> float | Floats:
        """One random draw, or an array of `size`."""
        count = checks.size(size)
        draws = self._draw(checks.generator(seed), 1 if count is None else count)
        return float(draws[0]) if size is None else draws

    @abstractmethod
    def _draw(self, rng: "np.random.Generator", size: int) -> Floats: ...

    @abstractmethod
    def _log_pdf(self, x: Floats) -> ArrayLike: ...

    @abstractmethod
    def _quantile(self, level: float) -> float: ...


@dataclass(frozen=True)
class Beta(Distribution):
    """Belief about a success rate, for binomial data. Beta(1, 1) is uniform."""

    a: float
    b: float
    _support = (0.0, 1.0)

    def __post_init__(self) -> None:
        checks.positive(self.a, "a")
        checks.positive(self.b, "b")

    def update(self, *, successes: float, trials: float) -> "Beta":
        """The posterior after `successes` in `trials`."""
        _check_trials(successes, trials)
        return Beta(self.a + successes, self.b + (trials - successes))

    @staticmethod
    def maximum_likelihood(*, successes: float, trials: float) -> float:
        """The rate that the data alone suggest."""
        _check_trials(successes, trials)
        return successes / checks.positive(trials, "trials")

    @property
    def mean(self) -> float:
        return self.a / (self.a + self.b)

    @property
    def variance(self) -> float:
        return self.a * self.b / ((self.a + self.b) ** 2 * (self.a + self.b + 1))

    @property
    def mode(self) -> float:
        if self.a > 1 and self.b > 1:
            return (self.a - 1) / (self.a + self.b - 2)
        if self.a == self.b == 1 or max(self.a, self.b) < 1:
            raise ValueError(f"{self} has no single mode: it is flat, or peaks at both ends")
        return float(self.a > self.b)

    def _draw(self, rng: "np.random.Generator", size: int) -> Floats:
        return rng.beta(self.a, self.b, size)

    def _log_pdf(self, x: Floats) -> ArrayLike:
        from scipy.special import betaln, xlog1py, xlogy

        return xlogy(self.a - 1, x) + xlog1py(self.b - 1, -x) - betaln(self.a, self.b)

    def _quantile(self, level: float) -> float:
        from scipy.special import betaincinv

        return float(betaincinv(self.a, self.b, level))


@dataclass(frozen=True)
class Normal(Distribution):
    """Belief about the mean of normal data whose variance is known."""

    mean: float
    variance: float
    _support = (-math.inf, math.inf)

    def __post_init__(self) -> None:
        checks.finite(self.mean, "mean", ndim=0)
        checks.positive(self.variance, "variance")

    def update(self, data: ArrayLike, *, variance: float) -> "Normal":
        """The posterior after `data`, each of which has the known `variance`."""
        values = checks.finite(data, "data", ndim=1)
        # Precisions add, and the mean moves towards the data by their share of the total.
        precision = 1 / self.variance + values.size / checks.positive(variance, "variance")
        shift = float(np.sum(values - self.mean)) / variance / precision
        return Normal(self.mean + shift, 1 / precision)

    @staticmethod
    def maximum_likelihood(data: ArrayLike) -> float:
        """The mean that the data alone suggest."""
        return _average(checks.finite(data, "data", ndim=1))

    @property
    def mode(self) -> float:
        return self.mean

    def _draw(self, rng: "np.random.Generator", size: int) -> Floats:
        return rng.normal(self.mean, math.sqrt(self.variance), size)

    def _log_pdf(self, x: Floats) -> ArrayLike:
        return -((x - self.mean) ** 2 / self.variance + math.log(math.tau * self.variance)) / 2

    def _quantile(self, level: float) -> float:
        from scipy.special import ndtri

        return self.mean + math.sqrt(self.variance) * float(ndtri(level))


@dataclass(frozen=True)
class Gamma(Distribution):
    """Belief about the rate of Poisson counts."""

    shape: float
    rate: float

    def __post_init__(self) -> None:
        checks.positive(self.shape, "shape")
        checks.positive(self.rate, "rate")

    def update(self, counts: ArrayLike) -> "Gamma":
        """The posterior after `counts`, one for each unit of time."""
        values = checks.non_negative(counts, "counts", ndim=1)
        return Gamma(self.shape + float(values.sum()), self.rate + values.size)

    @staticmethod
    def maximum_likelihood(counts: ArrayLike) -> float:
        """The rate that the counts alone suggest."""
        return _average(checks.non_negative(counts, "counts", ndim=1))

    @property
    def mean(self) -> float:
        return self.shape / self.rate

    @property
    def variance(self) -> float:
        return self.shape / self.rate**2

    @property
    def mode(self) -> float:
        return max(self.shape - 1, 0) / self.rate

    def _draw(self, rng: "np.random.Generator", size: int) -> Floats:
        return rng.standard_gamma(self.shape, size) / self.rate

    def _log_pdf(self, x: Floats) -> ArrayLike:
        from scipy.special import xlogy

        log_constant = self.shape * math.log(self.rate) - math.lgamma(self.shape)
        return log_constant + xlogy(self.shape - 1, x) - self.rate * x

    def _quantile(self, level: float) -> float:
        from scipy.special import gammaincinv

        return float(gammaincinv(self.shape, level)) / self.rate


@dataclass(frozen=True)
class InverseGamma(Distribution):
    """Belief about the variance of normal data whose mean is known."""

    shape: float
    scale: float

    def __post_init__(self) -> None:
        checks.positive(self.shape, "shape")
        checks.positive(self.scale, "scale")

    def update(self, data: ArrayLike, *, mean: float) -> "InverseGamma":
        """The posterior after `data`, each of which has the known `mean`."""
        squares = _squared_deviations(data, mean)
        return InverseGamma(self.shape + squares.size / 2, self.scale + float(squares.sum()) / 2)

    @staticmethod
    def maximum_likelihood(data: ArrayLike, *, mean: float) -> float:
        """The variance that the data alone suggest."""
        return _average(_squared_deviations(data, mean))

    @property
    def mean(self) -> float:
        return self.scale / (self.shape - 1) if self.shape > 1 else math.inf

    @property
    def variance(self) -> float:
        return self.mean**2 / (self.shape - 2) if self.shape > 2 else math.inf

    @property
    def mode(self) -> float:
        return self.scale / (self.shape + 1)

    def _draw(self, rng: "np.random.Generator", size: int) -> Floats:
        # A vague prior's draws may lie beyond the largest float.
        with np.errstate(divide="ignore", over="ignore"):
            return self.scale / rng.standard_gamma(self.shape, size)

    def _log_pdf(self, x: Floats) -> ArrayLike:
        log_constant = self.shape * math.log(self.scale) - math.lgamma(self.shape)
        return log_constant - (self.shape + 1) * np.log(x) - self.scale / x

    def _quantile(self, level: float) -> float:
        from scipy.special import gammainccinv

        # A vague prior's upper quantiles lie beyond the largest float.
        reciprocal = float(gammainccinv(self.shape, level))
        return self.scale / reciprocal if reciprocal else math.inf


class Rate(NamedTuple):
    """So many events in so many trials: a measured share, with its uncertainty."""

    events: int
    trials: int

    @property
    def share(self) -> float:
        """The share that was seen, or 0 of no trials."""
        return self.events / self.trials if self.trials else 0.0

    def interval(self) -> tuple[float, float]:
        """Return the 95% credible interval from a uniform prior; one-sided for none or for all."""
        posterior = Beta(1, 1).update(successes=self.events, trials=self.trials)
        if self.trials and self.events in (0, self.trials):
            low, high = posterior.interval(0.9)
            return (low, 1.0) if self.events else (0.0, high)
        return posterior.interval(0.95)

    def __str__(self) -> str:
        low, high = self.interval()
        return f"{self.share:.2%} (95% interval {low:.2%} to {high:.2%})"


def _check_trials(successes: float, trials: float) -> None:
    checks.non_negative(successes, "successes", ndim=0)
    checks.non_negative(trials, "trials", ndim=0)
    if successes > trials:
        raise ValueError(f"successes ({successes}) exceed trials ({trials})")


def _squared_deviations(data: ArrayLike, mean: float) -> Floats:
    return (checks.finite(data, "data", ndim=1) - checks.finite(mean, "mean", ndim=0)) ** 2


def _average(values: Floats) -> float:
    if not values.size:
        raise ValueError("maximum likelihood needs at least one observation")
    return float(values.mean())
