import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from spamfilter import stats


def rate_of_success(successes, trials, prior):
    def log_density(t):
        if not 0 < t < 1:
            return -math.inf
        failures = trials - successes
        return (successes + prior - 1) * math.log(t) + (failures + prior - 1) * math.log(1 - t)

    return log_density


def normal_mean(m):
    return -((m - 100) ** 2) / 200 - sum((x - m) ** 2 for x in (101, 105, 98, 102)) / 20


def poisson_rate(r):
    return math.log(r) - r + sum(n * math.log(r) - r for n in (3, 4, 5)) if r > 0 else -math.inf


def normal_variance(v):
    if v <= 0:
        return -math.inf
    return -4 * math.log(v) - 2 / v - sum(math.log(v) + (x - 2) ** 2 / v for x in (1, 2, 3)) / 2


@pytest.mark.parametrize(
    ("log_density", "exact"),
    [
        (rate_of_success(7, 10, prior=1), stats.Beta(8, 4)),
        (rate_of_success(5, 5, prior=2), stats.Beta(7, 2)),
        (normal_mean, stats.Normal(4160 / 41, 100 / 41)),
        (poisson_rate, stats.Gamma(14, 4)),
        (normal_variance, stats.InverseGamma(4.5, 3)),
    ],
)
def test_recovers_the_conjugate_posteriors(log_density, exact):
    chains = stats.metropolis(log_density, [0.1, 0.4, 0.6, 0.9], seed=1)
    assert chains.mixed
    assert abs(chains.mean - exact.mean) < 4 * chains.standard_error < 0.15 * exact.variance**0.5
    assert_allclose(chains.interval(0.8), exact.interval(0.8), atol=0.15 * exact.variance**0.5)
    assert_allclose(chains.acceptance, 0.44, atol=0.12)


def test_tunes_itself_to_correlated_parameters_of_very_different_scales():
    scales = np.array([1e-4, 1, 1e4])
    correlation = np.array([[1, 0.95, 0], [0.95, 1, 0], [0, 0, 1]])
    precision = np.linalg.inv(correlation) / np.outer(scales, scales)
    starts = np.outer([-3, -1, 1, 3], scales)
    chains = stats.metropolis(lambda t: -t @ precision @ t / 2, starts, seed=0)
    assert chains.mixed
    assert_allclose(np.cov((chains.samples / scales).T), correlation, atol=0.15)


def test_flags_chains_in_separate_modes():
    chains = stats.metropolis(lambda t: -((abs(t) - 500) ** 2), [-500, 500], draws=500, seed=0)
    assert not chains.mixed
    assert chains.r_hat > 1.5


def test_flags_chains_that_never_move():
    chains = stats.metropolis(lambda t: -math.inf if t else 0, [0, 0], draws=500, seed=0)
    assert not chains.mixed
    assert chains.r_hat == np.inf


def test_r_hat_sees_drift_and_unequal_spread():
    noise = np.random.default_rng(0).normal(size=(4, 1000))
    assert stats.r_hat(noise) < 1.01
    assert stats.r_hat(noise + np.linspace(0, 3, 1000)) > 1.1
    assert stats.r_hat(noise * [[1], [1], [1], [5]]) > 1.1


@pytest.mark.parametrize("rho", [0, 0.5, 0.9])
def test_effective_sample_size_of_an_autoregression(rho):
    # One estimate is itself noisy, so take ten parameters.
    draws = lfilter([1], [1, -rho], np.random.default_rng(0).normal(size=(4, 10_000, 10)), axis=1)
    expected = 40_000 * (1 - rho) / (1 + rho)
    assert stats.effective_sample_size(draws).mean() == pytest.approx(expected, rel=0.06)


def test_the_seed_fixes_the_draws():
    first, again, other = (
        stats.metropolis(normal_mean, [90, 110], draws=20, warmup=100, seed=seed).draws
        for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).all()


@pytest.mark.parametrize(
    ("log_density", "starts", "cause"),
    [
        (poisson_rate, [-1, 1], "impossible"),
        (poisson_rate, [1], "two or more chains"),
        (lambda t: math.nan, [0, 1], "returned nan"),
    ],
)
def test_bad_input_names_its_cause(log_density, starts, cause):
    with pytest.raises(ValueError, match=cause):
        stats.metropolis(log_density, starts)
