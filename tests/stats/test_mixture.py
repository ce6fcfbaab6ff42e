import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.stats import multivariate_normal
from sklearn import mixture

from spamfilter.stats import GaussianMixture, choose_mixture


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


def test_flat_components_far_from_the_origin_score_as_they_were_fitted():
    X = np.random.default_rng(0).normal(1e3, 1e-9, (20, 15))
    model = GaussianMixture(3, seed=0).fit(X)
    assert model.score(X) == pytest.approx(model.history_[-1])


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


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("features", [2, 8, 30])
@pytest.mark.parametrize("tolerance", [1e-3, 1e-12])
def test_a_fit_is_a_fixed_point_of_scikit_learns_em(features, tolerance):
    means = np.random.default_rng(0).normal(0, 3 / np.sqrt(features), (3, features))
    X = clusters(means, np.ones_like(means), 1200)
    model = GaussianMixture(3, tolerance=tolerance, max_iterations=5000, seed=0).fit(X)
    oracle = mixture.GaussianMixture(
        3,
        reg_covar=0,
        tol=1e300,
        max_iter=1,
        init_params="random",
        weights_init=model.weights_,
        means_init=model.means_,
        precisions_init=np.linalg.inv(model.covariances_),
    ).fit(X)
    assert model.converged_
    assert -1e-12 < oracle.score(X) - model.score(X) < 4 * tolerance + 1e-11
    assert model.history_[-1] == pytest.approx(model.score(X), abs=1e-7)
    assert (np.diff(model.history_) > 0).all()


def test_the_criteria_equal_scikit_learns():
    X = clusters([[0, 0, 0], [9, 9, 9]], [[1, 2, 3], [2, 1, 2]], 200)
    model = GaussianMixture(2, seed=0).fit(X)
    oracle = mixture.GaussianMixture(2, reg_covar=0, random_state=0).fit(X)
    assert model.n_parameters_ == 19
    assert_allclose([model.bic(X), model.aic(X)], [oracle.bic(X), oracle.aic(X)])
    assert model.bic(X, np.full(200, 2)) == pytest.approx(oracle.bic(X.repeat(2, axis=0)))


@pytest.mark.parametrize("criterion", ["bic", "aic"])
@pytest.mark.parametrize("constant", [False, True])
def test_chooses_the_true_size(criterion, constant):
    X = clusters([[0, 0], [6, 0], [0, 6]], np.ones((3, 2)), 600)
    X = np.insert(X, 0, 7, axis=1) if constant else X
    best = choose_mixture(X, range(1, 5), criterion=criterion, seed=0)
    assert best.n_components == min(best.criteria_, key=best.criteria_.get) == 3
    assert constant or best.criteria_[3] == getattr(best, criterion)(X)
    assert not hasattr(best.fit(X), "criteria_")


def test_a_component_for_each_row_is_not_chosen_and_more_are_not_tried():
    X = np.random.default_rng(0).normal(size=(7, 2))
    best = choose_mixture(X, [1, 7, 8], seed=0)
    assert list(best.criteria_) == [1, 7]
    assert GaussianMixture(7, seed=0).fit(X).bic(X) < best.bic(X)
    assert best.n_components == 1


@pytest.mark.parametrize(("flaw", "size"), [("outlier", 3), ("flag", 2)])
def test_a_flat_component_does_not_hide_the_clusters(flaw, size):
    X = clusters([[0, 0], [9, 9]], np.ones((2, 2)), 400)
    X = np.vstack([X, [90, -90]]) if flaw == "outlier" else np.column_stack([X, X[:, 0] > 4.5])
    assert choose_mixture(X, range(1, 6), seed=0).n_components == size


def test_weights_survive_the_sampling_of_many_rows():
    X = clusters([[0, 0], [9, 9]], np.ones((2, 2)), 20_000)
    weights = np.where(X[:, 0] > 4.5, 1, 0.01)
    share = weights[weights == 1].sum() / weights.sum()
    model = GaussianMixture(2, seed=0).fit(X, sample_weight=weights)
    assert model.weights_.max() == pytest.approx(share, abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"sizes": []}, "sizes is empty"),
        ({"sizes": 3}, "sizes must list"),
        ({"sizes": [0]}, "each size"),
        ({"sizes": [9]}, "as many rows"),
        ({"criterion": "dic"}, "'bic' or 'aic'"),
        ({"sample_weight": [0.1] * 3}, "sums to only 0.3"),
    ],
)
def test_a_bad_choice_names_its_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        choose_mixture(np.eye(3), **settings)
