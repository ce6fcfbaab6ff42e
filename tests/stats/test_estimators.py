"""What every fitted model shares: scikit-learn's protocol, column names, and weights."""

import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, linear_model, mixture, naive_bayes
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

from spamfilter import stats

MODELS = [
    stats.GaussianNB(),
    stats.GaussianClassifier(),
    stats.MultinomialNB(),
    stats.BernoulliNB(),
    stats.CategoricalNB(),
    stats.GaussianMixture(2, seed=0),
    stats.BayesianLinearRegression(0, 10, 1),
    stats.UnknownNoiseRegression(0, 10),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
NAMES = {type(model).__name__ for model in MODELS}
IRIS, SPECIES = datasets.load_iris(return_X_y=True, as_frame=True)
IRIS.columns = ["a", "b", "c", "d"]

# The manual gives the reason for each.
DO_NOT_APPLY = {
    "check_do_not_raise_errors_in_init_or_set_params": NAMES,
    "check_dtype_object": NAMES - {"CategoricalNB"},
    "check_supervised_y_2d": NAMES - {"GaussianMixture"},
    "check_estimators_nan_inf": {"CategoricalNB"},
    "check_sample_weight_equivalence_on_dense_data": {"GaussianMixture"},
}


@each_model
@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit")
def test_scikit_learns_checks_pass_except_those_that_do_not_apply(model):
    failed, passed = {}, 0
    for estimator, check in estimator_checks_generator(model):
        name = check.func.__name__
        if name == "check_array_api_input":  # runs only where SciPy's array API is turned on
            continue
        try:
            check(estimator)
            passed += 1
        except Exception as error:
            failed[name] = error
    excused = {name for name, models in DO_NOT_APPLY.items() if type(model).__name__ in models}
    assert {name: error for name, error in failed.items() if name not in excused} == {}
    assert set(failed) == excused, failed
    assert passed >= 35


def test_the_manual_lists_the_checks_that_do_not_apply():
    text = (Path(__file__).parents[2] / "docs" / "stats.md").read_text("utf-8")
    assert set(re.findall(r"^\| `(check_\w+)`", text, re.M)) == set(DO_NOT_APPLY)


def test_nothing_needs_scikit_learn_or_pandas():
    script = f"""
import sys
sys.modules["sklearn"] = sys.modules["pandas"] = None
from spamfilter.stats import *
X, y = [[1, 2], [2, 1], [3, 5], [4, 1]], [0, 1, 0, 1]
for model in {MODELS!r}:
    try:
        model.predict(X)
    except ValueError as error:
        print(error)
    model.set_params(**model.get_params()).fit(X, y).score(X, y)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.count("call fit first") == len(MODELS)


def table_methods(model):
    """Each public method whose first argument is a table, ready to be called on one."""
    for name in dir(type(model)):
        code = getattr(getattr(type(model), name), "__code__", None)
        arguments = code.co_varnames[1 : code.co_argcount] if code else ()
        if name[0] != "_" and not name.startswith("fit") and arguments[:1] in [("X",), ("design",)]:
            extra = [SPECIES] if "y" in arguments else []
            yield lambda X, name=name, extra=extra: getattr(model, name)(X, *extra)


@each_model
@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        (IRIS[["a", "c", "b", "d"]], "another order, with 'c' for 'b'"),
        (IRIS.rename(columns={"b": "B"}), "lacks 'b' and adds 'B'"),
        (IRIS[["a", "b"]], "lacks 'c', 'd'"),
        (IRIS[["a", "b", "c", "d", "d"]], "adds 'd'"),
    ],
    ids=["order", "renamed", "missing", "repeated"],
)
def test_every_method_refuses_other_columns(model, changed, cause):
    model = clone(model).fit(IRIS, SPECIES)
    before, methods = model.predict(IRIS), list(table_methods(model))
    assert len(methods) >= 6
    for method in methods:
        with pytest.raises(ValueError, match=cause):
            method(changed)
    assert_array_equal(model.predict(IRIS), before)
    for method in methods:
        method(IRIS)


@each_model
def test_names_last_from_the_first_piece_until_the_next_fit(model):
    model = clone(model)
    learn = getattr(model, "partial_fit", model.fit)
    learn(IRIS, SPECIES)
    if hasattr(model, "partial_fit"):
        learn(IRIS.to_numpy(), SPECIES)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(IRIS.add_prefix("new_") * np.nan, SPECIES)
    assert model.feature_names_in_.tolist() == ["a", "b", "c", "d"]
    for unnamed in IRIS.to_numpy(), IRIS.to_numpy().tolist(), pd.DataFrame(IRIS.to_numpy()):
        assert_allclose(model.predict(unnamed), model.predict(IRIS))
    assert not hasattr(model.fit(IRIS.to_numpy(), SPECIES), "feature_names_in_")


@pytest.mark.parametrize("names", [[0, 1, 2, 3], [2021, 2022, 2023, 2024], [("a", 1), 2, "c", 4.5]])
def test_names_need_not_be_strings(names):
    frame = IRIS.set_axis(names, axis=1)
    model = stats.GaussianNB().fit(frame, SPECIES)
    assert model.score(frame, SPECIES) == 0.96
    with pytest.raises(ValueError, match="another order"):
        model.predict(frame.iloc[:, ::-1])


@each_model
def test_a_missing_value_in_a_data_frame_is_named(model):
    frame = IRIS.astype("Float64")
    frame.iloc[3, 1] = pd.NA
    with pytest.raises(ValueError, match=r"NaN|NAType"):
        clone(model).fit(frame, SPECIES)


@each_model
def test_a_weight_counts_as_that_many_rows(model):
    X, y = IRIS.to_numpy(), SPECIES.to_numpy()
    times = np.random.default_rng(0).integers(4, size=len(y))
    weighted = clone(model).fit(X, y, sample_weight=times)
    repeated = clone(model).fit(X.repeat(times, axis=0), y.repeat(times))
    expected = repeated.score(X.repeat(times, axis=0), y.repeat(times))
    assert weighted.score(X, y, sample_weight=times) == pytest.approx(expected)
    if hasattr(model, "partial_fit"):
        pieces = clone(model)
        for part in np.array_split(np.arange(len(y)), 4):
            pieces.partial_fit(X[part], y[part], sample_weight=times[part])
        pieces.partial_fit(X, y, sample_weight=0 * times)
        method = "interval" if hasattr(model, "interval") else "predict_joint_log_proba"
        for other in weighted, pieces:
            assert_allclose(getattr(other, method)(X), getattr(repeated, method)(X))


@each_model
@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, 2], "150 rows, but sample_weight has 2"),
        ([-1] * 150, "sample_weight must not be negative"),
        ([np.nan] * 150, "sample_weight contains NaN"),
        ([0] * 150, "sample_weight is zero"),
    ],
)
def test_bad_weights_name_their_cause(model, weights, cause):
    model = clone(model).fit(IRIS, SPECIES)
    for method in model.fit, model.score:
        with pytest.raises(ValueError, match=cause):
            method(IRIS, SPECIES, sample_weight=weights)


@each_model
def test_settings_are_checked_when_given_and_when_used(model):
    for name in model.get_params().keys() - {"seed"}:
        with pytest.raises(ValueError, match=name):
            type(model)(**{**model.get_params(), name: "much"})
    for name in model.get_params():
        with pytest.raises(ValueError, match=name):
            clone(model).set_params(**{name: "much"}).fit(IRIS, SPECIES)
    with pytest.raises(ValueError, match="has no 'alhpa': it takes"):
        clone(model).set_params(alhpa=1)


@pytest.mark.parametrize("scoring", [None, "neg_log_loss", "roc_auc_ovr"])
def test_cross_validation_equals_scikit_learns(scoring):
    ours, theirs = (
        cross_val_score(make_pipeline(StandardScaler(), model), IRIS, SPECIES, scoring=scoring)
        for model in (stats.GaussianNB(), naive_bayes.GaussianNB())
    )
    assert_allclose(ours, theirs)


def test_a_search_over_a_text_pipeline_equals_scikit_learns():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=60)
    texts = [" ".join(f"w{n}" for n in rng.poisson(5 + label, 8)) for label in labels]
    grid = {"multinomialnb__alpha": [0.1, 10], "multinomialnb__class_prior": [None, [0.9, 0.1]]}
    ours, theirs = (
        GridSearchCV(make_pipeline(CountVectorizer(), model), grid, cv=3).fit(texts, labels)
        for model in (stats.MultinomialNB(), naive_bayes.MultinomialNB())
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert len(set(ours.cv_results_["mean_test_score"])) > 2


@pytest.mark.parametrize("model", MODELS[-2:], ids=["known", "unknown"])
def test_a_search_over_a_regression_equals_ridge(model):
    X, y, folds = IRIS[["a", "b"]], IRIS["d"], KFold(3, shuffle=True, random_state=0)
    ours, theirs = (
        GridSearchCV(
            make_pipeline(PolynomialFeatures(), last),
            {"polynomialfeatures__degree": [1, 2]},
            cv=folds,
        ).fit(X, y)
        for last in (model, linear_model.Ridge(0.1, fit_intercept=False))
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_a_search_finds_a_mixtures_size_as_scikit_learns_does():
    X, _ = datasets.make_blobs(150, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    ours, theirs = (
        GridSearchCV(model, {"n_components": [1, 3, 8]}, cv=3).fit(X)
        for model in (stats.GaussianMixture(seed=0), mixture.GaussianMixture(random_state=0))
    )
    assert ours.best_params_ == theirs.best_params_ == {"n_components": 3}
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-4)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_model_through_a_search(routing):
    weights = np.random.default_rng(0).exponential(size=len(IRIS))
    with sklearn.config_context(enable_metadata_routing=routing), warnings.catch_warnings():
        warnings.simplefilter("error")
        oracle = naive_bayes.MultinomialNB()
        if routing:
            oracle.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        ours, theirs = (
            GridSearchCV(model, {"alpha": [1]}).fit(IRIS, SPECIES, sample_weight=weights)
            for model in (stats.MultinomialNB(), oracle)
        )
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert_allclose(ours.predict_proba(IRIS), theirs.predict_proba(IRIS))
