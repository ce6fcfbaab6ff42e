import dataclasses
import pickle

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from scipy.integrate import simpson

from spamfilter.stats import Beta, Dirichlet, Gamma, InverseGamma, Normal

ORACLES = {
    Beta: scipy.stats.beta,
    Normal: lambda mean, variance: scipy.stats.norm(mean, variance**0.5),
    Gamma: lambda shape, rate: scipy.stats.gamma(shape, scale=1 / rate),
    InverseGamma: lambda shape, scale: scipy.stats.invgamma(shape, scale=scale),
}


def test_seven_of_ten():
    belief = Beta(1, 1).update(successes=7, trials=10)
    t = np.linspace(0, 1, 11)
    assert belief == Beta(8, 4)
    assert_allclose(belief.pdf(t), 1320 * t**7 * (1 - t) ** 3)
    assert belief.mode == pytest.approx(0.7)


def test_five_of_five():
    belief = Beta(2, 2).update(successes=5, trials=5)
    assert belief == Beta(7, 2)
    assert belief.mode == pytest.approx(6 / 7)
    assert Beta.maximum_likelihood(successes=5, trials=5) == 1


def test_normal_mean():
    belief = Normal(100, 100).update([101, 105, 98, 102], variance=10)
    assert (belief.mean, belief.variance) == pytest.approx((4160 / 41, 100 / 41))


def test_poisson_rate():
    assert Gamma(2, 1).update([3, 4, 5]) == Gamma(14, 4)


def test_normal_variance():
    assert InverseGamma(3, 2).update([1, 2, 3], mean=2) == InverseGamma(4.5, 3)


@pytest.mark.parametrize("family", ORACLES)
@pytest.mark.parametrize("seed", range(6))
def test_summaries_match_scipy(family, seed):
    parameters = np.exp(np.random.default_rng(seed).uniform(-1, 4, 2))
    ours, oracle = family(*parameters), ORACLES[family](*parameters)
    x = np.append(oracle.ppf([0.01, 0.3, 0.9]), [-1, -0.0, 0, 1, 2])
    assert_allclose((ours.mean, ours.variance), oracle.stats())
    assert_allclose(ours.interval(0.9), oracle.interval(0.9))
    assert_allclose(ours.log_pdf(x), oracle.logpdf(x))
    assert isinstance(ours.pdf(0.5), float)


@pytest.mark.parametrize("family", ORACLES)
@pytest.mark.parametrize("seed", range(4))
def test_update_is_prior_times_likelihood(family, seed):
    rng = np.random.default_rng(seed)
    parameters, data = rng.uniform(2, 6, 2), rng.integers(1, 6, (12, 1))
    prior, values = family(*parameters), data.ravel()
    t = np.linspace(1e-6, 1 if family is Beta else 30, 30_001)
    if family is Beta:
        observed = {"successes": values.sum(), "trials": 72}
        ours, best = prior.update(**observed), Beta.maximum_likelihood(**observed)
        log_terms = scipy.stats.binom.logpmf(data, 6, t)
    elif family is Normal:
        ours, best = prior.update(values, variance=3), Normal.maximum_likelihood(values)
        log_terms = scipy.stats.norm.logpdf(data, t, 3**0.5)
    elif family is Gamma:
        ours, best = prior.update(values), Gamma.maximum_likelihood(values)
        log_terms = scipy.stats.poisson.logpmf(data, t)
    else:
        ours, best = prior.update(values, mean=3), InverseGamma.maximum_likelihood(values, mean=3)
        log_terms = scipy.stats.norm.logpdf(data, 3, t**0.5)
    product = ORACLES[family](*parameters).pdf(t) * np.exp(log_terms.sum(axis=0))
    assert_allclose(ours.pdf(t), product / simpson(product, x=t), atol=1e-6)
    assert ours.mode == pytest.approx(t[product.argmax()], abs=1e-3)
    assert best == pytest.approx(t[log_terms.sum(axis=0).argmax()], abs=1e-3)


def test_edges_of_the_parameters():
    assert [Beta(1, 5).mode, Beta(5, 1).mode, Beta(0.5, 1).mode, Gamma(0.5, 1).mode] == [0, 1, 0, 0]
    assert InverseGamma(1, 1).mean == InverseGamma(2, 1).variance == np.inf
    assert InverseGamma(1e-3, 1e-3).interval()[1] == np.inf
    assert Normal(1, 2).update([], variance=1) == Normal(1, 2)


@pytest.mark.parametrize("family", ORACLES)
def test_immutable(family):
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(family(1, 1), dataclasses.fields(family)[0].name, 2)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Beta(0, 1), "a must be positive"),
        (lambda: Beta(1, 1).mode, "no single mode"),
        (lambda: Beta(1, 1).update(successes=3, trials=2), "exceed"),
        (lambda: Beta(1, 1).update(successes=-1, trials=2), "negative"),
        (lambda: Beta(1, 1).interval(95), "between 0 and 1"),
        (lambda: Normal(np.nan, 1), "NaN"),
        (lambda: Normal(0, 1).update([[1]], variance=1), "shape"),
        (lambda: Normal(0, 1).update([1], variance=0), "variance must be positive"),
        (lambda: Normal.maximum_likelihood([]), "at least one"),
        (lambda: Gamma(1, 1).update([2, -1]), "negative"),
        (lambda: InverseGamma(1, 1).update([np.inf], mean=0), "infinity"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("family", ORACLES)
@pytest.mark.parametrize("parameters", [(0.6, 3), (9, 0.4)])
def test_draws_follow_scipys_distribution_and_the_seed_fixes_them(family, parameters):
    belief = family(*parameters)
    draws = belief.sample(5000, seed=0)
    assert scipy.stats.kstest(draws, ORACLES[family](*parameters).cdf).pvalue > 0.01
    assert belief.sample(seed=0) == draws[0]
    assert type(belief.sample()) is float
    assert belief.sample(0).shape == (0,)
    rng = np.random.default_rng(0)
    assert [belief.sample(seed=rng) for _ in range(3)] == draws[:3].tolist()


@pytest.mark.parametrize("belief", [Beta(1, 1), Dirichlet([1, 1])])
@pytest.mark.parametrize("name", ["size", "seed"])
@pytest.mark.parametrize("value", [-1, 1.5, "a"])
def test_a_bad_size_or_seed_is_named(belief, name, value):
    with pytest.raises(ValueError, match=f"{name} must be a whole number"):
        belief.sample(**{name: value})


def test_three_categories():
    belief = Dirichlet([1, 1, 1]).update([5, 3, 0])
    assert {belief} == {Dirichlet(np.array([6, 4, 1]))}
    assert_allclose(belief.mean, [6 / 11, 4 / 11, 1 / 11])
    assert_allclose([belief.mode, Dirichlet.maximum_likelihood([5, 3, 0])], [[5 / 8, 3 / 8, 0]] * 2)
    with pytest.raises(dataclasses.FrozenInstanceError):
        belief.alpha = (1, 1, 1)


@pytest.mark.parametrize("alpha", [[0.5, 2], [3, 0.7, 12, 1]])
def test_dirichlet_equals_scipy(alpha):
    belief, oracle = Dirichlet(alpha), scipy.stats.dirichlet(alpha)
    draws = belief.sample(5000, seed=0)
    assert_allclose(belief.mean, oracle.mean())
    assert_allclose(belief.variance, oracle.var())
    assert_allclose(belief.covariance, oracle.cov())
    assert_allclose(belief.pdf(draws[:20]), oracle.pdf(draws[:20].T))
    assert belief.log_pdf(draws[0]) == pytest.approx(oracle.logpdf(draws[0]))
    assert belief.pdf(draws[0] / 2) == 0
    assert_allclose(belief.sample(seed=0), draws[0])
    for category, count in enumerate(alpha):
        marginal = scipy.stats.beta(count, sum(alpha) - count)
        assert_allclose(np.array(belief.interval(0.9))[:, category], marginal.interval(0.9))
        assert_allclose(belief.marginal(category).interval(0.9), marginal.interval(0.9))
        assert scipy.stats.kstest(draws[:, category], marginal.cdf).pvalue > 0.001


@pytest.mark.parametrize("pair", [(3, 5), (0.5, 2), (1, 0.5), (4, 1), (1e20, 1)])
def test_two_categories_are_a_beta(pair):
    belief, beta = Dirichlet(pair), Beta(*pair)
    assert belief.marginal(0) == beta
    assert_allclose([belief.mode[0], belief.variance[0]], [beta.mode, beta.variance])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Dirichlet([1]), "at least two categories"),
        (lambda: Dirichlet(3), "alpha must be 1-dimensional"),
        (lambda: Dirichlet([1, 0]), "each alpha must be positive"),
        (lambda: Dirichlet([1, 1]).update([1, 2, 3]), "each of 2 categories"),
        (lambda: Dirichlet([1, 1]).update([1, -1]), "counts must not be negative"),
        (lambda: Dirichlet([1, 1]).pdf(0.5), "each of 2 categories"),
        (lambda: Dirichlet([1, 1]).marginal(2), "below 2"),
        (lambda: Dirichlet([1, 1, 1]).mode, "no single mode"),
        (lambda: Dirichlet([0.5, 0.5, 0.9]).mode, "no single mode"),
        (lambda: Dirichlet.maximum_likelihood([0, 0]), "at least one observation"),
    ],
)
def test_a_dirichlets_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_a_dirichlet_that_was_pickled_by_0_2_0_loads():
    stored = b"cspamfilter.stats.dirichlet\nDirichlet\n)\x81}Valpha\n(F1.0\nF2.0\ntsb."
    assert pickle.loads(stored) == Dirichlet([1, 2])
