"""HuberRegressor reaches the joint optimum of the coefficients and the scale."""

import numpy as np
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning

import gradfit


def make_contaminated_data(row_count=200, column_count=5, noise=1.0, outlier_size=30.0):
    """Returns X and y with the coefficients 1, 2, ..., whose first 5% of rows are outliers."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    y = X @ np.arange(1, column_count + 1) + 3 + noise * rng.normal(size=row_count)
    y[: row_count // 20] += outlier_size
    return X, y


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"alpha": 20}, {"epsilon": 1.1}, {"epsilon": 5}, {"fit_intercept": False}],
    ids=str,
)
def test_optimum_matches_sklearn(parameters, convert):
    X, y = make_contaminated_data()
    weights = np.arange(len(y)) % 4
    actual = gradfit.HuberRegressor(**parameters).fit(convert(X), y, weights)
    expected = sklearn.linear_model.HuberRegressor(**parameters).fit(X, y, weights)
    assert actual.scale_ == pytest.approx(expected.scale_, rel=1e-3)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-3)
    assert_array_equal(actual.outliers_, expected.outliers_, strict=True)


def test_gradient_is_zero_on_raw_columns():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = gradfit.HuberRegressor(alpha=0.1).fit(X, y)
    clipped = np.clip((y - model.predict(X)) / model.scale_, -model.epsilon, model.epsilon)
    assert np.mean(clipped**2) == pytest.approx(1, abs=1e-6)
    assert clipped.mean() == pytest.approx(0, abs=1e-9)
    assert_allclose(clipped @ X, model.alpha * model.coef_, atol=1e-6)


@pytest.mark.parametrize("outlier_size", [1e6, 1e12])
def test_size_of_outliers_does_not_change_fit(outlier_size):
    expected = gradfit.HuberRegressor().fit(*make_contaminated_data())
    actual = gradfit.HuberRegressor().fit(*make_contaminated_data(outlier_size=outlier_size))
    assert actual.scale_ == pytest.approx(expected.scale_, rel=1e-6)
    assert_allclose(actual.coef_, expected.coef_, rtol=1e-6)


@pytest.mark.parametrize(("unit", "offset"), [(1e-20, 0), (1e20, 0), (1, 1e8)])
def test_units_and_offsets_do_not_change_fit(unit, offset):
    X, y = make_contaminated_data()
    expected = gradfit.HuberRegressor(alpha=0).fit(X, y)
    actual = gradfit.HuberRegressor(alpha=0).fit(X + offset, unit * y + offset)
    assert actual.scale_ == pytest.approx(unit * expected.scale_, rel=1e-6, abs=0)
    assert_allclose(actual.coef_, unit * expected.coef_, rtol=1e-6)


def test_exactly_fitted_majority_is_recovered():
    model = gradfit.HuberRegressor().fit(*make_contaminated_data(noise=0))
    assert_allclose(model.coef_, [1, 2, 3, 4, 5], rtol=1e-8)
    assert_array_equal(np.flatnonzero(model.outliers_), np.arange(10))
    assert model.status_ == "converged"
    assert model.scale_ < 1e-8


def test_epsilon_of_one_minimizes_absolute_errors():
    X, y = make_contaminated_data()
    actual = gradfit.HuberRegressor(epsilon=1, alpha=0).fit(X, y)
    expected = sklearn.linear_model.QuantileRegressor(alpha=0).fit(X, y)
    assert_allclose(actual.coef_, expected.coef_, rtol=1e-7)


def test_wide_data_gives_minimum_norm_interpolation():
    X, y = make_contaminated_data(20, 60)
    expected = sklearn.linear_model.LinearRegression().fit(X, y)
    assert_allclose(gradfit.HuberRegressor().fit(X, y).coef_, expected.coef_, atol=1e-5)


def test_warm_start_at_optimum_does_not_update_scale():
    X, y = make_contaminated_data()
    assert gradfit.HuberRegressor(warm_start=True).fit(X, y).fit(X, y).n_iter_ == 0


def test_iteration_limit_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = gradfit.HuberRegressor(max_iter=2).fit(*make_contaminated_data())
    assert (model.status_, model.n_iter_) == ("stalled", 2)
