"""Log space, smoothing, Bayes' rule and the decision rule."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.stats import norm

from spamfilter import stats

WORDS = [[0.8, 0.2, 0.3, 0.9], [0.2, 0.8, 0.7, 0.1]]
SEEN = [True, True, True, False]


@pytest.mark.parametrize(
    ("ours", "oracle", "points"),
    [
        (stats.logistic, special.expit, [-math.inf, -1e4, -700, -3.5, 0, 1e-9, 40, 1e4, math.inf]),
        (stats.logit, special.logit, [0, 1e-300, 0.2, 0.5, 1 - 1e-12, 1]),
    ],
)
def test_odds_match_scipy_for_numbers_and_arrays(ours, oracle, points):
    assert_allclose(ours(np.array(points)), oracle(points), rtol=1e-13)
    assert_allclose([ours(point) for point in points], oracle(points), rtol=1e-13)
    assert {type(ours(point)) for point in points} == {float}


@pytest.mark.parametrize("axis", [0, 1])
def test_log_sums_match_scipy_far_outside_the_range_of_exp(axis):
    values = np.random.default_rng(0).normal(-5000, 3, (4, 6))
    values[1, 2] = -np.inf
    assert_allclose(stats.log_sum_exp(values, axis), special.logsumexp(values, axis))
    assert_allclose(stats.normalise(values, axis), special.softmax(values, axis))


def test_a_sum_of_zeros_is_zero():
    assert stats.log_sum_exp(np.full(3, -np.inf)) == -np.inf


def test_smoothing():
    counts = np.array([[0, 1, 3], [2, 2, 2]])
    log_prob = stats.smoothed_log_prob(counts, counts.sum(axis=1, keepdims=True), 3, 1)
    assert_allclose(np.exp(log_prob), [[1 / 7, 2 / 7, 4 / 7], [1 / 3] * 3])
    assert_allclose(np.exp(stats.smoothed_log_ratio(*counts, 0.5)), [0.2, 0.6, 1.4])


@pytest.mark.parametrize("prior", [[1 / 3] * 3, [1, 1, 1], None])
def test_three_prisoners(prior):
    assert_allclose(stats.posterior(prior, [1 / 2, 0, 1]), [1 / 3, 0, 2 / 3])


@pytest.mark.parametrize("seed", range(5))
def test_revision_equals_exact_arithmetic_where_floats_underflow(seed):
    rng = np.random.default_rng(seed)
    prior, likelihoods = rng.dirichlet(np.ones(4)), rng.uniform(1e-30, 2e-30, (30, 4))
    joint = [Fraction(p) for p in prior]
    for row, revised in zip(likelihoods, stats.revise(prior, likelihoods), strict=True):
        joint = [weight * Fraction(value) for weight, value in zip(joint, row, strict=True)]
        assert_allclose(revised, [float(weight / sum(joint)) for weight in joint])


def test_four_words():
    scores = stats.discriminants([0.6, 0.4], stats.naive_log_likelihood(WORDS, SEEN))
    assert_allclose(np.exp(scores), [0.0288, 0.0448])
    assert_allclose(stats.naive_posterior([0.6, 0.4], WORDS, SEEN)[1], 14 / 23)
    assert_allclose(stats.naive_posterior([0.6, 0.4], WORDS, SEEN, count_absent=True)[1], 14 / 15)


def test_ten_thousand_words_do_not_underflow():
    chances = np.full((2, 10_000), 0.01)
    chances[1, 0] = 0.03
    assert_allclose(stats.naive_posterior(None, chances, np.ones(10_000)), [0.25, 0.75])


def test_boundary_between_unit_gaussians():
    boundaries = stats.decision_boundaries([2 / 3, 1 / 3], [0, 2], [1, 1])
    assert boundaries == pytest.approx((1 + math.log(2) / 2,))


@pytest.mark.parametrize("seed", range(20))
def test_boundaries_are_where_the_decision_changes(seed):
    rng = np.random.default_rng(seed)
    prior, means, variances = rng.dirichlet([1, 1]), rng.normal(size=2), rng.uniform(0.3, 3, 2)
    x = np.linspace(-30, 30, 6001)
    scores = stats.discriminants(prior, norm.logpdf(x[:, None], means, np.sqrt(variances)))
    changes = x[np.flatnonzero(np.diff(stats.decide(stats.normalise(scores))))]
    found = [b for b in stats.decision_boundaries(prior, means, variances) if abs(b) < 30]
    assert_allclose(found, changes, atol=0.01)


def test_identical_or_excluded_classes_have_no_boundary():
    assert stats.decision_boundaries([0.5, 0.5], [1, 1], [2, 2]) == ()
    assert stats.decision_boundaries([1, 0], [0, 1], [1, 1]) == ()


@pytest.mark.parametrize("seed", range(5))
def test_decide_equals_trying_every_action(seed):
    rng = np.random.default_rng(seed)
    beliefs, loss = rng.dirichlet(np.ones(4), 50), rng.uniform(0, 10, (3, 4))
    for belief, action in zip(beliefs, stats.decide(beliefs, loss, reject_cost=4), strict=True):
        risks = {index: sum(costs * belief) for index, costs in enumerate(loss)} | {stats.REJECT: 4}
        assert action == min(risks, key=risks.get)


@pytest.mark.parametrize(
    "costs", [(100, 1, 0.2), (1, 1, 0.1), (1, 9, 0.5), (9, 1, 0.9), (3, 1, 50), (2, 1, 0)]
)
def test_reject_thresholds_give_the_least_expected_loss(costs):
    false_alarm, miss, reject = costs
    lower, upper = stats.reject_thresholds(*costs)
    log_odds = np.linspace(-9, 9, 1000)
    beliefs = np.column_stack([special.expit(-log_odds), special.expit(log_odds)])
    best = stats.decide(beliefs, [[0, miss], [false_alarm, 0]], reject_cost=reject)
    assert (np.select([log_odds < lower, log_odds > upper], [0, 1], stats.REJECT) == best).all()


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        (stats.posterior, ([1, 0], [0, 1]), "impossible"),
        (stats.posterior, ([0.5, 0.5], [1, 1, 1]), "shape"),
        (stats.posterior, ([0.5, np.nan], [1, 1]), "prior contains NaN"),
        (stats.posterior, (None, [1, -1]), "negative"),
        (stats.posterior, (None, []), "at least one"),
        (stats.posterior, (None, ["a"]), "numbers"),
        (stats.revise, (None, [[1, 0], [0, 1]]), "impossible"),
        (stats.naive_posterior, (None, [[1.2]], [1]), "exceed 1"),
        (stats.naive_posterior, (None, WORDS, [0, 1, 2, 3]), "true or false"),
        (stats.discriminants, ([0.5, 0.5], [0, np.nan]), "NaN"),
        (stats.decide, ([0.5, 0.6],), "sum to 1"),
        (stats.decide, ([0.5, 0.5], [[1, 2, 3]]), "column for each"),
        (stats.decision_boundaries, ([0.5, 0.5], [0, 1], [1, 0]), "variance must be positive"),
        (stats.reject_thresholds, (0, 1, 1), "false_alarm_cost"),
        (stats.reject_thresholds, (1, 1, np.nan), "reject_cost"),
    ],
)
def test_bad_input_names_its_cause(tool, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        tool(*arguments)
