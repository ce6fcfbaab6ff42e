import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from scipy.stats import multivariate_normal
from sklearn import naive_bayes
from sklearn.preprocessing import OrdinalEncoder

from spamfilter import stats

NAIVE = ["GaussianNB", "MultinomialNB", "BernoulliNB", "CategoricalNB"]
ALL = [*NAIVE, "GaussianClassifier"]
GOLF = np.array(
    [list(row) for row in ("ssorrrossrsoor", "hhhmcccmcmmmhm", "hhhhnnnhnnnhnh", "wswwwsswwwssws")]
).T
PLAYS = list("nnyyynynyyyyyn")


def data(name, seed=0, rows=90, features=5, classes=3):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    level = rng.uniform(0.2, 0.8, (classes, features))[y]
    if name.startswith("Gaussian"):
        return rng.normal(3 * level, level), y
    return rng.binomial(3, level), y


@pytest.mark.parametrize(("alpha", "no"), [(0, 0.795417), (1, 0.720067)])
def test_golf(alpha, no):
    model = stats.CategoricalNB(alpha=alpha).fit(GOLF.tolist(), PLAYS)
    assert model.classes_.tolist() == ["n", "y"]
    assert model.predict([list("schs")]).tolist() == ["n"]
    assert model.predict_proba([list("schs")])[0, 0] == pytest.approx(no, abs=5e-7)


def test_golf_joint_probabilities():
    log_joint = stats.CategoricalNB(alpha=0).fit(GOLF, PLAYS).predict_joint_log_proba([[*"schs"]])
    assert_allclose(np.exp(log_joint), [[18 / 875, 1 / 189]])


@pytest.mark.parametrize("name", NAIVE)
@pytest.mark.parametrize(
    "case", ["plain", "single class", "constant", "collinear", "wide", "long", "many classes"]
)
def test_equals_scikit_learn(name, case):
    shape = {
        "single class": {"classes": 1},
        "wide": {"features": 10_000, "rows": 12, "classes": 2},
        "long": {"rows": 70_000},
        "many classes": {"rows": 1500, "classes": 40},
    }
    X, y = data(name, seed=len(case), **shape.get(case, {}))
    if case == "constant":
        X[:, 1] = 2
    if case == "collinear":
        X[:, 1] = 2 * X[:, 0]
    # scikit-learn's categories must be numbered from 0 with no gaps.
    coded = X
    if name == "CategoricalNB":
        coded = np.column_stack([np.unique(column, return_inverse=True)[1] for column in X.T])
    options = {} if name == "GaussianNB" else {"alpha": 0.7}
    ours = getattr(stats, name)(**options).fit(X, y)
    oracle = getattr(naive_bayes, name)(**options).fit(coded, y)
    log_proba = special.log_softmax(oracle.predict_joint_log_proba(coded), axis=1)
    assert_allclose(ours.predict_proba(X), np.exp(log_proba), rtol=0, atol=1e-9)
    assert_allclose(ours.predict_log_proba(X), log_proba, rtol=1e-9, atol=1e-9)
    assert_array_equal(ours.predict(X), oracle.classes_[log_proba.argmax(axis=1)])


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("seed", range(4))
def test_pieces_equal_one_fit_though_classes_arrive_late(name, seed):
    X, y = data(name, seed, rows=400)
    order = np.argsort(-y)
    X, y = X[order], np.array(["a", "bb", "ccc"])[y[order]]
    cuts = [1, 1, *np.sort(np.random.default_rng(seed).integers(2, 400, 4))]
    model = getattr(stats, name)()
    for rows, labels in zip(np.split(X, cuts), np.split(y, cuts), strict=True):
        model.partial_fit(rows, labels.tolist())
    in_pieces = model.predict_joint_log_proba(X)
    assert_allclose(in_pieces, model.fit(X, y).predict_joint_log_proba(X), rtol=1e-11)


@pytest.mark.parametrize("name", ALL)
def test_a_declared_class_with_no_rows_has_no_probability(name):
    X, y = data(name)
    probabilities = getattr(stats, name)().partial_fit(X, y, classes=[-1, 0]).predict_proba(X)
    assert not probabilities[:, 0].any()
    assert_allclose(probabilities[:, 1:], getattr(stats, name)().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("name", ALL)
def test_one_row_is_enough(name):
    assert getattr(stats, name)().fit([[1, 2]], ["a"]).predict_proba([[0, 5]]).tolist() == [[1]]


@pytest.mark.parametrize("rows", [1, 2000])
def test_a_tie_goes_to_the_first_class(rows):
    model = stats.MultinomialNB().fit(np.ones((3, 2)), [*"cab"])
    assert set(model.predict(np.ones((rows, 2)))) == {"a"}


@pytest.mark.parametrize("name", ["MultinomialNB", "BernoulliNB"])
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array])
def test_sparse_equals_dense(name, form):
    X, y = data(name)
    model = getattr(stats, name)()
    assert_allclose(model.fit(form(X), y).predict_proba(form(X)), model.fit(X, y).predict_proba(X))


def test_bernoulli_counts_the_absent_word():
    def flags(rows, chances):
        return np.arange(rows)[:, None] < np.round(np.multiply(chances, rows))

    X = np.vstack([flags(30, [0.8, 0.2, 0.3, 0.9]), flags(20, [0.2, 0.8, 0.7, 0.1])])
    model = stats.BernoulliNB(alpha=0).fit(X, ["ham"] * 30 + ["spam"] * 20)
    assert_allclose(model.predict_proba([[1, 1, 1, 0], [5, 2, 1, -1]])[:, 1], 14 / 15)


@pytest.mark.parametrize("name", ["MultinomialNB", "BernoulliNB", "CategoricalNB"])
def test_without_smoothing_zero_counts_rule_classes_out(name):
    model = getattr(stats, name)(alpha=0).fit([[1, 0], [0, 1]], ["a", "b"])
    assert model.predict_proba([[1, 0], [0, 1]]).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(ValueError, match="row 1 of X is impossible"):
        model.predict([[1, 0], [1, 1]])


@pytest.mark.parametrize("rows", [50, 500])
@pytest.mark.parametrize(
    "names", [[0, 1, 2, 3], [0.0, 1.0, 2.0, 3.0], [0, 0.5, 1, 1.5], [-7, 0, 9, 10**12], [*"abcd"]]
)
def test_categories_may_be_any_values(names, rows):
    codes, y = data("CategoricalNB", rows=rows)
    X = np.array(names)[codes]
    coded = OrdinalEncoder().fit_transform(X)
    model = stats.CategoricalNB().fit(X, y)
    expected = naive_bayes.CategoricalNB().fit(coded, y).predict_proba(coded)
    assert_allclose(model.predict_proba(X), expected)
    assert set(model.categories_[0]) == set(X[:, 0].tolist())


@pytest.mark.parametrize("unseen", [4, 99, -1, 0.5, "fog"])
def test_an_unseen_category_gives_no_evidence(unseen):
    X, y = data("CategoricalNB")
    rows = [[unseen, *row] for row in X[:, 1:].tolist()]
    model = stats.CategoricalNB().fit(X, y)
    expected = naive_bayes.CategoricalNB().fit(X[:, 1:], y).predict_proba(X[:, 1:])
    assert_allclose(model.predict_proba(rows if unseen == "fog" else np.array(rows)), expected)


@pytest.mark.parametrize(("classes", "rows"), [(1, 30), (2, 60), (4, 200), (3, 70_000)])
def test_gaussian_classifier_equals_scipy(classes, rows):
    X, y = data("Gaussian", classes, rows=rows, classes=classes)
    X = X @ np.random.default_rng(0).normal(size=(5, 5))
    model = stats.GaussianClassifier().fit(X, y)
    log_joint = model.predict_joint_log_proba(X)
    for label in range(classes):
        mean, covariance = X[y == label].mean(axis=0), np.cov(X[y == label].T)
        assert_allclose(model.means_[label], mean)
        assert_allclose(model.covariances_[label], covariance)
        expected = multivariate_normal(mean, covariance).logpdf(X) + np.log((y == label).mean())
        assert_allclose(log_joint[:, label], expected, rtol=1e-9)


def test_gaussian_classifier_ignores_collinear_columns_and_units():
    X, y = data("Gaussian")
    expected = stats.GaussianClassifier().fit(X, y).predict_proba(X)
    for changed in np.column_stack([X, X[:, 0] - 2 * X[:, 1]]), X * [1e-9, 1, 1, 1, 1e9]:
        model = stats.GaussianClassifier().fit(changed, y)
        assert_allclose(model.predict_proba(changed), expected, atol=1e-9)


@pytest.mark.parametrize("name", ["GaussianNB", "GaussianClassifier"])
def test_a_constant_feature_and_a_large_offset_change_nothing(name):
    X, y = data(name)
    expected = getattr(stats, name)().fit(X, y).predict_proba(X)
    model = getattr(stats, name)().fit(np.insert(X + 1e6, 2, 0.1, axis=1), y)
    assert_allclose(model.predict_proba(np.insert(X + 1e6, 2, 500, axis=1)), expected, atol=1e-7)


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([1, 2], [0, 1], "shape"),
        ([[1, 2], [1]], [0, 1], "differ in length|shape"),
        ([[1, 2, 3]], [0], "3 features, but .* is expecting 2"),
        ([[1, np.nan]], [0], "X contains NaN"),
        ([[1, 2]], [0, 1], "1 rows, but y has 2"),
        ([[1, 2]], [np.nan], "y contains NaN"),
        ([[1, 2]], [None], "all strings or all numbers"),
        ([[1, 2]], ["a"], "all strings or all numbers"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(name, X, y, cause):
    good, labels = data(name, features=2)
    model = getattr(stats, name)().fit(good, labels)
    before = model.predict_proba(good)
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(X, y)
    assert_array_equal(model.predict_proba(good), before)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: stats.GaussianNB().predict([[1]]), "call fit first"),
        (lambda: stats.GaussianNB().fit(np.empty((0, 2)), []), "no rows"),
        (lambda: stats.GaussianNB().fit(sparse.eye_array(2), [0, 1]), "dense"),
        (lambda: stats.GaussianNB().fit([[1]], [0]).predict([[np.nan]]), "NaN"),
        (lambda: stats.MultinomialNB().fit([[-1]], [0]), "Negative"),
        (lambda: stats.MultinomialNB().fit(-sparse.eye_array(2), [0, 1]), "Negative"),
        (lambda: stats.MultinomialNB(alpha=-1), "alpha"),
    ],
)
def test_misuse_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def with_priors(library, name, priors):
    return getattr(library, name)(**{"priors" if "Gaussian" in name else "class_prior": priors})


@pytest.mark.parametrize("name", NAIVE)
@pytest.mark.parametrize("priors", [None, [0.7, 0.1, 0.2]])
@pytest.mark.parametrize("scale", [1e-3, 5])
def test_weights_priors_and_score_equal_scikit_learns(name, priors, scale):
    X, y = data(name)
    weights = np.random.default_rng(0).exponential(scale, len(y))
    ours, oracle = (
        with_priors(library, name, priors).fit(X, y, sample_weight=weights)
        for library in (stats, naive_bayes)
    )
    # scikit-learn's GaussianNB leaves the weights out of its tiny addition to the variances.
    tolerance = 1e-8 if name == "GaussianNB" else 1e-12
    assert_allclose(ours.predict_proba(X), oracle.predict_proba(X), rtol=0, atol=tolerance)
    assert ours.score(X, y, weights) == pytest.approx(oracle.score(X, y, weights))


@pytest.mark.parametrize("name", ["MultinomialNB", "BernoulliNB"])
def test_uniform_priors_and_sparse_weights_equal_scikit_learns(name):
    X, y = data(name)
    weights = np.random.default_rng(0).integers(3, size=len(y)) / 3
    ours, oracle = (
        getattr(library, name)(fit_prior=False).partial_fit(
            sparse.csr_array(X), y, classes=[0, 1, 2, 3], sample_weight=weights
        )
        for library in (stats, naive_bayes)
    )
    assert_allclose(ours.predict_proba(X), oracle.predict_proba(X))


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("form", [dict, pd.Series])
def test_priors_by_label_reweigh_the_classes_though_they_arrive_late(name, form):
    X, y = data(name)
    model = with_priors(stats, name, form({2: 0.2, 0: 0.7, 1: 0.1}))
    for label in 1, 0, 2:
        model.partial_fit(X[y == label], y[y == label])
    plain = getattr(stats, name)().fit(X, y)
    odds = plain.predict_proba(X) / plain.class_prior_ * [0.7, 0.1, 0.2]
    assert_allclose(model.predict_proba(X), odds / odds.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("name", ["GaussianNB", "GaussianClassifier"])
def test_a_gaussian_class_with_no_rows_is_ruled_out_whatever_its_prior(name):
    model = with_priors(stats, name, {"a": 0.1, "b": 0.9}).fit([[4], [6]], ["a", "a"])
    assert model.predict_proba([[0]]).tolist() == [[1, 0]]


@pytest.mark.parametrize("scale", [1e-6, 1])
def test_light_weights_give_the_unbiased_weighted_covariance(scale):
    X, y = data("Gaussian", classes=1)
    weights = np.random.default_rng(0).uniform(0, scale, len(y))
    model = stats.GaussianClassifier().fit(X, y, weights)
    assert_allclose(model.covariances_[0], np.cov(X.T, aweights=weights))


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize(
    ("priors", "cause"),
    [
        ([0.5, 0.5], "2 probabilities, but there are 3 classes"),
        ([0.5, 0.5, 0.5], "must sum to 1"),
        ([1.5, -0.5, 0], "must not be negative"),
        ({0: 0.5, 1: 0.5}, "no probability for the class 2"),
        ({0: 0, 1: 0, 2: 0, 3: 1}, "zero for every class that has rows"),
    ],
)
def test_bad_priors_name_their_cause(name, priors, cause):
    with pytest.raises(ValueError, match=cause):
        with_priors(stats, name, priors).fit(*data(name))


def test_labels_may_be_fractions_but_not_measurements():
    X, y = data("Gaussian")
    assert stats.GaussianNB().fit(X, y / 2).classes_.tolist() == [0, 0.5, 1]
    with pytest.raises(ValueError, match="continuous"):
        stats.GaussianNB().fit(X, X[:, 0])


def test_score_refuses_labels_of_another_kind():
    X, y = data("Gaussian")
    with pytest.raises(ValueError, match="all strings or all numbers"):
        stats.GaussianNB().fit(X, y).score(X, y.astype(str))


def test_a_cell_stored_twice_is_present_once():
    X = sparse.csr_array(([1, 1, 1], [1, 1, 0], [0, 2, 3]), shape=(2, 2))
    assert stats.BernoulliNB().fit(X, [0, 1]).feature_count_.tolist() == [[0, 1], [1, 0]]
