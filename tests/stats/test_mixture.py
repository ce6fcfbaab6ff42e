import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.stats import multivariate_normal
from sklearn import mixture

from spamfilter.stats import GaussianMixture


def clusters(means, variances, rows, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(len(means), size=rows)
    return rng.normal(np.array(means)[labels], np.sqrt(variances)[labels])


@pytest.mark.parametrize(
    ("means", "variances"),
    [([[0, 0], [3, 3]], [[1, 1], [1, 1]]), ([[0, 0, 0], [5, 5, 5]], [[1, 2, 3], [2, 1, 2]])],
)
def test_finds_the_components(means, variances):
    model = GaussianMixture(2, seed=0).fit(clusters(means, variances, 20_000))
    order = model.means_[:, 0].argsort()
    assert model.converged_
    assert_allclose(model.weights_, 0.5, atol=0.02)
    assert_allclose(model.means_[order], means, atol=0.06)
    assert_allclose(model.covariances_[order], [np.diag(v) for v in variances], atol=0.12)


@pytest.mark.parametrize("seed", range(5))
def test_equals_scipy_and_is_as_likely_as_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    X = clusters(rng.normal(0, 3, (3, 4)), rng.uniform(0.5, 2, (3, 4)), 300, seed)
    model = GaussianMixture(3, seed=seed).fit(X)
    parts = zip(model.weights_, model.means_, model.covariances_, strict=True)
    log_joint = np.array([np.log(w) + multivariate_normal(m, c).logpdf(X) for w, m, c in parts]).T
    assert_allclose(model.predict_proba(X), special.softmax(log_joint, axis=1), atol=1e-10)
    assert (model.predict(X) == log_joint.argmax(axis=1)).all()
    assert model.score(X) == pytest.approx(special.logsumexp(log_joint, axis=1).mean())
    assert model.score(X) == pytest.approx(model.history_[-1])
    assert model.score(X) > mixture.GaussianMixture(3, random_state=0).fit(X).score(X) - 1e-6


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("flaw", ["none", "duplicates", "constant", "collinear"])
def test_the_likelihood_never_falls(flaw, seed):
    X = np.random.default_rng(seed).normal(size=(150, 3))
    if flaw == "duplicates":
        X[:40] = X[0]
    elif flaw != "none":
        X[:, 2] = 0.1 if flaw == "constant" else X[:, 0] - X[:, 1]
    model = GaussianMixture(4, tolerance=1e-9, max_iterations=40, seed=seed).fit(X)
    assert np.diff(model.history_).min() > -1e-10
    assert model.history_[-1] > model.history_[0]


@pytest.mark.parametrize("points", [[[1, 2]], [[1, 2], [3, 5]]])
def test_survives_fewer_distinct_points_than_components(points):
    X = np.repeat(points, 10, axis=0)
    model = GaussianMixture(3, seed=0).fit(X)
    assert np.isfinite(model.score(X))
    assert_allclose(model.predict_proba(X) @ model.means_, X)


def test_one_component_is_the_sample_mean_and_covariance():
    X = np.random.default_rng(0).normal(1e6, 1, (50, 3))
    model = GaussianMixture(1).fit(X)
    assert_allclose(model.means_[0], X.mean(axis=0))
    assert_allclose(model.covariances_[0], np.cov(X.T, ddof=0))


@pytest.mark.parametrize("units", [1e-8, 1e8])
def test_units_do_not_matter(units):
    X = clusters([[0, 0], [3, 3]], np.ones((2, 2)), 200)
    plain, scaled = (GaussianMixture(2, seed=0).fit(X * u) for u in (1, units))
    assert_allclose(scaled.means_ / units, plain.means_)


def test_a_small_far_cluster_is_found_among_many_rows():
    X = clusters([[0, 0], [6, 6]], np.ones((2, 2)), 50_000)
    X[:10] += 500
    assert GaussianMixture(3, seed=0).fit(X).weights_.min() == pytest.approx(10 / 50_000)


def test_more_restarts_find_a_better_fit_and_the_seed_fixes_it():
    X = np.random.default_rng(0).uniform(size=(200, 2))
    one, many, again = (GaussianMixture(5, restarts=n, seed=0).fit(X) for n in (1, 12, 12))
    assert one.score(X) < many.score(X) == again.score(X)


def test_says_when_it_has_not_converged():
    X = np.random.default_rng(0).normal(size=(200, 2))
    assert not GaussianMixture(3, max_iterations=1, seed=0).fit(X).converged_


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: GaussianMixture(0), "n_components"),
        (lambda: GaussianMixture(3).fit([[1], [2]]), "as many rows"),
        (lambda: GaussianMixture(1).fit([1, 2]), "shape"),
        (lambda: GaussianMixture(1).fit([[np.nan]]), "NaN"),
        (lambda: GaussianMixture(1).score([[1]]), "call fit first"),
        (lambda: GaussianMixture(1).fit([[1]]).predict([[1, 2]]), "2 features"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
