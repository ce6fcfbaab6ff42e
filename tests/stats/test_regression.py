import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2, kstest, linregress, multivariate_t, norm, t
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import Ridge

from spamfilter.stats import (
    BayesianLinearRegression,
    InverseGamma,
    UnknownNoiseRegression,
    least_squares,
    polynomial_basis,
)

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


def test_unknown_noise_with_no_prior_gives_the_classical_intervals():
    line, design = linregress(X, Y), polynomial_basis(X, 1)
    model = UnknownNoiseRegression().fit(design, Y)
    estimates, errors = [line.intercept, line.slope], [line.intercept_stderr, line.stderr]
    assert model.degrees_of_freedom == 8
    assert_allclose(model.coefficient_interval(0.9), t.interval(0.9, 8, estimates, errors))
    assert model.score(design, Y) == pytest.approx(line.rvalue**2)
    variance = np.sum((Y - design @ estimates) ** 2) / 8
    leverage = 1 / 10 + (7 - np.mean(X)) ** 2 / (10 * np.var(X))
    new = t(8, line.intercept + 7 * line.slope, np.sqrt(variance * (1 + leverage)))
    assert_allclose(np.ravel(model.interval([[1, 7]])), new.interval(0.95))
    assert_allclose(model.predictive_variance([[1, 7]]), new.var())
    assert_allclose(model.predictive_log_pdf([[1, 7]], [3]), new.logpdf(3))


@pytest.mark.parametrize("rows", [2, 30])
def test_unknown_noise_predicts_by_the_ratio_of_scipys_multivariate_ts(rows):
    rng = np.random.default_rng(rows)
    design, y = rng.normal(size=(rows + 1, 4)), rng.normal(size=rows + 1)
    mean, root = rng.normal(size=4), rng.normal(size=(4, 4))
    model = UnknownNoiseRegression(mean, root @ root.T, InverseGamma(3, 2))
    shape = 2 / 3 * (np.eye(rows + 1) + design @ root @ root.T @ design.T)
    both, known = (
        multivariate_t(design[:n] @ mean, shape[:n, :n], df=6).logpdf(y[:n])
        for n in (rows + 1, rows)
    )
    model.fit(design[:-1], y[:-1])
    assert_allclose(model.predictive_log_pdf(design[-1:], y[-1:]), both - known)


def test_known_noise_has_normal_densities_intervals_and_draws():
    design = polynomial_basis(X, 2)
    model = BayesianLinearRegression(1, 2, 9).fit(design, Y)
    new = norm(model.predict(design), np.sqrt(model.predictive_variance(design)))
    assert_allclose(model.predictive_log_pdf(design, Y), new.logpdf(Y))
    spread = np.sqrt(model.covariance.diagonal())
    assert_allclose(model.coefficient_interval(), norm.interval(0.95, model.mean, spread))
    gaps = model.sample(5000, seed=0) - model.mean
    distances = (gaps @ np.linalg.inv(model.covariance) * gaps).sum(axis=1)
    assert kstest(distances, chi2(3).cdf).pvalue > 0.01
    assert_allclose(model.sample(seed=0), model.mean + gaps[0])


def test_unknown_noise_draws_the_coefficients_given_the_drawn_noise():
    design = polynomial_basis(X, 2)
    model = UnknownNoiseRegression().fit(design, Y)
    coefficients, variances = model.sample(5000, seed=0)
    squares = np.linalg.lstsq(design, Y)[1][0]
    assert kstest(squares / variances, chi2(7).cdf).pvalue > 0.01
    distances = (((coefficients - model.mean) @ design.T) ** 2).sum(axis=1) / variances
    assert kstest(distances, chi2(3).cdf).pvalue > 0.01
    assert_allclose(model.covariance, np.cov(coefficients.T), rtol=0.15, atol=0.03)
    assert [np.shape(part) for part in model.sample()] == [(3,), ()]


@pytest.mark.parametrize("offset", [0, 30, 1e3, 1e6])
@pytest.mark.parametrize("noise", [1, 1e-7])
def test_a_poorly_conditioned_design_or_a_close_fit_keeps_its_digits(offset, noise):
    rng = np.random.default_rng(0)
    x = rng.integers(-2000, 2000, 50_000) / 1024  # exact, even beside the offset
    y = 2 * x + rng.normal(0, noise, len(x))
    model = UnknownNoiseRegression().fit(polynomial_basis(x + offset, 1), y)
    coefficients, squares = np.linalg.lstsq(polynomial_basis(x, 1), y)[:2]
    assert model.mean[1] == pytest.approx(coefficients[1], rel=1e-9)
    assert 2 * model.noise.scale == pytest.approx(squares[0], rel=1e-3, abs=0)


def test_weights_and_score_equal_ridges():
    design, weights = polynomial_basis(X, 2), np.linspace(0, 3, 10)
    ridge = Ridge(4, fit_intercept=False).fit(design, Y, weights)
    model = BayesianLinearRegression(0, 0.5, 2).fit(design, Y, weights)
    assert_allclose(model.coef_, ridge.coef_)
    for y in Y, [1] * 10:
        assert model.score(design, y, weights) == pytest.approx(ridge.score(design, y, weights))


def test_few_rows_give_an_interval_but_no_finite_variance():
    model = UnknownNoiseRegression().fit([[1], [1]], [0, 2])
    assert_allclose(np.ravel(model.interval([[1]], noise=False)), t.interval(0.95, 1, 1, 1))
    assert model.predictive_variance([[1], [0]], noise=False).tolist() == [np.inf, 0]


@pytest.mark.parametrize(
    ("y", "cause"), [([3], "rows count for 1, and 1 coefficients"), ([0, 0], "the fit is exact")]
)
def test_says_when_the_noise_cannot_be_known(y, cause):
    model = UnknownNoiseRegression().fit(np.ones((len(y), 1)), y)
    assert_allclose(model.predict([[1]]), y[0])
    with pytest.raises(ValueError, match=cause):
        model.interval([[1]])


def test_a_refused_fit_keeps_the_earlier_one():
    model = UnknownNoiseRegression().fit([[1], [1]], [1, 3])
    with pytest.raises(ValueError, match="no unique answer"):
        model.fit(np.ones((3, 2)), [1, 2, 3])
    assert_allclose(model.predict([[1]]), 2)


@pytest.mark.parametrize("variance", [1, 1e12])
def test_more_columns_than_rows_equal_ridge_and_may_be_added_to(variance):
    rng = np.random.default_rng(0)
    design, y = rng.normal(size=(9, 40)), rng.normal(size=9)
    design[1] = design[0]
    y[1] = y[0]
    model = BayesianLinearRegression(0, variance, 1)
    for rows, learn in (slice(5), model.fit), (slice(5, 9), model.partial_fit):
        learn(design[rows], y[rows])
        ridge = Ridge(1 / variance, fit_intercept=False, solver="svd")
        assert_allclose(model.mean, ridge.fit(design[: rows.stop], y[: rows.stop]).coef_, atol=1e-8)
