import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import Ridge

from spamfilter.stats import BayesianLinearRegression, least_squares, polynomial_basis

X = [-1.2, 1.9, -3.4, -0.4, 2.9, 2.9, 3.5, -0.6, 2.0, 3.7]
Y = [4.6, -0.6, 22.3, 0, 0, 5.0, 3.1, 5.3, 1.9, 8.4]


@pytest.mark.parametrize("form", [np.asarray, np.diag])
def test_degree_nine(form):
    model = BayesianLinearRegression(np.zeros(10), form(10.0 ** -np.arange(10)), 1)
    assert [float(f"{value:.3g}") for value in model.fit(polynomial_basis(X, 9), Y).mean] == [
        *(2.07, -0.669, 0.127, -0.0390, 0.0146),
        *(-0.00354, 0.00187, -0.000323, 0.000249, -0.0000235),
    ]


def test_least_squares_says_when_it_has_no_unique_answer():
    with pytest.raises(ValueError, match=r"no unique answer.*rank 9"):
        least_squares(polynomial_basis(X, 9), Y)


def test_a_flat_prior_gives_least_squares_in_any_units():
    design, units = polynomial_basis(X, 8), 10.0 ** np.arange(-20, 25, 5)
    expected = np.linalg.lstsq(design, Y)[0]
    assert_allclose(BayesianLinearRegression(0, np.inf, 3).fit(design, Y).mean, expected, 1e-6)
    assert_allclose(least_squares(design * units, Y) * units, expected, 1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_equals_a_gaussian_process_even_with_collinear_columns(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(2, 30)
    design, new, y = rng.normal(size=(rows, 5)), rng.normal(size=(6, 5)), rng.normal(size=rows)
    design[:, 0], design[:, 4] = 1, 2 * design[:, 3]
    mean, root = rng.normal(size=5), rng.normal(size=(5, 5))
    model = BayesianLinearRegression(mean, root @ root.T, 0.3).fit(design, y)

    process = GaussianProcessRegressor(kernels.DotProduct(0, "fixed"), alpha=0.3)
    process.fit(design @ root, y - design @ mean)
    shift, covariance = process.predict(new @ root, return_cov=True)
    assert_allclose(model.predict(new), new @ mean + shift)
    assert_allclose(new @ model.covariance @ new.T, covariance, atol=1e-9)
    assert_allclose(model.predictive_variance(new, noise=False), covariance.diagonal())
    band = norm.interval(0.9, new @ mean + shift, np.sqrt(covariance.diagonal() + 0.3))
    assert_allclose(model.interval(new, 0.9), band)


def test_a_flat_intercept_gives_ridge_regression():
    design = polynomial_basis(X, 3)
    ridge = Ridge(alpha=4).fit(design[:, 1:], Y)
    model = BayesianLinearRegression(0, [np.inf, 0.5, 0.5, 0.5], 2).fit(design, Y)
    assert_allclose(model.mean, [ridge.intercept_, *ridge.coef_])


@pytest.mark.parametrize("variance", [2, np.inf])
def test_pieces_equal_one_fit(variance):
    design, model = polynomial_basis(X, 3), BayesianLinearRegression(1, variance, 2)
    for row, y in zip(design, Y, strict=True):
        model.partial_fit([row], [y])
    mean, covariance = model.mean, model.covariance
    model.fit(design, Y)
    assert_allclose(mean, model.mean)
    assert_allclose(covariance, model.covariance)


@pytest.mark.parametrize(
    ("covariance", "y", "cause"),
    [
        (1, [1], "2 rows, but y has 1"),
        (1, [1, np.nan], "y contains NaN"),
        (np.nan, [1, 2], "prior_covariance contains NaN"),
        ([1, 1, 1], [1, 2], "shape"),
        ([[1, 2], [2, 1]], [1, 2], "positive definite"),
        ([[1, 0.5], [0, 1]], [1, 2], "symmetric"),
        ([[np.inf, 0.5], [0.5, 1]], [1, 2], "no covariances"),
    ],
)
def test_bad_input_names_its_cause(covariance, y, cause):
    with pytest.raises(ValueError, match=cause):
        BayesianLinearRegression(0, covariance, 1).fit(np.eye(2), y)


def test_must_be_fitted_first():
    with pytest.raises(ValueError, match="call fit first"):
        BayesianLinearRegression(0, 1, 1).predict([[1]])
